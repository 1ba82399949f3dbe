import { expect, test } from "vitest";
import { predictionOf } from "../src/evaluate/answer.js";
import { lossByPosition } from "../src/evaluate/position-loss.js";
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

test("loss by position averages over the documents that reach each stretch", () => {
  const on = [Float32Array.of(-1, -3, -2), Float32Array.of(-4, -4)];
  const off = [Float32Array.of(-2, -4, -5), Float32Array.of(-7, -7)];
  expect(lossByPosition(on, off, 2)).toEqual([
    { start: 0, end: 2, documents: 2, tokens: 4, loss: 3, lossFastWeightsOff: 5, standardError: 1 },
    { start: 2, end: 3, documents: 1, tokens: 1, loss: 2, lossFastWeightsOff: 5, standardError: null },
  ]);
});
