// The statistics of any number of classes, of loss, and of a collapsed state.

import { join } from "node:path";
import { mean, range } from "es-toolkit";
import { execa } from "execa";
import { expect, test } from "vitest";
import { CONTROLS } from "../../src/evaluate/controls/registry.js";
import { fitRidge } from "../../src/evaluate/controls/ridge.js";
import { TfIdf } from "../../src/evaluate/controls/tf-idf.js";
import { cellsOf } from "../../src/gain/measures/cells.js";
import { against } from "../../src/gain/pairs.js";
import { signedNats } from "../../src/gain/stats/format.js";
import { compareLoss } from "../../src/gain/stats/loss.js";
import { smallestGain } from "../../src/gain/stats/power.js";
import { packageFolder } from "../../src/support/places.js";
import { predictionOf } from "../../src/tasks/scoring/predictions.js";
import { judge } from "../../src/tasks/scoring/scorer.js";
import { generator, phase, rows, verdictOn } from "../helpers/predictions.js";

const CLASSES = ["a", "b", "constructor"];
const near = (values, digits = 6) => values.map((own) => expect.closeTo(own, digits));
const cellOf = (heldOut) =>
  cellsOf(phase("2015", { heldOut }), { timeline: ["2015", "2016"], controls: CONTROLS }, {})[0];
const verdictOf = (all) =>
  verdictOn({ timeline: ["2015", "2016", "2017"], phases: [phase("2015", { heldOut: all, forward: all })] });

function classed(arm, id, label, output, shares = [0.5, 0.3, 0.2]) {
  const judged = [judge({ scorer: "label", labels: CLASSES }, output, label)];
  const marked = { truth: { id: String(id), label }, outputs: [output], judged, shares };
  return { ...predictionOf(marked, CLASSES, "2016", arm), run: 0 };
}

const lossRows = (ours, theirs, truthOf = (_id) => ({})) =>
  Object.entries({ stateful: ours, stateless: theirs }).flatMap(([arm, losses]) =>
    losses.map((loss, id) => ({
      ...predictionOf({ truth: { id: String(id), ...truthOf(id) }, outputs: [], judged: [], loss }, null, "2016", arm),
      run: 0,
    })),
  );

test("measures of three classes, the bag of words and the interval of a loss are scikit-learn's and SciPy's", async () => {
  const random = generator(3);
  const labels = range(60).map(() => CLASSES[Math.floor(3 * random() ** 2)]);
  const probabilities = labels.map((label) => {
    const sizes = CLASSES.map((own) => random() + 0.4 * Number(own === label));
    return sizes.map((size) => size / (3 * mean(sizes)));
  });
  const answers = probabilities.map((own) => CLASSES[own.indexOf(Math.max(...own))]);
  const textOf = (label) => range(30).map(() => `Wörd${Math.floor(random() * (20 + 9 * CLASSES.indexOf(label)))}`);
  const [texts, unseen] = [labels, CLASSES].map((some) => some.map((label) => `${textOf(label).join(", ")} x`));
  const losses = range(12).map(() => 2 + 3 * random());
  const controlLosses = losses.map((loss) => loss + 1 + random());
  const input = JSON.stringify({ labels, answers, probabilities, texts, unseen, losses, controlLosses });
  const script = join(packageFolder, "tests/oracles/classes_of.py");
  const oracle = JSON.parse((await execa(join(packageFolder, ".venv/bin/python"), [script], { input })).stdout);

  const cell = cellOf(
    labels.flatMap((label, id) => [
      classed("stateful", id, label, answers[id], probabilities[id]),
      classed("stateless", id, label, "?"),
    ]),
  );
  expect([
    cell.balanced.reward,
    cell.metrics.auc,
    cell.metrics.logLoss,
    cell.formatFree.balanced.controlReward,
  ]).toEqual(near([oracle.balanced, oracle.auc, oracle.logLoss, 1 / 3]));
  const { format, prior, text } = cell.sources;
  expect([format, text, format + prior + text]).toEqual(near([1 / 3, oracle.balanced - 1 / 3, cell.gain]));

  const words = new TfIdf();
  const counts = texts.map((own) => words.add(own));
  const estimate = fitRidge(
    counts.map((own) => words.weigh(own)),
    labels,
    words.width,
  );
  const estimates = unseen.flatMap((own) => CLASSES.map((label) => estimate(words.weigh(words.counts(own)), label)));
  expect(estimates).toEqual(near(oracle.estimates.flat(), 5));

  expect(cellOf(lossRows(losses, controlLosses)).loss).toMatchObject({
    value: expect.closeTo(mean(losses), 9),
    controlValue: expect.closeTo(mean(controlLosses), 9),
    gain: expect.closeTo(mean(controlLosses) - mean(losses), 9),
    interval: near(oracle.lossInterval),
  });
});

