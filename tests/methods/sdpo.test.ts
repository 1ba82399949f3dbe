// sdpo, and the moving-average teacher.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { mapValues, mean } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { saidIn } from "../../src/core/chat/messages.js";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { writeSafetensors } from "../../src/engines/in-process/safetensors.js";
import { plan, resultOf, StoppedError } from "../../src/index.js";
import { continuation } from "../../src/tasks/jsonl-task.js";
import { sharedEngine, TWO_PROCESSES } from "../helpers/engine.js";
import { lines, scratch, text } from "../helpers/files.js";
import { finishRun, followRun, problemsOf, questions, recording, stageRecipe } from "../helpers/learning.js";
import { oracle } from "../helpers/oracle.js";
import { largestGap, readTensors, relativeError } from "../helpers/safetensors.js";
import { stateOf, step } from "../helpers/state.js";
import { tinyModel } from "../helpers/tiny-model.js";

const adapters = { stage: "one", rank: 2, learningRate: 0.05 };
const PART = "model.layers.1.self_attn.v_proj";
const SCORER = `export default (output, { label }) =>
  ({ reward: /^[a-m]/.test(output), feedback: label === "yes" ? \`{answer} isn't \${output.length} long\` : undefined });`;
const byLetter = { stages: [{ name: "one", scorer: "letter.mjs" }], files: { "letter.mjs": SCORER } };

/** One step, with what it sampled and what the optimiser was then left with. */
async function oneStep(settings) {
  const hints = { hint: "Like {answer}", feedback: "Mind: {feedback}" };
  const chain = stageRecipe({
    ...byLetter,
    phases: [
      { ...adapters, method: "sdpo", samples: 3, topK: 7, clip: null, teacherRate: 0.05, ...hints, ...settings },
    ],
  });
  const [calls, left] = [[], { a: undefined, gradient: undefined }];
  const wrap = (engine) => ({
    ...recording(calls, "sample")(engine),
    async optimStep(optim) {
      left.a = (await stateOf(engine, "value"))[`${PART}.lora_A`];
      const norm = await engine.optimStep(optim);
      left.gradient = (await stateOf(engine, "exp_avg"))[`${PART}.lora_B`].map((moment) => 10 * moment);
      return norm;
    },
  });
  const outcome = await finishRun(chain, { wrap });
  const [student, teacher] = calls.filter(({ args }) => args[1].temperature === 1);
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  const said = async (tokens) =>
    saidIn(await tokenizer.decode(tokens.filter((id) => !tokenizer.stopTokens.includes(id))));
  const passes = [];
  for (const [row, { tokens }] of student.args[0].entries()) {
    const asked = await tokenizer.decode([...tokens]);
    const { prompt, completion } = questions("one", 8).find((own) => asked.includes(own.prompt));
    const { samples } = student.result[row];
    const outputs = await Promise.all(samples.map(said));
    for (const [sample, answer] of samples.entries()) {
      const other = outputs.find((output, place) => place !== sample && /^[a-m]/.test(output));
      if (!other && settings.feedback === null) continue;
      const feedback = completion === "yes" ? `{answer} isn't ${outputs[sample].length} long` : "The right answer: no";
      const content = `${prompt}\n\n${other ? `Like ${other}` : `Mind: ${feedback}`}`;
      passes.push([[...tokens], await tokenizer.encodePrompt([{ role: "user", content }]), answer]);
    }
  }
  const replyTo = (prompt) =>
    teacher.result[teacher.args[0].findIndex(({ tokens }) => tokens.join() === prompt.join())].samples[0];
  const rewards = await Promise.all(
    passes.map(async ([, prompt]) => Number(/^[a-m]/.test(await said(replyTo(prompt))))),
  );
  return { ...outcome, ...left, chain, passes, teacher, teacherReward: mean(rewards) };
}

