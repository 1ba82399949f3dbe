import { cpSync, existsSync, readdirSync, renameSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, describe, expect, test } from "vitest";
import { OutOfMemoryError } from "../../src/engines/contract.js";
import { InputError, NotFiniteError, resume, run, StoppedError, status } from "../../src/index.js";
import { packageFolder } from "../../src/support/places.js";
import { isHeldOut } from "../../src/tasks/sampling.js";
import { beforeCall, finish, follow } from "../helpers/engine.js";
import { fingerprint, flipLastByte, json, lines, scratch, write } from "../helpers/files.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe, ttt } from "../helpers/tiny-recipe.js";

const stopAt = (method, count) => ({ wrap: beforeCall(method, count, (stop) => stop()) });
const resumed = (out, more = {}) => finish((options) => resume(out, { ...options, ...more }));

describe("an interrupted chain", () => {
  // Ten rows, three epochs, and a warm-up of four steps.
  const first = lora(2015, { batchSize: 1, epochs: 3, warmup: 4 / 30, saveEvery: 4 });
  const chain = tinyRecipe({
    filings: tinyFilings([2015, 2016, 2017], 24),
    data: { train: 10 },
    phases: [first, ttt(2016), lora(2017)],
    evaluate: { samples: 2, periods: [2017], maxNewTokens: 2 },
  });
  const start = (out) => (options) => run(chain.file, { ...options, out });
  const states = (out) => join(out, "phases/2015-lora/states");
  let unbroken = null;
  beforeAll(async () => {
    await finish(start(chain.out));
    unbroken = fingerprint(chain.out);
  });

  async function stopped(hooks) {
    const out = join(scratch(), "run");
    expect((await follow(start(out), hooks)).error).toBeInstanceOf(StoppedError);
    return out;
  }

  function copyOfFinished() {
    const out = join(scratch(), "run");
    cpSync(chain.out, out, { recursive: true });
    return out;
  }

  test.each([6, 14])(
    "stopped after step %i takes just the remaining steps, in the same order at the same rates",
    async (step) => {
      const out = await stopped(stopAt("forwardBackward", step + 1));
      expect((await status(out)).phases[0]).toMatchObject({
        state: "training",
        step,
        steps: 30,
        secondsLeft: expect.any(Number),
      });
      expect(readdirSync(states(out))).toHaveLength(2);
      const { steps } = await finish(start(out));
      expect(steps[0]).toMatchObject({ phase: "2015-lora", step: step + 1 });
      expect(fingerprint(out)).toEqual(unbroken);
      const rates = lines(out, "phases/2015-lora/steps.jsonl").map(({ learningRate }) => learningRate);
      expect(rates.slice(0, 5)).toEqual([0.0025, 0.005, 0.0075, 0.01, 0.01]);
    },
  );

  test.each([
    ["preparing", { onEvent: (event, stop) => event.activity === "preparing" && stop() }],
    ["loading", stopAt("load", 2)],
    ["evaluating", stopAt("sample", 4)],
    ["converting", stopAt("exportCheckpoint", 2)],
  ])("stopped while %s resumes from its folder to the same bytes", async (_stage, hooks) => {
    const out = await stopped(hooks);
    expect((await status(out)).state).toBe("stopped");
    await resumed(out);
    expect(fingerprint(out)).toEqual(unbroken);
  });

  test("TensorBoard reads each step once, though some were taken twice, and every gain", async () => {
    const out = await stopped(stopAt("forwardBackward", 7));
    rmSync(join(states(out), readdirSync(states(out)).sort().at(-1)), { recursive: true });
    await resumed(out);
    const oracle = [join(packageFolder, "tests/oracles/events.py"), join(out, "phases/2015-lora"), out];
    const [training, gains] = JSON.parse((await execa(join(packageFolder, ".venv/bin/python"), oracle)).stdout);
    const steps = lines(out, "phases/2015-lora/steps.jsonl");
    expect(training["train/loss"]).toEqual(steps.map(({ step, loss }) => [step, Math.fround(loss)]));
    const { phases } = json(out, "gain.json");
    expect(gains["gain/stateless/2017"]).toEqual(phases.map(({ cells }, at) => [at + 1, Math.fround(cells[0].gain)]));
  });

  test("half-written JSONL from a crash is cleared, though the whole one is kept", async () => {
    const out = copyOfFinished();
    write(join(out, "jsonl.gainchain.partial/2015/train.jsonl.gainchain.partial"), "{");
    await resumed(out);
    expect(fingerprint(out)).toEqual(unbroken);
  });

  test("an evaluation goes on from its last block, and a conversion repeats no step", async () => {
    const asked = [];
    const { file, out } = tinyRecipe({
      filings: [...tinyFilings([2015, 2016], 24), ...tinyFilings([2017], 300)],
      evaluate: { periods: [2017], maxNewTokens: 2 },
    });
    const { error } = await follow((options) => run(file, { ...options, out }), stopAt("sample", 2));
    expect(error).toBeInstanceOf(StoppedError);
    const counting = (engine, stop) =>
      beforeCall("sample", 1, (_stop, prompts) => asked.push(prompts.length))(
        beforeCall("exportCheckpoint", 1, stop)(engine),
        stop,
      );
    await follow((options) => resume(out, options), { wrap: counting });
    expect(asked).toEqual([lines(out, "jsonl/2017/eval.jsonl").length - 64]);
    expect((await resumed(out)).trained).toEqual(["2016-ttt", "2017-lora"]);
    const whole = join(scratch(), "run");
    await finish((options) => run(file, { ...options, out: whole }));
    expect(fingerprint(out)).toEqual(fingerprint(whole));
  });

  test("a half-written newest state is passed over for the one before, with a warning", async () => {
    const out = await stopped(stopAt("forwardBackward", 15));
    truncateSync(join(states(out), readdirSync(states(out)).sort().at(-1), "state.safetensors"), 100);
    const { steps, warnings } = await resumed(out);
    expect(warnings).toMatch(/step-0+14\/state\.safetensors is damaged/);
    expect(steps[0].step).toBe(13);
    expect(fingerprint(out)).toEqual(unbroken);
  });

  test("a state saved under other settings is neither used nor lost", async () => {
    const out = await stopped(stopAt("forwardBackward", 11));
    const mistaken = (options) => run(chain.file, { ...options, out, set: ["phases.0.learningRate=0.02"] });
    expect((await follow(mistaken, stopAt("forwardBackward", 3))).steps.map(({ step }) => step)).toEqual([1, 2]);
    expect((await finish(start(out))).steps[0].step).toBe(11);
    expect(fingerprint(out)).toEqual(unbroken);
  });

  test("a finished run starts no engine, under other execution settings too", async () => {
    const out = copyOfFinished();
    expect((await resumed(out)).enginesOpened).toBe(0);
    const set = ["engine.device=cpu", "engine.microBatchTokens=7", "phases.0.saveEvery=1"];
    expect((await finish((options) => run(chain.file, { ...options, out, set }))).enginesOpened).toBe(0);
    expect(fingerprint(out)).toEqual(unbroken);
    expect((await status(out)).state).toBe("done");
  });

  test.each([
    ["phases/2016-ttt/exact/changes/000002.safetensors", flipLastByte, ["2016-ttt"]],
    ["phases/2017-lora/exact/tokenizer.json", rmSync, ["2017-lora"]],
    ["phases/2016-ttt/model/model.safetensors", flipLastByte, []],
    ["phases/2017-lora/model/tokenizer.json", rmSync, []],
    ["phases/2016-ttt/phase.json", (path) => truncateSync(path, 50), ["2016-ttt"]],
    ["jsonl/2016/cumulative.jsonl", flipLastByte, []],
  ])("harm to %s is named and mended", async (file, harm, retrained) => {
    const out = copyOfFinished();
    harm(join(out, file));
    const { warnings, trained } = await resumed(out);
    expect(warnings).toMatch(new RegExp(`${file} is (damaged|missing)`));
    expect(trained).toEqual(retrained);
    expect(fingerprint(out)).toEqual(unbroken);
  });

  test("edited answers are not believed", async () => {
    const out = copyOfFinished();
    const path = readdirSync(join(out, "answers"))
      .map((name) => join(out, "answers", name))
      .find((file) => json(file).answers);
    write(path, { ...json(path), answers: json(path).answers.map((answer) => ({ ...answer, outputs: ["up", "up"] })) });
    expect((await resumed(out)).warnings).toContain(`${path} is damaged`);
    expect(fingerprint(out)).toEqual(unbroken);
  });

  test("a failed evaluation leaves the run failed, not done", async () => {
    const out = join(scratch(), "run");
    const failing = (engine) => ({
      ...engine,
      sample: (...args) =>
        existsSync(join(out, "gain.json")) ? Promise.reject(new Error("no answer")) : engine.sample(...args),
    });
    expect((await follow(start(out), { wrap: failing })).error.message).toBe("no answer");
    expect(await status(out)).toMatchObject({ state: "failed", failure: "no answer" });
    expect(json(out, "gain.json")).toMatchObject({ complete: false, phases: [{ name: "2015-lora" }] });
    await resumed(out);
    expect(fingerprint(out)).toEqual(unbroken);
  });

  test("out of memory, a step is replayed from a clean gradient until nothing more can be given up", async () => {
    const tight = (changes) => (engine) => {
      let calls = 0;
      return {
        ...engine,
        reduceMemory: async () => changes.shift() ?? null,
        async forwardBackward(...args) {
          const losses = await engine.forwardBackward(...args);
          if ([3, 4].includes(++calls)) throw new OutOfMemoryError("CUDA out of memory");
          return losses;
        },
      };
    };
    const out = join(scratch(), "run");
    expect((await follow(start(out), { wrap: tight(["less"]) })).error.message).toMatch(
      /training 2015-lora.*Lower data\.maxTokens/,
    );
    expect((await finish(start(out), { wrap: tight(["less", "even less"]) })).warnings).toMatch(
      /Trying again with even less/,
    );
    expect(fingerprint(out)).toEqual(unbroken);
  });

  test("a folder of a newer format is refused and left alone", async () => {
    const out = copyOfFinished();
    write(join(out, "run.json"), { formatVersion: 2 });
    for (const { error } of [await follow(start(out)), await follow((options) => resume(out, options))]) {
      expect(error).toBeInstanceOf(InputError);
      expect(error.message).toMatch(/format version 2.*Upgrade gainchain/);
    }
    expect(fingerprint(out)).toEqual(unbroken);
  });
});

