import { expect, test } from "vitest";
import { lossByPosition } from "../src/evaluate/position-loss.js";
import { tokenF1 } from "../src/tasks/matching.js";
import { judge } from "../src/tasks/scorer.js";
import { DIRECTION, row } from "./helpers/predictions.js";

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
  expect(judge(DIRECTION, output, "up").answer).toBe(label);
});

test("samples' rewards are averaged, an unparsed one earns nothing, and a tied vote goes to up", () => {
  expect(row("stateful", 1, "down", ["down", "up", "no idea", "?"])).toMatchObject({
    answer: "up",
    reward: 0.25,
    output: "down",
  });
  expect(row("stateful", 1, "down", ["?"])).toMatchObject({ answer: null, reward: 0 });
});

test("loss by position averages over the documents that reach each stretch", () => {
  const on = [Float32Array.of(-1, -3, -2), Float32Array.of(-4, -4)];
  const off = [Float32Array.of(-2, -4, -5), Float32Array.of(-7, -7)];
  expect(lossByPosition(on, off, 2)).toEqual([
    { start: 0, end: 2, documents: 2, tokens: 4, loss: 3, lossFastWeightsOff: 5, standardError: 1 },
    { start: 2, end: 3, documents: 1, tokens: 1, loss: 2, lossFastWeightsOff: 5, standardError: null },
  ]);
});

const LABELS = { label: ["card", "card lost", "C++"], choice: [..."ABCD"] };

test.each([
  ["exact", " Paris. ", "paris", 1],
  ["exact", "Paris, France", "Paris", 0],
  ["f1", "It is the Red Sea!", "red sea", 1],
  ["f1", "It is surely not the red one", "red sea", 0],
  ["number", "3 + 4 = 7.", "7", 1],
  ["number", "about $1,010", "1000", 1],
  ["number", "1011", "1000", 0],
  ["number", "-.0009", "0", 1],
  ["number", "in 2020-21", "21", 1],
  ["number", "−5", "5", 0],
  ["choice", "b", "B", 1],
  ["choice", "(C) Paris", "C", 1],
  ["choice", "A fair question. B fails, so the answer is D.", "D", 1],
  ["choice", "I think B", "B", 1],
  ["choice", "A cat", "A", 0],
  ["label", "Card lost, I think", "card lost", 1],
  ["label", "discard c++", "C++", 1],
])("the %s scorer gives %j, where %j is right, %i", (scorer, output, right, reward) => {
  expect(judge({ scorer, labels: LABELS[scorer] }, output, right).reward).toBe(reward);
});

test("token F1 counts a repeated word as often as both sides have it", () => {
  expect(tokenF1("the sea, the sea, a red sea", "Red sea water")).toBeCloseTo((2 * 2) / (4 + 3));
});