test("sdpo's loss and gradient are autograd's, for either divergence, and its teacher's reward is shown", async () => {
  const kinds = ["jensen-shannon", "reverse-kl"];
  const taken = [await oneStep({}), await oneStep({ divergence: kinds[1], feedback: null })];
  const requests = taken.map(({ chain, a, passes }, place) => ({
    ...{ folder: chain.recipe.model, weight: `${PART}.weight`, a: [...a], scale: 2 },
    ...{ top: 7, kind: kinds[place], passes },
  }));
  const expected = await oracle("distillation", requests);
  for (const [place, { chain, gradient, passes, teacherReward }] of taken.entries()) {
    const [{ loss, counts, ...logged }] = lines(chain.out, "phases/one-sdpo/steps.jsonl");
    expect(relativeError(gradient, expected[place].gradient)).toBeLessThan(1e-3);
    expect([loss / expected[place].loss, counts.fromSuccess + counts.fromFeedback, logged.teacherReward]).toEqual([
      expect.closeTo(1, 3),
      passes.length,
      expect.closeTo(teacherReward, 9),
    ]);
  }
  const [{ chain, steps, events, teacher, teacherReward }, without] = taken;
  expect([steps[0].counts.fromSuccess > 0, steps[0].counts.fromFeedback > 0, without.passes.length < 24]).toEqual([
    true,
    true,
    true,
  ]);
  expect(teacher.args[2].adapters).toBe("teacher");
  expect(events.map(({ detail }) => detail).join()).toContain(`teacher ${teacherReward.toFixed(2)}`);
  expect(text(chain.out, "charts/reward-one-sdpo.csv")).toContain("teacher,1,");
});

test("sdpo says when it had no teacher, and plan refuses what can't work", async () => {
  const chain = stageRecipe({ phases: [{ ...adapters, method: "sdpo", samples: 2, feedback: null }] });
  const { result, steps } = await finishRun(chain);
  expect([result.gain.shortfalls, steps[0].loss]).toEqual([
    [expect.stringMatching(/no answer succeeded, and feedback is null/)],
    null,
  ]);
  expect(await problemsOf(chain, ["phases.0.samples=1"])).toMatch(/no answer could have a teacher/);
  expect(await problemsOf(chain, ["phases.0.feedback=Wrong"])).toMatch(/must have \{feedback\} or \{answer\}/);
  expect(await problemsOf(chain, ["phases.0.feedback=So {feedback}", "phases.0.feedbackTokens=2040"])).toMatch(
    /context is 2,048/,
  );
});

test("a scorer's feedback must be text", async () => {
  const files = { "letter.mjs": "export default () => ({ reward: 1, feedback: 3 });" };
  const { error } = await followRun(stageRecipe({ ...byLetter, files, phases: [{ ...adapters, method: "sdpo" }] }));
  expect(error.message).toMatch(/gave \{ reward: 1, feedback: 3 \} for row .*as \{ reward, feedback \} with a text/);
});

test("on plain text, the teacher is shown another continuation or else the real one", async () => {
  const tokenizer = await ChatTokenizer.open(tinyModel());
  const [reader, row] = [{ tokenizer, memory: {} }, Int32Array.from({ length: 8 }, (_, place) => 100 + place)];
  const episode = continuation(row, 4, 1, tokenizer);
  const [given, gap] = [[100, 101, 102, 103], await tokenizer.encode("\n\n")];
  const shown = [{ feedback: "Wrong" }, { output: " so" }].map(async (own) => [
    ...(await episode.hintedPrompt(reader, "", own)),
  ]);
  expect(await Promise.all(shown)).toEqual([
    [...row, ...gap, ...given],
    [...given, ...(await tokenizer.encode(" so")), ...gap, ...given],
  ]);
});

