/** @module-tag long */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { ReplaceError, resume, run, status } from "../../src/index.js";
import { gainTable } from "../../src/report/table.js";
import { finish, follow } from "../helpers/engine.js";
import { fingerprint, lines, scratch, text, writeLines } from "../helpers/files.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";

const running =
  (chain, changes = {}, more = {}) =>
  (options) =>
    run({ ...chain.recipe, ...changes }, { ...options, out: chain.out, ...more });
const twoPhases = { phases: [lora(2015), ttt(2016)] };

test("next year's filings and phase run alone, and the result is that of one long run", async () => {
  const chain = tinyRecipe({ filings: tinyFilings([2015, 2016, 2017]) });
  await finish(running(chain, twoPhases));
  writeLines(chain.recipe.data.filings, tinyFilings().reverse());
  const { trained, evaluated } = await finish(running(chain));
  expect(trained).toEqual(["2017-lora"]);
  expect(evaluated.filter((task) => !task.startsWith("2017-lora"))).toEqual([
    "the stateless model on 2018",
    "the stateless model on the rest of 2018",
    ...["2015-lora", "2016-ttt", "2016-ttt (fast weights off)"].map((who) => `${who} on 2018`),
  ]);
  const out = join(scratch(), "run");
  await finish(running(chain, {}, { out }));
  expect(fingerprint(chain.out)).toEqual(fingerprint(out));
});

test("refreshed returns compute nothing, and reach the predictions", async () => {
  const chain = tinyRecipe();
  await finish(running(chain));
  writeLines(
    chain.recipe.data.filings,
    tinyFilings().map((filing) => ({ ...filing, return: 2 * filing.return })),
  );
  expect((await finish(running(chain))).enginesOpened).toBe(0);
  expect(Math.abs(lines(chain.out, "phases/2016-ttt/predictions.jsonl")[0].return)).toBe(0.1);
});

test("a changed phase replaces nothing until told to, and then no old prediction is reused", async () => {
  const chain = tinyRecipe();
  await finish(running(chain));
  const [files, record] = [fingerprint(chain.out), text(chain.out, "run.json")];
  const set = ["phases[1].learningRate=0.004"];
  const { error } = await follow(running(chain, {}, { set }));
  expect(error).toBeInstanceOf(ReplaceError);
  expect(error.message).toMatch(
    /2016-ttt: learningRate was 0.002 and is now 0.004\n {2}2017-lora: it follows a changed phase\n.*--replace/,
  );
  expect([fingerprint(chain.out), text(chain.out, "run.json")]).toEqual([files, record]);

  expect((await finish(running(chain, {}, { set, replace: true }))).trained).toEqual(["2016-ttt", "2017-lora"]);
  const differs = (phase) =>
    fingerprint(chain.out)[`phases/${phase}/predictions.jsonl`] !== files[`phases/${phase}/predictions.jsonl`];
  expect(["2015-lora", "2016-ttt", "2017-lora"].map(differs)).toEqual([false, true, true]);
});

test("the refusal names other kinds of change too", async () => {
  const chain = tinyRecipe(twoPhases);
  await finish(running(chain));
  const refusal = async (changes) => (await follow(running(chain, changes))).error.message;
  expect(await refusal({ phases: [lora(2015)] })).toContain("2016-ttt: it is no longer in the chain");
  expect(await refusal({ model: tinyModel({ seed: 2 }) })).toContain("2015-lora: the base model differs");
  expect(await refusal({ data: { ...chain.recipe.data, train: 5 } })).toMatch(
    /2015-lora: its training rows differ \(\d+ then, 5 now\)/,
  );
  expect((await finish(running(chain, { model: tinyModel() }))).enginesOpened).toBe(0);
});

test("other decoding settings evaluate again, and train nothing", async () => {
  const chain = tinyRecipe(twoPhases);
  const first = await finish(running(chain));
  const second = await finish(running(chain, {}, { set: ["evaluate.maxNewTokens=1"] }));
  expect([second.trained, second.evaluated]).toEqual([[], first.evaluated]);
});

