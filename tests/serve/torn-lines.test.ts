// Every file that is appended to survives a torn line, wherever it is.
import { appendFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { omit } from "es-toolkit";
import { expect, test } from "vitest";
import { report, resultOf, status } from "../../src/index.js";
import { readChecksummed, writeChecksummed } from "../../src/support/files/checksummed.js";
import { scratch, text, write } from "../helpers/files.js";
import { finishRun, stageRecipe } from "../helpers/learning.js";
import { drawCharts } from "../helpers/shortcuts.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { ask, correct, exactly, tell, withServer } from "./helpers.js";

drawCharts();

const half = (line) => line.slice(0, line.length / 2);

/** Each takes a file's lines, with their newlines, and tears one. */
const TEARS = {
  "with a whole one behind it": ([first, ...rest]) => [first, half(first), ...rest],
  "at the start": ([first, ...rest]) => [`${half(first)}\n`, ...rest],
  "after the last": (lines) => [...lines, half(lines[0])],
  "as the last": (lines) => [...lines.slice(0, -1), half(lines.at(-1))],
  "into zeros": ([first, ...rest]) => [first, "\0".repeat(40), ...rest],
};

const tear = (path, how) => write(path, how(text(path).split(/(?<=\n)/)).join(""));

test.each(Object.entries(TEARS))("a learner keeps all its lessons with a line torn %s", async (_, how) => {
  for (const isFromRelease of [false, true]) {
    const options = { learn: "icl", learners: scratch() };
    const folder = join(options.learners, "ann");
    const before = await withServer(tinyModel(), options, async ({ as }) => {
      for (const question of ["Town?", "City?", "Port?"]) await correct(as("ann"), question, "Oslo");
      return exactly(as("ann"), "Town?");
    });
    const snapshot = join(folder, "states", "3", "snapshot.json");
    if (isFromRelease) await writeChecksummed(snapshot, omit(await readChecksummed(snapshot), ["feedback", "sha256"]));
    for (const log of ["feedback.jsonl", "replies.jsonl"]) tear(join(folder, log), how);
    expect((await status(folder)).learner.feedback).toBe(3);
    await withServer(tinyModel(), options, async ({ as }) => {
      expect(await exactly(as("ann"), "Town?")).toEqual(before);
      expect((await correct(as("ann"), "Bay?", "Lima")).t).toBe(4);
    });
    await resultOf(report([folder]));
    expect((await status(folder)).learner.feedback).toBe(4);
  }
});

test("what is appended after a torn line is kept", async () => {
  const options = { learn: "icl", learners: scratch() };
  const folder = join(options.learners, "ann");
  const feedback = await withServer(tinyModel(), options, async ({ as }) => {
    await correct(as("ann"), "Town?", "Oslo");
    for (const log of ["feedback.jsonl", "replies.jsonl"]) appendFileSync(join(folder, log), '{"t":2,"id":"ch');
    const given = { id: (await ask(as("ann"), "City?")).id, answer: "Lima" };
    await tell(as("ann"), given);
    return given;
  });
  expect((await status(folder)).learner).toMatchObject({ feedback: 2, replies: 2 });
  const again = await withServer(tinyModel(), options, ({ as }) => tell(as("ann"), feedback));
  expect(again).toMatchObject({ t: 2, repeated: true });
});

test("a run is reported and extended with a torn line in steps.jsonl", async () => {
  const phases = ["a", "b"].map((name) => ({ name, stage: "one", method: "lora", batchSize: 2 }));
  const chain = stageRecipe({ phases: phases.slice(0, 1) });
  await finishRun(chain);
  for (const how of Object.values(TEARS)) {
    tear(join(chain.out, "phases", "a", "steps.jsonl"), how);
    await status(chain.out);
  }
  expect((await finishRun(chain, {}, { set: [`phases=${JSON.stringify(phases)}`] })).trained).toEqual(["b"]);
  expect(existsSync(join(chain.out, "report.html"))).toBe(true);
});