test("a rare class costs power", () => {
  expect(smallestGain([[100, 100, 100]])).toBeCloseTo(smallestGain([[150, 150]]), 9);
  expect(smallestGain([[145, 145, 10]])).toBeGreaterThan(1.5 * smallestGain([[100, 100, 100]]));
  expect(smallestGain([[300, 0, 0]])).toBeNull();
});

test("a verdict on loss is in nats, with its sign, however large the losses are", () => {
  const [high, low] = [range(20).map((id) => 7 + id / 50), range(20).map((id) => 5.5 + id / 40)];
  expect(verdictOf(lossRows(low, high))).toMatchObject({
    finding: "gain",
    headline: expect.stringMatching(/^Gain on unseen periods: \+1\.45\d \(\+1\.439 to \+1\.466\) nats a token/),
    standouts: [{ unit: "nats" }],
  });
  expect(verdictOf(lossRows(high, low))).toMatchObject({ finding: "loss", headline: expect.stringMatching(/^Worse/) });
  expect(verdictOf(lossRows(high, high)).finding).toBe("none");
  expect([0.0004, -0.00123, 0, 0.25].map(signedNats)).toEqual(["+0.00040", "-0.0012", "+0.000", "+0.250"]);
});

test("one row, or one company, can show no change in loss, and a company's rows widen the interval", () => {
  expect(verdictOf(lossRows([2], [3]))).toMatchObject({ finding: "none", headline: expect.stringMatching(/too few/) });
  const saved = range(40).map((id) => 3 + 0.1 * (id >> 2));
  const width = (truthOf, clusterBy) => {
    const { interval } = compareLoss(against("stateless", lossRows(Array(40).fill(3), saved, truthOf)), { clusterBy });
    return interval[1] - interval[0];
  };
  const byFours = (id) => ({ cik: String(id >> 2) });
  expect(width(byFours, "company")).toBeGreaterThan(2 * width(byFours, "row"));
  expect(width(() => ({ cik: "1" }), "company")).toBeGreaterThan(6);
});

test("when the loss hasn't changed, its interval holds zero 19 times in 20", () => {
  const random = generator(5);
  const covered = range(600).map(() => {
    const theirs = range(15).map(() => 2 + 2 * random());
    const ours = theirs.map((loss) => loss + 0.1 * (random() - random()));
    const [low, high] = compareLoss(against("stateless", lossRows(ours, theirs)), {}).interval;
    return Number(low <= 0 && high >= 0);
  });
  expect(Math.abs(mean(covered) - 0.95)).toBeLessThan(0.02);
});

test.each([
  ["says it", "u"],
  ["says nothing, but always finds it likeliest", "?"],
])("a state that %s to every row gets no credit for beating a control that is worse than chance", (_, said) => {
  const all = rows("ud".repeat(40), said.repeat(80), "du".repeat(40), { pUp: 0.9 });
  expect(cellOf(all)).toMatchObject({ collapsed: "up", formatFree: { balanced: { gain: 0.5 } }, sources: { text: 0 } });
  const { finding, headline, notes, standouts } = verdictOf(all);
  expect([finding, standouts]).toEqual(["prior", []]);
  expect(headline).toMatch(/^No gain on unseen periods: the chain has collapsed to one answer/);
  expect(notes).toContain('The chain has collapsed to one answer on 2016: at least 95% are "up".');
});

test("collapse is found among any classes, and in one period it leaves another's gain standing", () => {
  const labels = range(30).map((id) => CLASSES[id % 3]);
  const stuck = labels.flatMap((label, id) => [
    classed("stateful", id, label, "b"),
    classed("stateless", id, label, "a"),
  ]);
  expect(cellOf(stuck).collapsed).toBe("b");
  const reading = rows("ud".repeat(40), "ud".repeat(40), "uu".repeat(40), { evalSet: "2017" });
  expect(verdictOf([...rows("ud".repeat(6), "u".repeat(12), "du".repeat(6)), ...reading]).finding).toBe("gain");
});

test("a state that rightly gives a rare class its few rows has not collapsed", () => {
  const labels = `${"u".repeat(97)}ddd`;
  expect(cellOf(rows(labels, labels, "u".repeat(100)))).toMatchObject({ collapsed: null, sources: { text: 0.5 } });
  expect(cellOf(rows(labels, "u".repeat(100), "u".repeat(100))).collapsed).toBe("up");
});
