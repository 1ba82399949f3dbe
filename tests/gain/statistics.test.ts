import { join } from "node:path";
import { variance } from "d3-array";
import { mean, range } from "es-toolkit";
import { execa } from "execa";
import { expect, test } from "vitest";
import { periodEntry } from "../../src/core/up-fields.js";
import { CONTROLS } from "../../src/evaluate/controls/registry.js";
import { cellsOf, relationGains } from "../../src/gain/measures/cells.js";
import { pnlOf } from "../../src/gain/measures/pnl.js";
import { transfersOf } from "../../src/gain/measures/transfer.js";
import { against } from "../../src/gain/pairs.js";
import { paretoFrontier } from "../../src/gain/selection.js";
import { measuresOf } from "../../src/gain/stats/compare.js";
import { confidenceInterval, withSeedVariance } from "../../src/gain/stats/interval.js";
import { smallestGain } from "../../src/gain/stats/power.js";
import { runningGain } from "../../src/gain/verdict/walk-forward.js";
import { packageFolder } from "../../src/support/places.js";
import { generator, phase, row, rows, verdictOn } from "../helpers/predictions.js";

const near = (value, digits = 6) =>
  Array.isArray(value) ? value.map((own) => near(own, digits)) : expect.closeTo(value, digits);
const cellOf = (heldOut, inference = {}) =>
  cellsOf(phase("2015", { heldOut }), { timeline: ["2015", "2016"], controls: CONTROLS }, inference).map(
    periodEntry,
  )[0];
const measures = (all, inference = {}) => measuresOf(against("stateless", all), inference);

test("accuracies, AUC, log loss, intervals and power are SciPy's and scikit-learn's", async () => {
  const random = generator(1);
  const labels = range(90).map(() => Number(random() < 0.7));
  // Rounded, so that there are ties.
  const pUp = labels.map((label) => Math.round(1 + 2 * label + 6 * random()) / 10);
  const [ours, theirs] = [pUp.map((p) => Number(p >= 0.5)), labels.map(() => Number(random() < 0.4))];
  const [seeds, other] = [
    [0.1, 0.25, 0.18],
    [0.02, 0.05, -0.04, 0.01, 0.08],
  ];
  const { stdout } = await execa(
    join(packageFolder, ".venv/bin/python"),
    [join(packageFolder, "tests/oracles/statistics_of.py")],
    {
      input: JSON.stringify({ labels, ours, theirs, pUp, seeds, other }),
    },
  );
  const oracle = JSON.parse(stdout);
  const letters = (values) => values.map((value) => "du"[value]).join("");
  const all = rows(letters(labels), letters(ours), letters(theirs), (id) => ({ pUp: pUp[id] }));
  expect(cellOf(all)).toMatchObject({
    reward: near(oracle.accuracy),
    interval: near(oracle.interval),
    detectable: near(oracle.detectable),
    balanced: { reward: near(oracle.balanced), controlReward: near(oracle.controlBalanced) },
    metrics: { auc: near(oracle.auc), logLoss: near(oracle.logLoss) },
  });
  expect(cellOf(all, { tests: 5 }).interval).toEqual(near(oracle.intervalOfFive));
  const fromRows = { centre: mean(seeds) - mean(other), variance: variance(other) / 5, df: 4 };
  expect(confidenceInterval(withSeedVariance(fromRows, seeds))).toEqual(near(oracle.welch, 5));
});

test("the balanced interval adds each label's, and keeps a width where the sides agree everywhere", () => {
  // Up: 3 won of 4, so 3/6 with variance (5/6 − 1/4)/6. Down: 1 lost of 2, so −1/4 with (3/4 − 1/16)/4.
  const margin = 1.959964 * Math.sqrt((7 / 72 + 11 / 64) / 4);
  expect(cellOf(rows("uuuudd", "uuuuud", "dddudd")).balanced).toMatchObject({
    gain: 0.125,
    normalised: near(0.125 / 0.375),
    interval: near([0.125 - margin, 0.125 + margin]),
  });
  expect(cellOf(rows("ud".repeat(5), "u".repeat(10), "u".repeat(10))).interval).toEqual(near([-0.231, 0.231], 3));
  expect(cellOf(rows("uu", "ud", "uu"))).toMatchObject({ balanced: null, normalised: null, metrics: { auc: null } });
});

test("only matched rows count, and the gain splits into format, label prior and text", () => {
  // With its unparsed answers taken as down, the control is right on 2 of 10 and says up never.
  const all = rows("uuuuuuuudd", "uuuuuuuuud", "?ddddddd?d", { pUp: 0.2 });
  expect(cellOf([...all, row("stateless", "unmatched", "down", "down")])).toMatchObject({
    n: 10,
    relation: "future",
    gain: near(0.8),
    upShare: 0.8,
    majorityReward: 0.8,
    // Balanced, the chain scores 0.75 and the control 0.25, or 0.5 with the format aside.
    sources: { prior: near(0.8 - 0.5), format: near(0.5 - 0.25), text: near(0.25) },
    formatFree: { balanced: { reward: 0.75, controlReward: 0.5 } },
    metrics: { upShare: 0.9, unparsed: 0 },
    controlMetrics: { upShare: 0, unparsed: near(0.2) },
  });
});

test("guessing each period's direction earns nothing when periods are pooled", () => {
  const heldOut = [...rows("uuuud", "uuuuu", "ddddd"), ...rows("udddd", "ddddd", "uuuuu", { evalSet: "2017" })];
  expect(
    relationGains(phase("2015", { heldOut }), { timeline: ["2015", "2016", "2017"], controls: CONTROLS }, {}),
  ).toMatchObject([
    { relation: "future", n: 10, gain: near(0.6), balanced: { gain: 0 }, sources: { prior: near(0.6), text: near(0) } },
  ]);
});

