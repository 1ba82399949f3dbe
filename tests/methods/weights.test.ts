// sdft, grpo and replay.

import { mean, range, sum } from "es-toolkit";
import { expect, test } from "vitest";
import { saidIn } from "../../src/core/chat/messages.js";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { sharedEngine } from "../helpers/engine.js";
import { json, lines } from "../helpers/files.js";
import { BY_LETTER, finishRun, questions, recording, stageRecipe } from "../helpers/learning.js";
import { tinyModel } from "../helpers/tiny-model.js";

const adapters = { stage: "one", rank: 2, learningRate: 0.05, batchSize: 4 };

/** From the base model, for each token of `answer` after `prompt`: its log-probability, or those of the whole vocabulary. */
async function direct(model, prompt, answer, whole = false) {
  const engine = await sharedEngine();
  await engine.load(model);
  const tokens = Int32Array.from([...prompt, ...answer]);
  if (!whole) return [...(await engine.score([{ tokens }]))[0]].slice(-answer.length);
  const all = Int32Array.from(range(1024));
  const rows = answer.map((_, index) => ({
    tokens,
    targets: { positions: all.map(() => prompt.length - 1 + index), tokens: all },
  }));
  return (await engine.score(rows)).map((scores) => [...scores]);
}

test("sdft's loss is the divergence from the starting weights' top tokens, given the hint, along the student's answer", async () => {
  const chain = stageRecipe({ phases: [{ ...adapters, method: "sdft", topK: 5, hint: "Say {answer}" }] });
  const calls = [];
  const { steps, warnings } = await finishRun(chain, { wrap: recording(calls, "sample", "scoreTop") });
  const [first, second] = calls.flatMap((call, place) => (call.name === "scoreTop" ? [[calls[place - 1], call]] : []));
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  async function teacherOf(prompt, answer) {
    const asked = await tokenizer.decode([...prompt]);
    const { prompt: question, completion } = questions("one", 8).find((own) => asked.includes(own.prompt));
    const hinted = await tokenizer.encodePrompt([{ role: "user", content: `${question}\n\nSay ${completion}` }]);
    const all = await direct(chain.recipe.model, hinted, answer, true);
    return all.map((scores) => [...scores.entries()].sort(([, a], [, b]) => b - a).slice(0, 5));
  }
  const divergences = [];
  for (const [row, { tokens }] of first[0].args[0].entries()) {
    const [answer] = first[0].result[row].samples;
    const student = await direct(chain.recipe.model, tokens, answer, true);
    for (const [position, top] of (await teacherOf(tokens, answer)).entries()) {
      divergences.push(sum(top.map(([token, logprob]) => Math.exp(logprob) * (logprob - student[position][token]))));
    }
  }
  expect([steps[0].loss, warnings]).toEqual([expect.closeTo(mean(divergences), 5), ""]);
  // The student has moved by now, and the teacher must not have.
  const later = await teacherOf(second[0].args[0][0].tokens, second[0].result[0].samples[0]);
  expect([...second[1].result[0].logprobs]).toEqual(later.flat().map(([, logprob]) => expect.closeTo(logprob, 4)));
});

test("grpo's loss is the mean over answers of minus advantage times mean log-probability", async () => {
  const chain = stageRecipe({
    stages: [{ name: "one", scorer: "letter.mjs" }],
    files: { "letter.mjs": BY_LETTER },
    phases: [{ ...adapters, method: "grpo" }],
  });
  const calls = [];
  const { steps } = await finishRun(chain, { wrap: recording(calls, "sample") });
  const { args, result } = calls.find(({ args }) => args[1].samples === 8);
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  const terms = [];
  for (const [row, { samples }] of result.entries()) {
    const texts = await Promise.all(
      samples.map((tokens) => tokenizer.decode(tokens.filter((id) => !tokenizer.stopTokens.includes(id)))),
    );
    const rewards = texts.map((text) => Number(/^[a-m]/.test(saidIn(text))));
    for (const [sample, answer] of samples.entries()) {
      terms.push(
        -(rewards[sample] - mean(rewards)) * mean(await direct(chain.recipe.model, args[0][row].tokens, answer)),
      );
    }
  }
  expect([args[1].temperature, args[1].topP, steps[0].loss]).toEqual([1, 1, expect.closeTo(mean(terms), 5)]);
  expect(Math.abs(steps[0].loss)).toBeGreaterThan(1e-3);
});

test("each says when it had nothing to learn from, and grpo then leaves the weights as they were", async () => {
  // With no attention, a hint can't reach the answer.
  const edit = (tensors) => {
    for (const [name, { values }] of Object.entries(tensors)) if (name.includes("o_proj")) values.fill(0);
  };
  const phases = [
    { ...adapters, method: "grpo" },
    { ...adapters, method: "sdft", learningRate: 1e-3 },
  ];
  const chain = stageRecipe({ model: tinyModel({ edit }), phases });
  const { result, warnings } = await finishRun(chain);
  expect(warnings).toMatch(
    /one-grpo had nothing to learn from: every row's answers earned the same.*one-sdft had nothing/s,
  );
  expect(result.gain.verdict.notes[0]).toMatch(/^one-grpo had nothing/);
  expect(lines(chain.out, "phases/one-grpo/steps.jsonl")[0]).toMatchObject({ loss: null, counts: { informative: 0 } });
  expect(result.gain.phases[0].conversion.meanUpdate).toBe(0);
});

test("replay makes up its share from earlier phases' training rows, and from nothing else", async () => {
  const stages = ["one", "two", "three"].map((name) => ({ name, train: questions(name, 9) }));
  const chain = stageRecipe({
    stages,
    phases: [{ method: "lora", stages: ["one", "two"], rank: 2, batchSize: 20, replay: 0.25 }],
  });
  const calls = [];
  await finishRun(chain, { wrap: recording(calls, "forwardBackward") });
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  const sources = async ({ args: [rows] }) =>
    (await Promise.all(rows.map(({ tokens }) => tokenizer.decode([...tokens]))))
      .map((text) => text.match(/Case (\S+)/)[1])
      .sort();
  expect(await Promise.all(calls.map(sources))).toEqual([
    Array(9).fill("one"),
    [...Array(3).fill("one"), ...Array(9).fill("two")],
  ]);
  expect(json(chain.out, "phases/two-lora/phase.json").rows).toBe(12);
});
