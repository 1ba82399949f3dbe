import { expect, test } from "vitest";
import { predictionOf } from "../src/evaluate/answer.js";
import { lossByPosition } from "../src/evaluate/position-loss.js";
import { cellsOf } from "../src/gain/cells.js";
import { pairedInterval } from "../src/gain/interval.js";
import { range } from "../src/support/lists.js";
import { parseAnswer } from "../src/tasks/scorer.js";

const row = (arm, id, label, outputs, pUp = 0.5) =>
  predictionOf({ id: String(id), label }, { outputs, pUp }, "2016", arm);

test.each([
  ["Down.", "down"],
  ["down, not up", "down"],
  ["<think>up</think>DOWN<|im_end|>up", "down"],
  ["**Up**", "up"],
  ["upward", null],
  ["setup éup", null],
  ["<think>up", null],
  ["<|im_end|>up", null],
])("the output %j is the answer %s", (output, label) => {
  expect(parseAnswer(output)).toBe(label);
});

test("samples' rewards are averaged, an unparsed one earns nothing, and a tied vote goes to up", () => {
  expect(row("stateful", 1, "down", ["down", "up", "no idea", "?"])).toMatchObject({
    answer: "up",
    reward: 0.25,
    output: "down",
  });
  expect(row("stateful", 1, "down", ["?"])).toMatchObject({ answer: null, reward: 0 });
});

test("the interval is Bonett and Price's for paired proportions", () => {
  // 20 rows won and 2 lost of 50: (21 − 3) / 52 ± 1.96 √((24/52 − (18/52)²) / 52).
  const [low, high] = pairedInterval([[...Array(20).fill(1), -1, -1, ...Array(28).fill(0)]]);
  expect([low, high]).toEqual([expect.closeTo(0.18727, 4), expect.closeTo(0.50504, 4)]);
  expect(pairedInterval([Array(10).fill(0)])[1]).toBeGreaterThan(0.2);
});

test("guessing the commoner label gains accuracy but no balanced accuracy, and only matched rows count", () => {
  const labels = [...Array(8).fill("up"), "down", "down"];
  const [cell] = cellsOf(
    [
      ...labels.map((label, id) => row("stateful", id, label, ["up"], label === "up" ? 0.9 : 0.1)),
      ...labels.map((label, id) => row("stateless", id, label, [id === 0 ? "?" : "down"], 0.2)).reverse(),
      row("stateless", "unmatched", "down", ["down"]),
    ],
    "2015",
  );
  expect(cell).toMatchObject({
    n: 10,
    relation: "future",
    reward: 0.8,
    controlReward: 0.2,
    unparsed: 0,
    controlUnparsed: 1,
  });
  expect(cell.balanced).toMatchObject({ reward: 0.5, controlReward: 0.5, gain: 0 });
  expect(cell.likelier.balanced).toMatchObject({ reward: 1, controlReward: 0.5, gain: 0.5 });
});

test("a set with one label has no balanced accuracy", () => {
  expect(cellsOf([row("stateful", 1, "up", ["up"]), row("stateless", 1, "up", ["up"])], "2016")[0].balanced).toBeNull();
});

test.each([25, 50, 200])(
  "with no true gain and %i rows, the balanced interval covers zero at least 93 times in 100",
  (n) => {
    let state = n;
    const random = () => {
      state = (state * 48271) % 2147483647;
      return state / 2147483647;
    };
    const side = (upShare) => (random() < upShare ? "up" : "down");
    const trials = range(2000).map(() => {
      const upShare = 0.23 + 0.58 * random();
      const labels = range(n).map(() => side(upShare));
      const rows = ["stateful", "stateless"].flatMap((arm) => {
        const leaning = random();
        return labels.map((label, id) => row(arm, id, label, [side(leaning)]));
      });
      const [low, high] = cellsOf(rows, "2016")[0].balanced?.interval ?? [0, 0];
      return low <= 0 && high >= 0;
    });
    expect(trials.filter(Boolean).length / trials.length).toBeGreaterThanOrEqual(0.93);
  },
);

test("loss by position averages over the documents that reach each stretch", () => {
  const on = [Float32Array.of(-1, -3, -2), Float32Array.of(-4, -4)];
  const off = [Float32Array.of(-2, -4, -5), Float32Array.of(-7, -7)];
  expect(lossByPosition(on, off, 2)).toEqual([
    { start: 0, end: 2, documents: 2, tokens: 4, loss: 3, lossFastWeightsOff: 5, standardError: 1 },
    { start: 2, end: 3, documents: 1, tokens: 1, loss: 2, lossFastWeightsOff: 5, standardError: null },
  ]);
});