test("a run can be moved, and resumed without its recipe or filings", async () => {
  const chain = tinyRecipe();
  await follow((options) => run(chain.file, { ...options, out: chain.out }), stopAt("forwardBackward", 5));
  const moved = join(scratch(), "moved");
  renameSync(chain.out, moved);
  rmSync(chain.folder, { recursive: true });
  expect((await resumed(moved, { set: ["engine.device=cpu"] })).result.gain.complete).toBe(true);
});

test("a loss that isn't finite names its step and rows, and reaches no state or checkpoint", async () => {
  const { id } = tinyFilings().find((filing) => !isHeldOut(filing.id, 0.3, 42));
  const filings = tinyFilings().map((filing) => (filing.id === id ? { ...filing, text: "~" } : filing));
  const tilde = json(tinyModel(), "tokenizer.json").model.vocab["~"];
  const model = tinyModel({
    edit: (tensors) => tensors["model.embed_tokens.weight"].values.fill(NaN, tilde * 32, tilde * 32 + 32),
  });
  const chain = tinyRecipe({ filings, model, phases: [lora(2015, { batchSize: 2, saveEvery: 1 })] });
  const { error, steps } = await follow((options) => run(chain.file, { ...options, out: chain.out }));
  expect(error).toBeInstanceOf(NotFiniteError);
  expect(error.message).toContain(`step ${steps.length + 1}: the loss isn't finite on ${id}.`);
  expect(lines(chain.out, "phases/2015-lora/steps.jsonl")).toHaveLength(steps.length);
  for (const part of ["exact", "model"]) expect(existsSync(join(chain.out, "phases/2015-lora", part))).toBe(false);
});

test("a folder that holds someone's files under a run's names is refused", async () => {
  const chain = tinyRecipe();
  write(join(chain.out, "jsonl", "mine.jsonl"), "{}");
  const { error } = await follow((options) => run(chain.file, { ...options, out: chain.out }));
  expect(error.message).toMatch(/isn't a run folder.*jsonl/);
  expect(readdirSync(chain.out, { recursive: true })).toEqual(["jsonl", "jsonl/mine.jsonl"]);
});
