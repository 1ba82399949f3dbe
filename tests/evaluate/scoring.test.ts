import fc from "fast-check";
import { expect, test } from "vitest";
import { lossByPosition } from "../../src/evaluate/position-loss.js";
import { tokenF1 } from "../../src/tasks/scoring/matching.js";
import { judge } from "../../src/tasks/scoring/scorer.js";
import { DIRECTION, row } from "../helpers/predictions.js";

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
  ["number", "pages 20-21", "21", 1],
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

const answerOf = (scorer, output, labels = null) => judge({ scorer, labels }, output, "").answer;

test.each([
  [String.raw`So it costs \boxed{9{,}500}.`, 9500],
  [String.raw`\boxed{\frac{1}{2}}, as step 3 shows`, 0.5],
  [String.raw`$-\dfrac{3}{4}$`, -0.75],
  [String.raw`\frac{-3}{4}`, -0.75],
  [String.raw`\tfrac12`, 0.5],
  [String.raw`2\frac{1}{2}`, 2.5],
  [String.raw`\frac{1{,}000}{8}`, 125],
  [String.raw`\frac{\sqrt{16}}{8}`, 0.5],
  [String.raw`-\frac{1.5}{3}`, -0.5],
  [String.raw`3\sqrt{4}`, 6],
  [String.raw`2\pi`, 2 * Math.PI],
  [String.raw`\boxed{\$1,\!250.50}`, 1250.5],
  [String.raw`\boxed{x = 10\,000}`, 10_000],
  [String.raw`\boxed{12 \text{ cm}^{2}}`, 12],
  [String.raw`\boxed{\textbf{-7}}`, -7],
  [String.raw`45^\circ`, 45],
  [String.raw`1.5 \times 10^{-3}`, 0.0015],
  [String.raw`25\%`, 25],
  ["The share is 3/4.", 0.75],
  ["3 / 4", 0.75],
  ["9 500", 9500],
  ["9.500,00", 9500],
  ["0,75", 0.75],
  ["1 1/2 cups", 1.5],
  ["1½", 1.5],
  ["-½", -0.5],
  ["on 3/4/2020", 2020],
  ["1/0", null],
  ["1e999", null],
  ["2.5E+3", 2500],
  ["6.02 × 10²³", 6.02e23],
  ["2^10", 1024],
  ["5 m²", 5],
  ["1\u202f234\u202f567", 1_234_567],
  ["1'234.5", 1234.5],
  ["12,34,567", 1_234_567],
  ["1.234,56 €", 1234.56],
  ["3,14", 3.14],
  ["1,2,3", null],
  ["3, 4", 4],
  ["–5", -5],
  ["$-5", -5],
  ["-$5", -5],
  ["- 5", 5],
  ["a loss of $(1,234)", -1234],
  ["pages 10–12", 12],
  ["$1.5 million", 1_500_000],
  ["$2k", 2000],
  ["5m", 5],
  ["**-42**", -42],
  ["_42_", 42],
  ["Sales were 7 in Q3", 7],
  ["USD100", 100],
  ["The answer is **42**, as 6 and 7 show.", 42],
  ["**Answer:** $18 for 2 days", 18],
  ["The answer is 1,200. It took 3 steps.", 1200],
  ["Answer: 6 * 7 = 42", 42],
  ["The answer is 5. No, the answer is 6.", 6],
  ["Answer: 4\n\nQuestion: And 3 + 3?\nAnswer: 6", 4],
  ["#### 1. Add\n3 + 4 = 7", 7],
  ["3 + 4\n#### 7", 7],
  ["2 and 3\n</think>\n\nfive", 5],
  ["Forty-two.", 42],
  ["No one knows", null],
])("the number in %j is %s", (output, number) => {
  expect(answerOf("number", output)).toBe(number === null ? null : String(number));
});

test.each([
  ["number", "50%", "0.5", 1],
  ["number", "50 percent", "50", 1],
  ["number", "50", "0.5", 0],
  ["number", "2 million", "2", 1],
  ["number", "2 billion", "2000000", 0],
  ["exact", "**Paris**.", "Paris", 1],
  ["exact", String.raw`$\boxed{\text{Paris}}$`, "Paris", 1],
  ["exact", "init", "__init__", 0],
])("the %s scorer gives %j, where %j is right, %i", (scorer, output, right, reward) => {
  expect(judge({ scorer, labels: null }, output, right).reward).toBe(reward);
});

test.each([
  ["(B)", "B"],
  ["**B**. Paris", "B"],
  ["__B__", "B"],
  ["Answer: B", "B"],
  ["ANSWER: b", "B"],
  ["**Answer**: (c)", "C"],
  ["The correct answer is option D, since B fails", "D"],
  ["The answer is A because B fails", "A"],
  ["The answer is a city, so C", "C"],
  [String.raw`A or B? \boxed{\text{C}}`, "C"],
  ["A. Wrong.\nB. Right.\nThe answer is B", "B"],
  ["The answer is A. Wait, the answer is C.", "C"],
  ["<answer>D</answer>", "D"],
  ["Not B, but C", "C"],
  ["B is incorrect. D fits.", "D"],
  ["A is right", "A"],
  ["I pick (b)", "B"],
  ["At 5°C in D.C., with C++", null],
  ["The answer is not B", null],
])("the choice in %j is %s", (output, letter) => {
  expect(answerOf("choice", output, [..."ABCD"])).toBe(letter);
});

test.each([
  ["__up__", "up"],
  ["_Down_", "down"],
  ["set_up", null],
  ["not up", null],
  ["Not **up**, but down", "down"],
  ["It won't go up. Down.", "down"],
  ["neither up nor down", null],
  ["Rather than up, down", "down"],
  ["I'm not sure. Up", "up"],
  ["Up or down? **Answer:** down", "down"],
  [String.raw`Up is unlikely: \boxed{\text{down}}`, "down"],
  ["maybe up</think>down", "down"],
  ["not spam", "not spam"],
  ["non-spam", null],
  [String.raw`It's card\_lost`, "card_lost"],
  ["1.5, so 2", "2"],
  ["−1", "-1"],
])("the label in %j is %s", (output, label) => {
  expect(answerOf("label", output, ["up", "down", "spam", "not spam", "card_lost", "1", "2", "5", "-1"])).toBe(label);
});

const PIECES =
  String.raw`1 000 , . / - ^ { } ( \frac \boxed{ \sqrt \text{ $ % e * _ A b up not answer: <think> </think> π √ ½ ²`
    .split(" ")
    .concat(" ", "\n");

test("any reply is judged, however long it repeats itself", () => {
  const text = fc.string({ unit: fc.constantFrom(...PIECES), maxLength: 5 });
  fc.assert(
    fc.property(text, text, fc.constantFrom(1, 1, 1, 20_000), (repeated, end, times) => {
      const output = repeated.repeat(times) + end;
      for (const scorer of ["number", "choice", "label", "exact"])
        expect([0, 1]).toContain(judge({ scorer, labels: ["A", "up"] }, output, "1").reward);
      expect(Number.isFinite(Number(answerOf("number", output)))).toBe(true);
    }),
    { seed: 1, numRuns: 200 },
  );
});
