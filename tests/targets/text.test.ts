// The target text: loss on unseen filings.
import { join } from "node:path";
import { mean } from "es-toolkit";
import { expect, test } from "vitest";
import { predict, report, resultOf, score } from "../../src/index.js";
import { comparisonTable, gainTable } from "../../src/report/table.js";
import { finish, follow } from "../helpers/engine.js";
import { lines, scratch, text } from "../helpers/files.js";
import { finishRun, problemsOf } from "../helpers/learning.js";
import { drawCharts } from "../helpers/shortcuts.js";
import { lora, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";
import { bareFilings } from "./market.js";

drawCharts();

const MAX_TOKENS = 24;
// A label that means nothing here, and must not be read.
const filings = bareFilings([2015, 2016, 2017]).map((own) => ({ ...own, label: { any: 1 } }));
const chainOf = (phases, evaluate = {}) =>
  tinyRecipe({ filings, data: { target: "text", maxTokens: MAX_TOKENS }, prompt: {}, phases, evaluate });

test("each filing is one prediction, on its first tokens, and the gain is in nats everywhere", async () => {
  const chain = chainOf([lora(2015, { epochs: 3 }), ttt(2016)], { controls: ["previous"] });
  const { gain } = (await finishRun(chain)).result;
  const rows = lines(chain.out, "phases/2015-lora/walk-forward.jsonl");
  const [ours, theirs] = ["stateful", "stateless"].map((arm) => rows.filter((row) => row.arm === arm));
  const unseen = filings.filter(({ id }) => id.startsWith("2016"));
  expect(ours.map(({ id }) => id).sort()).toEqual(unseen.map(({ id }) => id).sort());

  const lengths = [];
  for (const filing of unseen.slice(0, 3)) {
    const { logprobs } = (await finish((options) => score(chain.recipe.model, filing.text, options))).result;
    expect(theirs.find(({ id }) => id === filing.id).split.wholeLoss).toBeCloseTo(
      -mean(logprobs.slice(0, MAX_TOKENS - 1)),
      4,
    );
    lengths.push(logprobs.length);
  }
  expect([Math.min(...lengths) < MAX_TOKENS - 1, Math.max(...lengths) > MAX_TOKENS]).toEqual([true, true]);

  const { loss } = gain.walkForward.periods[0];
  expect(loss.gain).toBeCloseTo(mean(theirs.map((row) => row.loss)) - mean(ours.map((row) => row.loss)), 9);
  expect([gain.verdict.finding, loss.interval[0] > 0.1]).toEqual(["gain", true]);
  // The first phase's previous state is the untrained model, so only the second phase's rows count.
  expect([gain.walkForward.n, gain.walkForward.controls[0].n]).toEqual([32, 16]);
  const figure = `+${gain.walkForward.loss.gain.toFixed(3)}`;
  for (const shown of [gainTable(gain), text(chain.out, "report.html")]) {
    expect(shown).toContain(`The gain is ${figure} nats a token, on new text.`);
    expect(shown).toMatch(/How sure.*A nat is.*previous/s);
    expect(shown).not.toMatch(/[Aa]ccuracy|id="pnl"|up or down|horizon/);
  }
  const [cell] = gain.phases[0].cells;
  for (const file of ["gain.csv", "charts/matrix-loss.csv"]) {
    expect(text(chain.out, file)).toContain(String(Number(cell.loss.gain.toFixed(6))));
  }
  expect(text(chain.out, "gain.svg")).toContain("nats a token");

  const other = chainOf([lora(2015, { learningRate: 1e-4 })]);
  await finishRun(other);
  const { comparison } = await resultOf(report([other.out, chain.out], { out: join(scratch(), "both") }));
  expect(comparison.entrants.map(({ onFrontier }) => onFrontier.reward).at(-1)).toBe(true);
  expect(comparison.differences).toMatchObject([{ n: 16, skill: { unit: "nats" } }]);
  expect(comparisonTable(comparison)).toMatch(/nats a token/);

  const { error } = await follow((options) => predict(chain.out, [chain.recipe.data.filings], options));
  expect(error.message).toMatch(/has no classes to predict/);
});

test("every method that trains weights learns from it", async () => {
  const adapters = { period: 2015, rank: 2, learningRate: 0.01, batchSize: 8 };
  const chain = chainOf([
    lora(2015, { online: true }),
    ttt(2015),
    { method: "sdft", ...adapters },
    { method: "grpo", samples: 4, ...adapters },
    { method: "sdpo", samples: 2, topK: 5, ...adapters },
  ]);
  const { gain } = (await finishRun(chain)).result;
  expect(gain.phases.map(({ conversion }) => conversion.meanUpdate > 1e-3)).toEqual(Array(5).fill(true));
  expect([gain.online.gainAt[0], gain.online.loss.gain > 0]).toEqual([expect.closeTo(0, 5), true]);
});

test.each([
  [["phases.0={period: 2015, method: icl}"], /trains on plain text/],
  [["data.shuffleLabels=true"], /shuffleLabels needs labels, and the target text has none/],
  [["data.corpusLabels=after"], /corpusLabels needs labels/],
])("%j is refused", async (set, words) => {
  expect(await problemsOf(chainOf([lora(2015)]), set)).toMatch(words);
});
