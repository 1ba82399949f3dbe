// The user's own labels, balanced classes, and the controls.

import { join } from "node:path";
import { sum } from "es-toolkit";
import { expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { rollout } from "../../src/core/generate/rollout.js";
import { plan, predict, resultOf } from "../../src/index.js";
import { gainTable } from "../../src/report/table.js";
import { finish, quietJob, sharedEngine } from "../helpers/engine.js";
import { lines, text, writeLines } from "../helpers/files.js";
import { fileOf, read } from "../helpers/filings.js";
import { finishRun, problemsOf, recording } from "../helpers/learning.js";
import { drawCharts } from "../helpers/shortcuts.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyRecipe } from "../helpers/tiny-recipe.js";
import { bareFilings, numberOf } from "./market.js";

drawCharts();

const SECTORS = ["real estate", "none", "none", "none", "<b>mining</b>", "none"];
const TRADES = { "real estate": "rents", none: "nothing", "<b>mining</b>": "copper" };

const bySector = (number) => SECTORS[number % 6];

function chainOf(labelOf, { data = {}, ...rest } = {}) {
  const filings = bareFilings([2015, 2016, 2017], 30).map((own) => {
    const sector = labelOf(numberOf(own), own);
    return { ...own, sector, text: `${own.text} We sell ${TRADES[bySector(numberOf(own))]}.` };
  });
  const settings = { target: "column", columns: { label: "sector" }, ...data };
  return tinyRecipe({ filings, data: settings, phases: [lora(2015), lora(2016)], ...rest });
}

test("a chain learns the user's classes beside both controls, and predicts them for filings that have none", async () => {
  const chain = chainOf(bySector, { evaluate: { controls: ["previous", "bag-of-words"] } });
  const { gain } = (await finishRun(chain)).result;
  const rowsOf = (phase, arm) =>
    lines(chain.out, "phases", phase, "predictions.jsonl")
      .filter((row) => row.arm === arm)
      .map(({ arm: _, ...row }) => row);
  expect(rowsOf("2015-lora", "previous")).toEqual(rowsOf("2015-lora", "stateless"));
  expect(rowsOf("2016-lora", "previous")).toEqual(rowsOf("2015-lora", "stateful"));
  // The first phase has no part in the gain over `previous`. One word gives the sector away, which counting words finds.
  expect(gain.walkForward.controls).toMatchObject([
    { control: "previous", n: 30 },
    { control: "bag-of-words", n: 60, balanced: { controlReward: expect.closeTo(1, 9) } },
  ]);
  expect(gainTable(gain)).toMatch(/Gain against bag-of-words.*scores 1\.00.*The bag of words is ahead/s);
  expect(text(chain.out, "report.html")).not.toMatch(/<b>|id="pnl"/);
  expect((await finishRun(chain)).enginesOpened).toBe(0);

  const unlabelled = writeLines(join(chain.folder, "new.jsonl"), bareFilings([2018], 2));
  const { result } = await finish((options) => predict(chain.out, [unlabelled], options));
  expect(result.map(({ probabilities }) => Object.keys(probabilities).sort())).toEqual(
    Array(2).fill(Object.keys(TRADES).sort()),
  );
  expect(result[0].probability).toBe(result[0].probabilities[result[0].label]);
});

test("the bag of words learns no label of a held-out row or a later period", async () => {
  const answersOf = async (labelOf) => {
    const chain = chainOf(labelOf, {
      phases: [lora(2015, { steps: 1 })],
      evaluate: { controls: ["bag-of-words"], walkForward: "heldOut" },
    });
    await finishRun(chain);
    const rows = lines(chain.out, "phases/2015-lora/predictions.jsonl").filter(({ arm }) => arm === "bag-of-words");
    return [lines(chain.out, "jsonl/2015/train.jsonl").map(({ id }) => id), rows];
  };
  const [trained, before] = await answersOf(bySector);
  const [, after] = await answersOf((number, { id }) => bySector(trained.includes(id) ? number : number + 1));
  expect(after.map(({ label }) => label)).not.toEqual(before.map(({ label }) => label));
  expect(after.map(({ probabilities }) => probabilities)).toEqual(before.map(({ probabilities }) => probabilities));
});

test.each([
  ["one class", () => "bank", /gives every filing the one class "bank"/],
  ["letter case alone", (number) => ["Buy", "buy", "sell"][number % 3], /can't tell "[Bb]uy" and "[Bb]uy" apart/],
  ["a full stop alone", (number) => ["hold", "hold."][number % 2], /can't tell "hold" and "hold." apart/],
  ["a thought", (number) => ["<think>", "act"][number % 2], /can't find "<think>"/],
  ["a special token", (number) => ["a<|im_end|>", "b"][number % 2], /can't find "a<\|im_end\|>"/],
  ["lists", () => ["a", "b"], /line 1: sector is \["a","b"\], but must be one class/],
  ["nothing", () => null, /all dropped: 30 for no label \(data.columns.label/],
])("plan refuses labels of %s", async (_, labelOf, words) => {
  expect(await problemsOf(chainOf(labelOf))).toMatch(words);
});

test("plan warns of a class that a period lacks, and data.labels settles spellings", async () => {
  const late = chainOf((number, { id }) => (id > "2016" && number % 2 ? "Split" : ["Buy", "buy", "SELL"][number % 3]), {
    data: { labels: ["buy", "sell", "split"] },
  });
  const { warnings, data } = await resultOf(plan(late.file));
  expect(warnings).toContain('The training filings of 2015 lack "split", so phases there are never shown that class.');
  expect(data.scoring[2015].labels).toEqual(["buy", "sell", "split"]);
});

test("labels are read as data frames and spreadsheets save them", async () => {
  const labels = ["1.0", " 10 ", "None", "NA", "#N/A", "", "very  high"];
  const csv = ["id,date,text,label", ...labels.map((label, id) => `${id},2015-03-0${id + 1},Text ${id},${label}`)];
  const found = (set) => read(fileOf("a.csv", csv.join("\n")), { set: ["data.target=column", ...set] });
  const { filings, warnings } = await found([]);
  expect(filings.map(({ label }) => label)).toEqual(["1", "10", "None", null, null, null, "very high"]);
  expect(warnings).toMatch(/"NA", which is taken for none unless data.labels lists it/);
  expect((await found(["data.labels=[NA, 1]"])).filings.flatMap(({ label }) => label ?? [])).toEqual(["1", "NA"]);
});

test("a label that begins another has only the probability that the other leaves", async () => {
  const [model, engine] = [tinyModel(), await sharedEngine()];
  const tokenizer = await ChatTokenizer.open(model);
  await engine.load(model);
  const labels = [["net"], ["net sales"], ["net sales rose"]];
  const episodes = [{ episode: { prompt: async () => Int32Array.of(5, 6, 7) }, seed: 1 }];
  const sampling = { samples: 1, maxNewTokens: 1, temperature: 0, topP: 1 };
  const ask = async (some) =>
    (await rollout({ engine, tokenizer, memory: {}, job: quietJob() }, episodes, { ...sampling, labels: some }))[0];
  expect((await ask(labels)).pLabel / (await ask(labels.slice(0, 1))).pLabel).toBeCloseTo(1, 6);
});

test.each([false, true])("balanceClasses gives each class the same weight, online: %s", async (online) => {
  const phases = [lora(2015, { balanceClasses: true, batchSize: online ? 4 : 64, online })];
  const chain = chainOf((number) => (number % 5 ? "a" : "b"), { phases });
  const calls = [];
  await finishRun(chain, { wrap: recording(calls, "forwardBackward") });
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  const rows = calls[0].args[0];
  const weights = await Promise.all(
    ["a", "b"].map(async (label) => {
      const [token] = await tokenizer.encode(label);
      return sum(
        rows.filter(({ targets }) => targets.tokens[0] === token).flatMap(({ targets }) => [...targets.weights]),
      );
    }),
  );
  expect(weights).toEqual([expect.closeTo(0.5, 5), expect.closeTo(0.5, 5)]);
  expect(await problemsOf(chain, ["data.target=text"])).toMatch(
    /balanceClasses is true, but the answers of 2015 aren't/,
  );
});