test("sdft's teacher moves only if it is given a rate, and plan counts it", async () => {
  const chainWith = (more) => stageRecipe({ phases: [{ ...adapters, method: "sdft", batchSize: 4, ...more }] });
  const [still, moving] = [chainWith({}), chainWith({ teacherRate: 0.5 })];
  const [ones, twos] = [(await finishRun(still)).steps, (await finishRun(moving)).steps];
  expect([twos[0].loss - ones[0].loss, Math.abs(twos[1].loss - ones[1].loss) > 1e-3]).toEqual([
    expect.closeTo(0, 5),
    true,
  ]);
  const estimateOf = async ({ file }) => (await resultOf(plan(file))).phases[0].training.estimate;
  const [before, after] = [await estimateOf(still), await estimateOf(moving)];
  expect(after.stateBytes - before.stateBytes).toBe(4 * before.trainedValues);
});

describe.each([
  ["torch", {}],
  ["tfjs", { kind: "tfjs" }],
])("the teacher of the %s engine", teaches);

describe.each([
  ["replicated", TWO_PROCESSES.replicated],
  ["sharded", TWO_PROCESSES.sharded],
])("the teacher of two %s processes", { tags: ["long"] }, teaches);

function teaches(_name, settings) {
  const rows = [9, 14, 5].map((length) => ({
    tokens: Int32Array.from({ length }, (_, place) => 40 + place * length),
    nextTokenWeight: 1,
  }));
  const lora = { rank: 3, alpha: 6, layers: [0, 2], modules: ["q_proj", "down_proj"] };
  const scores = async (engine, adapters) => (await engine.score(rows, { adapters })).flatMap((own) => [...own]);
  async function begun(teacherRate, seed = 1) {
    const engine = await sharedEngine(settings);
    await engine.load(tinyModel());
    await engine.beginPhase({ seed, lora, ttt: null, tensors: [], teacherRate });
    return engine;
  }
  async function train(engine) {
    await engine.forwardBackward(rows);
    await engine.optimStep(step(0.05));
    const file = join(scratch(), "state.safetensors");
    await engine.saveState(file);
    return file;
  }

  test("is the moving average of the adapters, answers as they would, and leaves the student as it was", async () => {
    let engine = await begun(0.25);
    let average = await stateOf(engine, "value");
    for (const _ of [1, 2]) {
      await train(engine);
      const now = await stateOf(engine, "value");
      average = mapValues(average, (values, name) => values.map((value, at) => 0.75 * value + 0.25 * now[name][at]));
    }
    const [student, teacher] = [await scores(engine, true), await scores(engine, "teacher")];
    expect(await scores(engine, true)).toEqual(student);
    expect(Math.min(largestGap(teacher, student), largestGap(teacher, await scores(engine, false)))).toBeGreaterThan(
      1e-2,
    );
    const kept = await stateOf(engine, "teacher");
    for (const [name, values] of Object.entries(average))
      expect(largestGap(kept[name], values), name).toBeLessThan(1e-6);

    // A student that is given the teacher's values.
    const file = await train(engine);
    const expected = await scores(engine, "teacher");
    const stored = readTensors(file);
    const values = Object.keys(average).map((name) => ({
      name: `value/${name}`,
      shape: stored[`teacher/${name}`].shape,
      values: async () => Float32Array.from(stored[`teacher/${name}`].values),
    }));
    await writeSafetensors(`${file}.student`, values, "float32");
    engine = await begun(undefined);
    await engine.loadState(`${file}.student`);
    expect(largestGap(await scores(engine, true), expected)).toBeLessThan(1e-5);
  });

  test("is restored with the state, and survives a call that is stopped", async () => {
    let engine = await begun(0.25);
    const [middle, direct] = [await train(engine), await train(engine)];
    engine = await begun(0.25, 2);
    await engine.loadState(middle);
    const stop = new AbortController();
    const options = { adapters: "teacher" as const, signal: stop.signal, onProgress: () => stop.abort() };
    await expect(engine.score(Array(20_000).fill(rows[1]), options)).rejects.toThrow(StoppedError);
    expect(readFileSync(await train(engine)).equals(readFileSync(direct))).toBe(true);
  });
}