test("clustering adds the covariance within companies, and takes t's quantile", () => {
  // Forty companies, each won or lost twice. t(39) is 2.022691.
  const all = rows("uuuuuuuu".repeat(10), "uuuudddd".repeat(10), "dddduuuu".repeat(10), (id) => ({
    cik: `c${id >> 1}`,
  }));
  const [alone, clustered] = [measures(all).interval[1], measures(all, { clusterBy: "company" }).interval[1]];
  expect([alone, clustered]).toEqual(
    near([1.959964 / Math.sqrt(82), 2.022691 * Math.sqrt(((1 / 82 + 80 / 82 ** 2) * 40) / 39)], 5),
  );
});

test("seeds are averaged row by row, and their spread widens the interval", () => {
  const seeded = (...answers) =>
    answers.flatMap((ours, run) => rows("ud".repeat(20), ours.repeat(20), "uu".repeat(20), { run }));
  const [same, apart] = [measures(seeded("ud", "ud")), measures(seeded("ud", "du"))];
  expect([same.gain, same.interval]).toEqual([0.5, measures(seeded("ud")).interval]);
  expect([apart.gain, apart.interval]).toEqual([0, [-1, 1]]);
});

test("transfer, plasticity and forgetting follow their definitions", () => {
  const timeline = ["2015", "2016", "2017"];
  const [stateless, ...after] = [
    [5, 4, 3],
    [8, 6, 2],
    [9, 7, 6],
    [4, 5, 10],
  ];
  const right = (count) => "u".repeat(count).padEnd(10, "d");
  const phases = timeline.map((period, state) =>
    phase(period, {
      heldOut: timeline.flatMap((evalSet, j) =>
        rows(right(10), right(after[state][j]), right(stateless[j]), { evalSet }),
      ),
    }),
  );
  expect(transfersOf({ timeline, phases }, {}).accuracy).toMatchObject({
    backward: { value: near((4 - 8 + (5 - 7)) / 20) },
    forward: { value: near((6 - 4 + (6 - 3)) / 20) },
    plasticity: { value: near((8 - 5 + (7 - 6) + (10 - 6)) / 30) },
    forgetting: near((9 - 4 + (7 - 5)) / 20),
  });
});

test("PnL sums each day's mean, stays flat on no answer, and names absurd returns", () => {
  const returns = [0.1, -0.3, 0.2, 50, null];
  const truth = (id) => ({
    filingDate: id < 2 ? "2016-01-04" : `2016-01-0${id + 3}`,
    trade: returns[id] && { return: returns[id], entry: "next-close" },
  });
  const pairs = against("stateless", rows("uduuu", "ud?uu", "uuddu", truth));
  const { days, absurd, entries } = pnlOf(pairs);
  expect(days.map(({ chain, stateless, alwaysLong }) => [chain, stateless, alwaysLong])).toEqual(
    near([
      [0.2, -0.1, -0.1],
      [0.2, -0.3, 0.1],
      [50.2, -50.3, 50.1],
    ]),
  );
  expect([absurd, entries]).toMatchObject([[{ id: "3", return: 50 }], { "next-close": 4, none: 1 }]);
  expect(runningGain(pairs, {}).map(({ accuracy }) => accuracy.gain)).toEqual(near([0, 1 / 2, 1 / 3, 2 / 4, 2 / 5]));
});

test("the smallest gain that 940 even rows can show is five points, and the frontier drops what is beaten", () => {
  expect(smallestGain([[470, 470]])).toBeCloseTo(0.05, 3);
  const points = [
    [3, 2],
    [1, 1],
    [2, 1],
    [3, 3],
    [4, 3],
  ].map(([cost, value]) => ({ cost, value }));
  expect(paretoFrontier(points)).toEqual([points[1], points[3]]);
});

test.each([
  [
    "gain",
    "ud",
    "ud",
    "uu",
    /^Gain on unseen periods: \+0.50 \(\+0.\d\d to \+0.\d\d\); 100 rows can show about 0.\d\d/,
  ],
  ["loss", "ud", "du", "uu", /^Loss on unseen/],
  ["none", "udud", "uudd", "dduu", /^No gain on unseen periods: \+0.00/],
  [
    "format",
    "udud",
    "uudd",
    "????",
    /no more than format and label prior.*\+0.50 from the answer's format.*stateless model mostly gives no answer/,
  ],
  ["prior", "uuud", "uuuu", "dddd", /\+0.50 from the label prior.*chain has collapsed to one answer on 2016/],
  ["unknown", "u", "u", "d", /one label only/],
])("the verdict finds %s", (finding, labels, ours, theirs, words) => {
  const forward = rows(...[labels, ours, theirs].map((letters) => letters.repeat(100 / letters.length)));
  const verdict = verdictOn({ timeline: ["2015", "2016"], phases: [phase("2015", { forward })] });
  expect([verdict.finding, [verdict.headline, ...verdict.notes].join(" ")]).toEqual([
    finding,
    expect.stringMatching(words),
  ]);
});

test("drift is found where a state falls on the next period, and a narrow gain doesn't survive twenty variants", () => {
  const heldOut = rows("ud".repeat(20), "ud".repeat(20), "uu".repeat(20), { evalSet: "2015" });
  const forward = rows("ud".repeat(50), "ud".repeat(7).padEnd(100, "u"), "u".repeat(100));
  const chain = { timeline: ["2015", "2016"], phases: [phase("2015", { heldOut, forward })] };
  expect(verdictOn(chain)).toMatchObject({
    finding: "gain",
    drifts: [{ evalSet: "2016", before: 1, after: near(0.57) }],
    standouts: [{ evalSet: "2015" }],
  });
  expect(verdictOn(chain, { tests: 20 }).finding).toBe("none");
});