test("pruned checkpoints are never rebuilt, and their later cells are unavailable", async () => {
  const chain = tinyRecipe({ checkpoints: { keep: 1 } });
  await finish(running(chain, twoPhases));
  expect(existsSync(join(chain.out, "phases/2015-lora/model"))).toBe(false);
  const { trained, result } = await finish(running(chain));
  expect(trained).toEqual(["2017-lora"]);
  expect(result.gain.phases.map(({ checkpoint, unavailable }) => [checkpoint, unavailable])).toEqual([
    [null, ["2018"]],
    [null, []],
    ["phases/2017-lora/model", []],
  ]);
  expect(gainTable(result.gain)).toMatch(/2015-lora +2018 +unavailable/);
  expect(text(chain.out, "gain.csv")).toContain("2015-lora,lora,2018,unavailable");
  expect((await finish((options) => resume(chain.out, options))).enginesOpened).toBe(0);
  expect((await status(chain.out)).phases.map(({ pruned }) => pruned)).toEqual([true, true, false]);

  const { error } = await follow(running(chain, {}, { set: ["phases.2.rank=4"], replace: true }));
  expect(error.message).toMatch(/2017-lora would start from the checkpoint of 2016-ttt, which was pruned/);
  expect(existsSync(join(chain.out, "phases/2017-lora/model"))).toBe(true);
});

test.each([
  ["edited", (filings, id) => filings.map((each) => (each.id === id ? { ...each, text: "Restated." } : each)), 1],
  ["removed", (filings, id) => filings.filter((each) => each.id !== id), 0],
])("where a held-out filing is %s, pruned phases keep their other answers", async (_, change, leftOut) => {
  const chain = tinyRecipe({ checkpoints: { keep: 1 }, evaluate: { every: 1 } });
  await finish(running(chain));
  // Step 0 is the base model, which can be asked again.
  const rowsIn = (file) => lines(chain.out, "phases", file).filter(({ arm, step }) => arm === "stateful" && step !== 0);
  const files = ["2015-lora/predictions.jsonl", "2015-lora/walk-forward.jsonl", "2015-lora/within.jsonl"];
  const before = files.map(rowsIn);
  const { id } = before[0].find(({ evalSet }) => evalSet === "2016");
  writeLines(chain.recipe.data.filings, change(tinyFilings(), id));

  const { trained, result } = await finish(running(chain));
  expect(trained).toEqual([]);
  expect(files.map(rowsIn)).toEqual(before.map((rows) => rows.filter((row) => row.id !== id)));
  expect(result.gain.phases.flatMap(({ unavailable }) => unavailable)).toEqual([]);
  expect(result.gain.alerts.filter((alert) => alert.includes("leaves out 1 row that 2015-lora"))).toHaveLength(leftOut);
});

test("a long chain answers a band of the matrix, with the transfer and verdict of the whole", async () => {
  const folder = scratch();
  const names = range(15).map((stage) => `s${stage}`);
  const rows = (name) =>
    writeLines(
      join(folder, `${name}.jsonl`),
      range(2).map((row) => ({ text: `Note ${row} of ${name}.` })),
    );
  const chain = {
    out: join(folder, "run"),
    recipe: {
      model: tinyModel(),
      stages: names.map((name) => ({ name, train: rows(`${name}-train`), eval: rows(`${name}-eval`) })),
      probes: [{ name: "probe", eval: rows("probe") }],
      phases: [{ stages: names, method: "lora", rank: 1, learningRate: 0.01 }],
    },
  };
  const { result, events } = await finish(running(chain));
  const answered = result.gain.phases.map(({ cells }) => cells.map(({ evalSet }) => evalSet));
  expect(answered[0]).toEqual([...names.slice(0, 12), "probe"]);
  expect(answered[11]).toEqual([...names.slice(0, 13), "probe"]);
  expect(answered[13]).toEqual(["s12", "s13", "s14", "probe"]);
  expect(answered[14]).toEqual([...names, "probe"]);
  expect(result.gain.phases.flatMap(({ unavailable }) => unavailable)).toEqual([]);
  const told = events.filter(({ type }) => type === "phase").map(({ gain }) => gain);
  expect(told.map(({ cells }) => cells)).toEqual(result.gain.phases.map(({ cells }) => cells));
  expect(told.at(-1)).toEqual(result.gain.phases.at(-1));

  const full = await finish(running(chain, { evaluate: { matrix: "full" } }));
  expect(full.trained).toEqual([]);
  expect(full.result.gain.phases.map(({ cells }) => cells.length)).toEqual(names.map(() => 16));
  const summary = ({ learned, transfer }) => [learned, { ...transfer.loss, forgetting: null }];
  expect(summary(result.gain)).toEqual(summary(full.result.gain));
});
