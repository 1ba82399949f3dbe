// The targets relative and volatility, whose classes are cut at quantiles.
import { join } from "node:path";
import { expect, test } from "vitest";
import { predict, prepare, resultOf } from "../../src/index.js";
import { finish } from "../helpers/engine.js";
import { lines, scratch, text, write } from "../helpers/files.js";
import { read } from "../helpers/filings.js";
import { finishRun, problemsOf } from "../helpers/learning.js";
import { drawCharts } from "../helpers/shortcuts.js";
import { lora, tinyRecipe } from "../helpers/tiny-recipe.js";
import { bareFilings, numberOf, pricesFor } from "./market.js";

drawCharts();

const filings = bareFilings([2015, 2016], 24);
const year = ({ id }) => Number(id.slice(0, 4));
// Every stock of 2016 swings more, and rises more, than any of 2015.
const usual = (own) => {
  const size = 1 + numberOf(own) + 30 * (year(own) - 2015);
  return { swing: size / 1000, drift: -size / 1e5 };
};

function chainOf(data, { moves = usual, phases = [lora(2015), lora(2016)], some = filings, ...rest } = {}) {
  const prices = pricesFor(some, moves);
  return tinyRecipe({ filings: some, data: { prices, maxTokens: 400, ...data }, prompt: {}, phases, ...rest });
}

async function prepared(chain) {
  const { folder } = await resultOf(prepare(chain.file, { out: join(scratch(), "jsonl") }));
  return (file) => lines(folder, `${file}.jsonl`);
}

const labelsOf = (rows) => Object.fromEntries(rows.map(({ id, label }) => [id, label]));
const inOrder = (rows) => rows.toSorted((a, b) => numberOf(a) - numberOf(b));

test.each([
  ["volatility", 2, ["low", "high"]],
  ["volatility", 3, ["low", "middle", "high"]],
  ["relative", 2, ["high", "low"]],
])("%s in %i classes cuts each year's training filings into equal parts", async (target, classes, order) => {
  const rowsOf = await prepared(chainOf({ target, classes }));
  for (const period of [2015, 2016]) {
    const train = rowsOf(`${period}/train`);
    const sizes = order.map((label) => train.filter((row) => row.label === label).length);
    expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(1);
    const places = inOrder([...train, ...rowsOf(`${period}/eval`)]).map(({ label }) => order.indexOf(label));
    expect(places).toEqual(places.toSorted());
    expect(train[0].messages[0].content).toContain(classes === 3 ? "low, middle or high" : "low or high");
    expect(JSON.stringify(train[0].messages)).not.toMatch(/up or down/);
  }
});

test("volatility is that of daily log returns, less a benchmark's, and a window with a gap is dropped", async () => {
  const some = bareFilings([2015], 12);
  const market = { id: "2015-99", ticker: "SPY", filingDate: "2015-03-01" };
  // The market swings with those filed on odd days, and so cancels their swings and adds to the others'.
  const prices = text(pricesFor([...some, { ...market }], () => ({ swing: 0.02 })));
  const file = write(join(scratch(), "p.csv"), prices.replace(/^2015-03-(1\d|2[0-5]),T0,.*\n/gm, ""));
  const { recipe } = tinyRecipe({ filings: some, data: { prices: file, target: "volatility", benchmark: "SPY" } });
  const found = (await read([], { recipe })).filings.slice(0, 9);
  expect(found[0].dropped).toBe("a gap in its window's prices");
  const [calm, wild] = [0, 1].map((odd) => found.slice(1).filter((own) => numberOf(own) % 2 === odd));
  expect(calm.map(({ label }) => label)).toEqual(Array(4).fill("low"));
  expect(wild.map(({ label }) => label)).toContain("high");
});

test.each(["volatility", "relative"])("no held-out or later price moves a training label of %s", async (target) => {
  const before = await prepared(chainOf({ target }));
  const kept = new Set(before("2015/train").map(({ id }) => id));
  const moves = (own) => (kept.has(own.id) ? usual(own) : { swing: 0.5, drift: -0.01 });
  const after = await prepared(chainOf({ target }, { moves }));
  expect(after("2015/train")).toEqual(before("2015/train"));
  expect(new Set(after("2015/eval").map(({ label }) => label)).size).toBe(1);
});

test("a window that closes in the next year is ranked with that year's", async () => {
  const late = { ...filings[0], id: "2015-26", ticker: "LATE", filingDate: "2015-12-20" };
  const found = await read([], { recipe: chainOf({ target: "volatility" }, { some: [...filings, late] }).recipe });
  expect(found.filings.at(-1)).toMatchObject({ id: "2015-26", label: "low", endDate: "2016-01-19" });
});

test("an online phase's labels owe nothing to windows that close later in its period", async () => {
  const phases = [lora(2015, { online: true })];
  const moves = (own) => (numberOf(own) < 12 ? usual(own) : { swing: 1e-5 });
  const early = async (options) => {
    const rowsOf = await prepared(chainOf({ target: "volatility" }, options));
    const files = options.phases === phases ? ["2015/train", "2015/online"] : ["2015/train"];
    return files.map((file) => labelsOf(rowsOf(file).filter((own) => numberOf(own) < 12)));
  };
  expect(await early({ phases, moves })).toEqual(await early({ phases }));
  expect(await early({ moves })).not.toEqual(await early({}));
});

test("volatility needs prices, and relative takes a filing's own return", async () => {
  expect(await problemsOf(tinyRecipe({ data: { target: "volatility" } }))).toMatch(/needs each day's close/);
  const rowsOf = await prepared(tinyRecipe({ data: { target: "relative" } }));
  expect(rowsOf("2015/train").filter((row) => row.return < 0 && row.label !== "low")).toEqual([]);
});

test.each([
  ["relative", true],
  ["volatility", false],
])("a chain on %s has a verdict and predicts its classes, with PnL: %s", async (target, isPosition) => {
  const chain = chainOf({ target, classes: 3 }, { phases: [lora(2015)], prompt: { system: "", user: "{text}" } });
  const { result, warnings } = await finishRun(chain);
  expect(warnings).toMatch(/The prompt names none of the classes, "low", "middle" and "high"/);
  expect(result.gain.walkForward).toMatchObject({ n: 24, labelled: true, periods: [{ upShare: null }] });
  expect(text(chain.out, "report.html").includes('id="pnl"')).toBe(isPosition);
  const forecasts = (await finish((options) => predict(chain.out, [chain.recipe.data.filings], options))).result;
  const answered = lines(chain.out, "phases/2015-lora/predictions.jsonl")[0];
  const { probabilities } = forecasts.find(({ id }) => id === answered.id);
  expect(Object.keys(probabilities)).toEqual(["low", "middle", "high"]);
  expect(probabilities.high).toBeCloseTo(answered.probabilities.high, 4);
});
