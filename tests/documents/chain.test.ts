// One small chain on documents, which grows as files arrive.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { uniq } from "es-toolkit";
import { expect, test } from "vitest";
import { fork, predict, resume, score, status } from "../../src/index.js";
import { documentsRecipe, noteOf, questionsOn } from "../helpers/documents.js";
import { finish, follow } from "../helpers/engine.js";
import { json, lines, write } from "../helpers/files.js";
import { finishRun } from "../helpers/learning.js";

test("new files extend the chain, and every command takes the run", async () => {
  // 2019 has no question, and those on 2020 come before its document.
  const questions = [...questionsOn(2018), ...questionsOn(2020, 2)];
  const chain = documentsRecipe({ questions });
  const first = await finishRun(chain);
  expect(first.trained).toEqual(["2018-lora", "2019-lora"]);

  write(join(chain.folder, "notes", "2020-05-01-stock.md"), noteOf(2020));
  const second = await finishRun(chain);
  expect(second.trained).toEqual(["2020-lora"]);
  expect(json(chain.out, "run.json").recipe.phases[0].periods).toBe("all");
  const askedAfter = (phase) =>
    uniq(lines(chain.out, "phases", phase, "predictions.jsonl").map(({ evalSet }) => evalSet));
  expect(askedAfter("2018-lora")).toEqual(["2018", "2020"]);
  expect(second.result.gain.learned.n).toBe(5);
  expect(lines(chain.out, "phases/2018-lora/predictions.jsonl")[0].document).toBe("2018-05-01-stock.md");

  const out = join(chain.folder, "fork");
  const set = ["phases.0.rank=4"];
  const forked = await finish((options) => fork(chain.out, { phase: "2019-lora", out, set, ...options }));
  expect(forked.trained).toEqual(["2020-lora"]);
  expect((await status(chain.out)).phases).toHaveLength(3);
  const scored = await finish((options) => score(chain.out, "The harbour shop", options));
  expect(scored.result.logprobs.length).toBeGreaterThan(0);
  const predicted = await follow((options) => predict(chain.out, [chain.file], options));
  expect(predicted.error.message).toMatch(/wasn't trained on filings/);

  rmSync(join(chain.folder, "notes"), { recursive: true });
  expect((await finish((options) => resume(chain.out, options))).trained).toEqual([]);
});

test("ttt and ridge train on the text, in a sweep, with no question on any period that is read", async () => {
  const phases = [
    { period: 2018, method: "ttt", layers: [0] },
    { period: 2018, method: "ridge" },
  ];
  const { result } = await finishRun(documentsRecipe({ phases, questions: questionsOn(2019), seeds: [1, 2] }));
  expect(result.gain.phases.map(({ conversion }) => conversion.meanUpdate > 0)).toEqual([true, true]);
  expect(result.gain.verdict.headline).toMatch(/^No verdict: no question is on a period that it has read/);
});
