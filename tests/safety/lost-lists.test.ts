// A copy made without hidden files has no .gainchain/, so each of gainchain's files must be recognised by its content.
import { cpSync, existsSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { expect, test } from "vitest";
import { report, resultOf, resume, run } from "../../src/index.js";
import { Ledger } from "../../src/store/ownership/ledger.js";
import { OUTPUT_KINDS } from "../../src/store/ownership/recognise.js";
import { firstTrackedAt } from "../../src/store/run/records.js";
import { RunFolder } from "../../src/store/run/run-folder.js";
import { counting, environmentRecipe } from "../environments/helpers.js";
import { finish, follow } from "../helpers/engine.js";
import { scratch, text, write } from "../helpers/files.js";
import { finishRun } from "../helpers/learning.js";
import { lora, tinyFilings, tinyRecipe } from "../helpers/tiny-recipe.js";

const small = { filings: tinyFilings([2015, 2016, 2017], 8), evaluate: { walkForward: "heldOut" } };

function copyWithoutLists(folder) {
  const copy = join(scratch(), "copy");
  cpSync(folder, copy, { recursive: true, filter: (path) => basename(path) !== ".gainchain" });
  return copy;
}

async function listedIn(folder) {
  const lists = await Promise.all(OUTPUT_KINDS.map((kind) => new Ledger(folder, kind).files()));
  const files = lists.flat().filter((file) => existsSync(file));
  return [...new Set(files.map((file) => relative(folder, file)))].sort();
}

async function expectAllRecognised(folder) {
  const listed = await listedIn(folder);
  expect(listed).not.toEqual([]);
  expect(await listedIn(copyWithoutLists(folder))).toEqual(listed);
}

test("a run in an environment goes on in a copy, and the user's files stay", async () => {
  const chain = environmentRecipe(counting(), [{ method: "icl" }]);
  await finishRun(chain);
  await firstTrackedAt(new RunFolder(chain.out));
  await expectAllRecognised(chain.out);

  const copy = copyWithoutLists(chain.out);
  const notes = write(join(copy, "charts/rows.csv"), "mine");
  await finish((options) => resume(copy, { set: ["evaluate.samples=2"], ...options }));
  expect(text(notes)).toBe("mine");
});

test("every file of a stopped run and of a finished one is recognised", async () => {
  const phases = [lora(2015, { batchSize: 2 }), lora(2016, { online: true })];
  const chain = tinyRecipe({ ...small, phases, evaluate: { controls: ["reset", "bag-of-words"] } });
  const stopsEarly = { onEvent: (event, stop) => event.step === 1 && stop() };
  await follow((options) => run(chain.file, { out: chain.out, ...options }), stopsEarly);
  await expectAllRecognised(chain.out);
  await finishRun(chain);
  await expectAllRecognised(chain.out);
});

test("so is every file of a sweep and of a comparison", async () => {
  const sweep = tinyRecipe({ ...small, phases: [lora(2015)], sweep: { "phases.0.rank": { charts: 1, tables: 2 } } });
  await finishRun(sweep);
  const compared = join(scratch(), "both");
  await resultOf(report([join(sweep.out, "charts"), join(sweep.out, "tables")], { out: compared }));
  for (const folder of [sweep.out, compared]) await expectAllRecognised(folder);
});
