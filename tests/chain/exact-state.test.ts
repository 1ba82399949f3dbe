// A phase hands on its base with float32 changes, and its whole checkpoint is made from those.
import { cpSync, existsSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { range, sumBy } from "es-toolkit";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { evaluate, exportModel, predict, resume, StoppedError, score } from "../../src/index.js";
import { LIMITS } from "../../src/support/limits.js";
import { beforeCall, finish } from "../helpers/engine.js";
import { fingerprint, json, lines, scratch } from "../helpers/files.js";
import { finishRun, followRun, stageRecipe } from "../helpers/learning.js";
import { largestGap, readTensors } from "../helpers/safetensors.js";
import { startFreshKernels } from "../helpers/shortcuts.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";
import { ask, exactly, tell, withServer } from "../serve/helpers.js";

const BF16 = { settings: { precision: "bfloat16" } };
const TEXT = "Case one 3? yes. Net sales rose during the year, as demand for pumps and valves recovered.";
const inPhase = ({ out }, phase, ...path) => join(out, "phases", phase, ...path);
const weightsIn = (folder) => readTensors(join(folder, "model.safetensors"));
const scoresOf = async (folder, hooks = {}) =>
  (await finish((options) => score(folder, TEXT, options), hooks)).result.logprobs;
const stage = (method, more = {}) => ({ stage: "one", method, ...more });
const elsewhere = (chain) => ({ ...chain, out: join(scratch(), "run") });

async function exactWeights(source) {
  const out = join(scratch(), "merged");
  await finish((options) => exportModel(source, { ...options, format: "merged", dtype: "float32", out }));
  return weightsIn(out);
}

/** The length of one change to `base` along another, over that one's. */
function shareOf(ours, theirs, base) {
  const along = (tensors) =>
    sumBy(Object.keys(base), (name) =>
      base[name].values.reduce(
        (total, value, place) => total + (tensors[name].values[place] - value) * (theirs[name].values[place] - value),
        0,
      ),
    );
  return along(ours) / along(theirs);
}

describe("in bfloat16, a chain of updates that are too small for it", () => {
  const chain = tinyRecipe({
    model: tinyModel({ dtype: "bfloat16" }),
    phases: [
      lora(2015, { learningRate: 2e-4 }),
      ttt(2016, { learningRate: 1e-4 }),
      { period: 2017, method: "ridge", layers: [1, 2] },
      lora(2017, { learningRate: 2e-4 }),
    ],
  });
  let outcome = null;
  beforeAll(async () => {
    outcome = await finishRun(chain, BF16);
  });

  test("keeps each, with no warning, and is evaluated as it was trained", () => {
    expect(outcome.warnings).not.toMatch(/round/i);
    for (const { method, conversion } of outcome.result.gain.phases) {
      // So few values cross a rounding step here that their share is only near its expectation.
      expect(conversion.updateKept).toBeCloseTo(1, method === "lora" ? 3 : 0.4);
      expect(conversion.meanUpdate).toBeGreaterThan(0);
      expect(conversion.maxDrift).toBe(0);
    }
  });

  test("has whole checkpoints that are rounded without bias, and say how far they are from the state", async () => {
    const [base, exact] = [weightsIn(chain.recipe.model), await exactWeights(inPhase(chain, "2015-lora"))];
    const whole = weightsIn(inPhase(chain, "2015-lora", "model"));
    const { updateKept, distance } = json(inPhase(chain, "2015-lora", "model.json"));
    expect(whole["model.layers.0.mlp.up_proj.weight"].dtype).toBe("BF16");
    expect(shareOf(whole, exact, base)).toBeCloseTo(1, 1);
    expect(updateKept).toBeCloseTo(shareOf(whole, exact, base), 2);
    expect(distance).toBeGreaterThan(0);
    expect(distance).toBeLessThan(2 ** -8);
    expect(outcome.events.map(({ message }) => message)).toContainEqual(
      expect.stringMatching(/0\.\d+% from the exact/),
    );
  });

  const forecasts = (source) => finish((options) => predict(source, [chain.recipe.data.filings], options), BF16);

  test("predict and evaluate get the state that the run evaluated", async () => {
    const answered = (folder) =>
      lines(folder, "phases/2017-lora/predictions.jsonl").filter(({ arm }) => arm === "stateful");
    const { result } = await forecasts(chain.out);
    for (const { id, pUp } of answered(chain.out))
      expect(result.find((forecast) => forecast.id === id).pUp).toBeCloseTo(pUp, 5);
    const { out } = elsewhere(chain);
    await finish((options) => evaluate([inPhase(chain, "2017-lora", "exact")], chain.file, { ...options, out }), BF16);
    expect(answered(out)).toEqual(answered(chain.out));
  });

  test("a server answers from the state, and its learners build on that", async () => {
    const learners = join(scratch(), "learners");
    const [state, whole] = ["exact", "model"].map((part) => inPhase(chain, "2017-lora", part));
    const [copy, rounded] = [join(scratch(), "exact"), join(scratch(), "model")];
    cpSync(state, copy, { recursive: true });
    cpSync(whole, rounded, { recursive: true });
    const reply = (source) => withServer(source, {}, ({ client }) => exactly(client, "Sales?"));
    expect(await reply(chain.out)).toEqual(await reply(copy));
    expect(await reply(chain.out)).not.toEqual(await reply(rounded));

    const learned = await withServer(chain.out, { learn: "lora", learners }, async ({ as }) => {
      await tell(as("ann"), { id: (await ask(as("ann"), "Sales?")).id, answer: "up" });
      return exactly(as("ann"), "Sales?");
    });
    const logprobs = (choice) => choice.logprobs.content.map(({ logprob }) => logprob);
    expect(largestGap(logprobs(await reply(join(learners, "ann"))), logprobs(learned))).toBeLessThan(1e-4);
  });

  test("another run can start from the state, and needs none of its files afterwards", async () => {
    const model = join(scratch(), "state");
    cpSync(inPhase(chain, "2017-lora", "exact"), model, { recursive: true });
    const next = tinyRecipe({ model, phases: [lora(2018, { learningRate: 1e-12 })] });
    await finishRun(next, BF16);
    const before = await scoresOf(model);
    rmSync(model, { recursive: true });
    expect(largestGap(await scoresOf(inPhase(next, "2018-lora", "exact")), before)).toBeLessThan(1e-4);
  });

  test("without its base, predict takes the whole checkpoint and says so", async () => {
    const { model } = chain.recipe;
    renameSync(model, `${model}-moved`);
    onTestFinished(() => renameSync(`${model}-moved`, model));
    expect((await forecasts(chain.out)).warnings).toMatch(/GAINCHAIN_BASE.*Taking the rounded checkpoint/);
  });
});

test("twenty tiny updates in bfloat16 end where they do in float32, in a state that stops growing", async () => {
  const chain = stageRecipe({
    model: tinyModel({ dtype: "bfloat16" }),
    phases: range(20).map(() => stage("lora", { rank: 16, learningRate: 2e-5, batchSize: 8, epochs: 1 })),
  });
  const wide = elsewhere(chain);
  const [{ result }] = [await finishRun(chain, BF16), await finishRun(wide)];
  const base = weightsIn(chain.recipe.model);
  const [ours, theirs] = [await exactWeights(chain.out), await exactWeights(wide.out)];
  expect(shareOf(ours, theirs, base)).toBeGreaterThan(0.95);
  expect(shareOf(theirs, ours, base)).toBeGreaterThan(0.95);
  expect(result.gain.phases.map(({ conversion }) => conversion.maxDrift)).toEqual(range(20).map(() => 0));
  for (const [run, most] of [
    [chain, 8],
    [wide, 3],
  ]) {
    const counts = result.gain.phases.map(({ name }) => readdirSync(inPhase(run, name, "exact/changes")).length);
    expect(Math.max(...counts)).toBeLessThanOrEqual(most);
  }
});

test.each([{ precision: "bfloat16" }, { precision: "bfloat16", compile: "on" }, { precision: "float32" }])(
  "with %o, a model that stays on the device equals one read afresh",
  async (settings) => {
    const adapter = (rank, more = {}) => stage("lora", { rank, learningRate: 0.003, ...more });
    const chain = stageRecipe({
      model: tinyModel({ dtype: "bfloat16", tied: true }),
      phases: [
        adapter(4),
        adapter(100, { layers: [0, 1] }),
        adapter(40),
        stage("ttt", { layers: [0, 2], chunk: 8 }),
        adapter(4, { blend: 0.5 }),
        stage("ridge", { layers: [1] }),
        stage("ttt", { layers: [], train: "all", reconfigure: true }),
        adapter(2),
      ],
      evaluate: { controls: ["previous", "reset"] },
    });
    const [afresh, other] = [elsewhere(chain), tinyModel({ seed: 5 })];
    const forgetting = (engine) => ({
      ...engine,
      load: (...request) => engine.load(other).then(() => engine.load(...request)),
    });
    await finishRun(chain, { settings });
    await finishRun(afresh, { settings, wrap: forgetting });
    expect(fingerprint(afresh.out)).toEqual(fingerprint(chain.out));
  },
);

test("no state is saved after the last step, and a stop in the hand-over finishes the phase", async () => {
  const chain = tinyRecipe({ phases: [lora(2015, { steps: 4, saveEvery: 4 })] });
  const wrap = (engine, stop) => ({
    ...beforeCall("exportCheckpoint", 1, stop)(engine, stop),
    saveState: () => Promise.reject(new Error("It was saved.")),
  });
  expect((await followRun(chain, { wrap })).error).toBeInstanceOf(StoppedError);
  expect((await finishRun(chain)).steps).toEqual([]);
  expect(existsSync(inPhase(chain, "2015-lora", "model/model.safetensors"))).toBe(true);
});

test("a run whose checkpoints are its states goes on from them, and outlives their pruning", async () => {
  const chain = tinyRecipe({ phases: [lora(2015), lora(2016), lora(2017)], checkpoints: { keep: 1 } });
  const unbroken = elsewhere(chain);
  await finishRun(unbroken);
  const wholeOnly = ({ writeWhole: _, ...engine }) => engine;
  const onEvent = (event, stop) => event.type === "phase" && stop();
  await followRun(chain, { wrap: wholeOnly, onEvent });
  expect(existsSync(inPhase(chain, "2015-lora", "exact"))).toBe(false);
  const { ino } = statSync(inPhase(chain, "2015-lora", "model/model.safetensors"));
  await finishRun(chain);
  expect(existsSync(inPhase(chain, "2015-lora", "model"))).toBe(false);
  expect(statSync(inPhase(chain, "2017-lora", "exact/base/model.safetensors")).ino).toBe(ino);
  const [ours, theirs] = [chain, unbroken].map((run) => inPhase(run, "2017-lora", "exact"));
  expect(await scoresOf(ours)).toEqual(await scoresOf(theirs));
  expect((await finish((options) => resume(chain.out, options))).warnings).not.toMatch(/damaged|missing/);
});

describe("in the background", () => {
  // A new interpreter takes long enough to start that the stop comes before its checkpoint.
  startFreshKernels();

  test.each(["all", 1])(
    "with keep: %s, a large model's whole checkpoints are written beside the chain, and again after a stop",
    { tags: ["long"] },
    async (keep) => {
      const chain = tinyRecipe({ model: tinyModel({ dtype: "bfloat16", sharded: true }), checkpoints: { keep } });
      const aside = elsewhere(chain);
      await finishRun(chain);
      const usual = LIMITS.backgroundWriteBytes;
      onTestFinished(() => void Object.assign(LIMITS, { backgroundWriteBytes: usual }));
      LIMITS.backgroundWriteBytes = 0;

      const onEvent = (event, stop) => event.type === "step" && event.phase === "2016-ttt" && stop();
      expect((await followRun(aside, { onEvent })).error).toBeInstanceOf(StoppedError);
      expect(readdirSync(inPhase(aside, "2015-lora")).filter((name) => name.startsWith("model"))).toEqual([]);
      await finishRun(aside);
      expect(fingerprint(aside.out)).toEqual(fingerprint(chain.out));
    },
  );
});
