// What every engine must do. It uses nothing but the contract.
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { sum } from "es-toolkit";
import { describe, expect, onTestFinished, test } from "vitest";
import { readModelConfig } from "../../src/engines/checkpoint/model-config.js";
import { openEngine } from "../../src/engines/open.js";
import { engineSettings } from "../../src/engines/settings.js";
import { run } from "../../src/index.js";
import { weighted } from "../../src/learn/losses/likelihood.js";
import { StoppedError } from "../../src/support/errors.js";
import { beforeCall, finish, follow, onnxEngine, quietJob, sharedEngine, TWO_PROCESSES } from "../helpers/engine.js";
import { json, lines, scratch, vectors } from "../helpers/files.js";
import { largestGap, norm, readTensors, relativeError } from "../helpers/safetensors.js";
import { gradientsOf, stateOf, step } from "../helpers/state.js";
import { tinyModel, UNUSUAL_LAYOUTS, withConfig } from "../helpers/tiny-model.js";
import { lora, tinyRecipe, ttt as tttPhase } from "../helpers/tiny-recipe.js";

const ids = (tokens) => Int32Array.from(tokens);
const adapters = { rank: 2, alpha: 4, layers: [0, 1, 2, 3], modules: ["q_proj", "down_proj"] };
const greedy = { samples: 1, temperature: 0, topP: 1, stopTokens: [], given: [] };

describe.each([
  ["torch", {}],
  ["tfjs", { kind: "tfjs" }],
  ["onnx", {}],
])("the %s engine", conforms);

describe.each([
  ["replicated torch", TWO_PROCESSES.replicated],
  ["sharded torch", TWO_PROCESSES.sharded],
])("the %s engine", { tags: ["long"] }, conforms);

function conforms(kind, settings) {
  const open = () => (kind === "onnx" ? onnxEngine() : sharedEngine(settings));
  const ifItTrains = test.runIf(kind !== "onnx");

  describe.each(["qwen3-ttt", "llama-ttt"])("on %s", (name) => {
    const folder = join(vectors, name);
    const expected = json(vectors, `${name}.expected.json`);
    const tokens = ids(expected.tokens);
    const everyToken = [{ tokens, nextTokenWeight: 1 }];

    async function loaded(setup) {
      const engine = await open();
      await engine.load(folder);
      const { ttt } = await readModelConfig(folder);
      if (setup) await engine.beginPhase({ seed: 1, lora: null, ttt, tensors: [], ...setup });
      return engine;
    }

    test("scores match the reference, with fast weights on and off", async () => {
      const engine = await loaded();
      expect(largestGap((await engine.score([{ tokens }]))[0], expected.logprobs)).toBeLessThan(1e-4);
      const [off] = await engine.score([{ tokens }], { fastWeights: false });
      expect(largestGap(off, expected.logprobsFastWeightsOff)).toBeLessThan(1e-4);
    });

    test("rows of unequal length score as they do alone, whatever is packed before them", async () => {
      const lengths = [50, 2, 12, 13, 16, 17, 33, tokens.length];
      const stranger = { tokens: tokens.toReversed().subarray(0, 40) };
      const rows = lengths.map((length) => ({ tokens: tokens.subarray(0, length) }));
      const [, ...scores] = await (await loaded()).score([stranger, ...rows]);
      for (const [row, length] of lengths.entries()) {
        expect(largestGap(scores[row], expected.logprobs.slice(0, length - 1))).toBeLessThan(1e-4);
      }
    });

    ifItTrains("the loss and gradients match the reference", async () => {
      const reference = readTensors(join(vectors, `${name}.gradients.safetensors`));
      const engine = await loaded({ tensors: Object.keys(reference) });
      expect((await engine.forwardBackward(everyToken))[0]).toBeCloseTo(expected.loss, 2);
      const gradients = await gradientsOf(engine);
      expect(Object.keys(gradients).sort()).toEqual(Object.keys(reference).sort());
      for (const [tensor, { values }] of Object.entries(reference)) {
        expect(relativeError(gradients[tensor], values), tensor).toBeLessThan(1e-4);
      }
    });

    test("cached greedy decoding matches the reference across chunks, in any row of a batch", async () => {
      const { promptTokens, continuation } = expected.greedy;
      const prompt = { tokens: tokens.subarray(0, promptTokens), seed: 0 };
      const longer = { tokens: ids([...prompt.tokens, ...continuation.slice(0, 3)]), seed: 0 };
      const decoding = { ...greedy, maxNewTokens: continuation.length };
      const [first, second] = await (await loaded()).sample([longer, prompt], decoding);
      expect(second.samples).toEqual([continuation]);
      expect(first.samples[0].slice(0, -3)).toEqual(continuation.slice(3));
    });

    test("given continuations score as they do uncached, beside each other and the samples", async () => {
      const engine = await loaded();
      const given = [expected.tokens.slice(24, 70), expected.tokens.slice(24, 25), [9, 8, 7]];
      const decoding = { ...greedy, samples: 2, maxNewTokens: 3, given };
      const [result] = await engine.sample([{ tokens: tokens.subarray(0, 24), seed: 0 }], decoding);
      const whole = await engine.score(given.map((rest) => ({ tokens: ids([...tokens.subarray(0, 24), ...rest]) })));
      expect(
        largestGap(
          result.given,
          whole.map((scores) => sum(scores.subarray(23))),
        ),
      ).toBeLessThan(1e-3);
    });

    ifItTrains("an adapter on a TTT layer's down projection changes the output, and can be switched off", async () => {
      const { ttt } = await readModelConfig(folder);
      const engine = await loaded({ lora: { ...adapters, layers: ttt.layers, modules: ["down_proj"] } });
      await engine.forwardBackward(everyToken);
      await engine.optimStep(step(0.01));
      expect(largestGap((await engine.score([{ tokens }]))[0], expected.logprobs)).toBeGreaterThan(1e-2);
      expect(largestGap((await engine.score([{ tokens }], { adapters: false }))[0], expected.logprobs)).toBeLessThan(
        1e-4,
      );
    });

    test("a cap on updates that is never reached changes nothing, and a tiny one leaves the slow weights", async () => {
      async function scoresAt(cap) {
        const engine = await open();
        await engine.load(withConfig(folder, { ttt_update_cap: cap }));
        return (await engine.score([{ tokens }]))[0];
      }
      expect(largestGap(await scoresAt(1e9), expected.logprobs)).toBeLessThan(1e-4);
      expect(largestGap(await scoresAt(1e-9), expected.logprobsFastWeightsOff)).toBeLessThan(1e-4);
    });
  });

  describe("on a plain model", () => {
    const folder = tinyModel();
    const tokens = ids(Array.from({ length: 140 }, (_, index) => 3 + ((index * 37) % 1000)));
    const rows = [{ tokens: tokens.subarray(0, 40), nextTokenWeight: 1 }];
    const newTtt = { layers: [1, 3], chunk: 8, rate: 3, projection: true, target: "hidden_states", updateCap: null };

    async function begun(setup = {}) {
      const engine = await open();
      await engine.load(folder);
      if (kind !== "onnx") await engine.beginPhase({ seed: 1, lora: adapters, ttt: null, tensors: [], ...setup });
      return engine;
    }

    ifItTrains("answers of 1 and 100 tokens give the same gradient together and apart", async () => {
      const batch = weighted([
        { name: "short", tokens: tokens.subarray(0, 21), firstTarget: 20 },
        { name: "long", tokens: tokens.subarray(0, 120), firstTarget: 20 },
      ]);
      let engine = await begun();
      const losses = await engine.forwardBackward(batch);
      const together = await gradientsOf(engine);
      engine = await begun();
      for (const row of batch) await engine.forwardBackward([row]);
      const apart = await gradientsOf(engine);
      const name = "model.layers.0.self_attn.q_proj.lora_B";
      expect(relativeError(apart[name], together[name])).toBeLessThan(1e-5);
      const [scores] = await engine.score([{ tokens }]);
      expect(sum(losses)).toBeCloseTo(-(scores[19] + sum(scores.subarray(19, 119))) / 101, 4);
    });

    ifItTrains("several signed targets may share a position", async () => {
      const engine = await begun();
      const targets = { positions: ids([5, 5, 2]), tokens: ids([7, 9, 7]), weights: Float32Array.of(0.5, -2, 1) };
      const [scores] = await engine.score([{ tokens, targets }]);
      const [loss] = await engine.forwardBackward([{ tokens, targets }]);
      expect(loss).toBeCloseTo(-(0.5 * scores[0] - 2 * scores[1] + scores[2]), 4);
    });

    ifItTrains("new TTT modules leave the model as it was, and take a rate of their own", async () => {
      const tensors = ["model.layers.1.mlp.ttt_conv.weight", "model.layers.1.mlp.down_proj.weight"];
      const [plain] = await (await begun()).score([{ tokens }]);
      const engine = await begun({ lora: null, ttt: newTtt, tensors });
      expect(largestGap((await engine.score([{ tokens }]))[0], plain)).toBeLessThan(1e-5);
      const start = await stateOf(engine, "value");
      await engine.forwardBackward(rows);
      await engine.optimStep({ ...step(0), rates: { default: 1e-4, ttt: 1e-2 } });
      const end = await stateOf(engine, "value");
      expect(largestGap(end[tensors[0]], start[tensors[0]])).toBeCloseTo(1e-2, 4);
      expect(largestGap(end[tensors[1]], start[tensors[1]])).toBeCloseTo(1e-4, 6);
    });

    ifItTrains("a limit holds each TTT module's step to its share, and takes the modules out of the clip", async () => {
      const names = ["ttt_conv", "ttt_proj", "down_proj"].map((name) => `model.layers.1.mlp.${name}.weight`);
      const engine = await begun({ lora: null, ttt: newTtt, tensors: names });
      const limited = { ...step(0), rates: { default: 1e-4, ttt: 1e3 }, clip: 0.01, tttStepLimit: 0.2 };
      await engine.forwardBackward(rows);
      const clippedNorm = await engine.optimStep(limited);
      const moments = await stateOf(engine, "exp_avg");
      expect(10 * norm(moments[names[2]])).toBeCloseTo(0.01, 5);
      expect(10 * norm(moments[names[0]])).toBeGreaterThan(0.1);

      const start = await stateOf(engine, "value");
      await engine.forwardBackward(rows);
      expect((await engine.optimStep(limited)) / clippedNorm).toBeCloseTo(1, 1);
      const end = await stateOf(engine, "value");
      const first = await stateOf(engine, "exp_avg");
      const second = await stateOf(engine, "exp_avg_sq");
      for (const name of names.slice(0, 2)) {
        const roots = second[name].map((square) => Math.sqrt(square / (1 - 0.999 ** 2)));
        const rate = 0.1 / sum([...roots]);
        const expected = first[name].map((moment, index) => (rate * moment) / (1 - 0.9 ** 2) / (roots[index] + 1e-8));
        const moved = start[name].map((value, index) => value - end[name][index]);
        expect(relativeError(moved, expected)).toBeLessThan(1e-3);
      }
    });

    ifItTrains("a step returns the norm before clipping, and applies the clipped gradient", async () => {
      const engine = await begun();
      await engine.forwardBackward(rows);
      const before = await engine.optimStep({ ...step(0), clip: 0.01 });
      expect(before).toBeGreaterThan(1);
      expect(10 * norm(Object.values(await stateOf(engine, "exp_avg")).map(norm))).toBeCloseTo(0.01, 5);
    });

    ifItTrains("a gradient that isn't finite is not applied, and a discarded one leaves no trace", async () => {
      const engine = await begun();
      const start = await stateOf(engine, "value");
      await engine.forwardBackward([{ tokens, nextTokenWeight: 3e38 }]);
      expect(Number.isFinite(await engine.optimStep(step(0.1)))).toBe(false);
      expect(await stateOf(engine, "value")).toEqual(start);
      await engine.forwardBackward(rows);
      await engine.discardGradients();
      expect(await engine.optimStep(step(0.1))).toBe(0);
    });

    ifItTrains("training from a saved state gives the same bytes as training on", async () => {
      const [middle, direct, resumed] = ["a", "b", "c"].map((name) => join(scratch(), name));
      const stepAndSave = async (engine, file) => {
        await engine.forwardBackward(rows);
        await engine.optimStep(step(0.01));
        await engine.saveState(file);
      };
      let engine = await begun();
      await stepAndSave(engine, middle);
      await stepAndSave(engine, direct);
      engine = await begun({ seed: 2 });
      await engine.loadState(middle);
      await stepAndSave(engine, resumed);
      expect(readFileSync(resumed).equals(readFileSync(direct))).toBe(true);
      expect(readFileSync(middle).equals(readFileSync(direct))).toBe(false);
    });

    test("a call can be cancelled, and the engine goes on", async () => {
      const engine = await begun();
      const stop = new AbortController();
      const many = Array(5000).fill({ tokens, nextTokenWeight: 1 });
      const work = kind === "onnx" ? engine.score : engine.forwardBackward;
      const call = work(many, { signal: stop.signal, onProgress: () => stop.abort() });
      await expect(call).rejects.toThrow(StoppedError);
      expect(await work(rows)).toHaveLength(1);
    });

    test("samples depend on the prompt's seed alone, and end at a stop token", async () => {
      const engine = await begun();
      const decoding = { ...greedy, samples: 4, temperature: 1, maxNewTokens: 6 };
      const prompt = (seed) => ({ tokens: tokens.subarray(0, 10), seed });
      const [alone] = await engine.sample([prompt(5)], decoding);
      const [other, batched] = await engine.sample([prompt(6), prompt(5)], decoding);
      expect(batched.samples).toEqual(alone.samples);
      expect(new Set([...alone.samples, ...other.samples].map(String)).size).toBe(8);
      const [stopped] = await engine.sample([prompt(5)], { ...decoding, stopTokens: [alone.samples[1][2]] });
      expect(stopped.samples).toEqual(alone.samples.with(1, alone.samples[1].slice(0, 3)));
    });

    test("samples follow the tempered distribution within top-p", async () => {
      const engine = await begun();
      const prompt = tokens.subarray(0, 10);
      const [top] = await engine.scoreTop([{ tokens: prompt, positions: ids([9]) }], 1024);
      const tempered = Array.from(top.logprobs, (score) => Math.exp((score - top.logprobs[0]) / 0.2));
      const topP = (tempered[0] + tempered[1] + tempered[2] / 2) / sum(tempered);
      const decoding = { ...greedy, samples: 2000, maxNewTokens: 1, temperature: 0.2, topP };
      const [{ samples }] = await engine.sample([{ tokens: prompt, seed: 1 }], decoding);
      expect(new Set(samples.flat())).toEqual(new Set(top.tokens.subarray(0, 3)));
      const share = samples.filter(([token]) => token === top.tokens[0]).length / 2000;
      expect(Math.abs(share - tempered[0] / sum(tempered.slice(0, 3)))).toBeLessThan(0.04);
    });

    ifItTrains.each([
      ["untied Qwen3", {}],
      ["tied Qwen3 that stores its head", { tied: true, storesHead: true }],
      ...Object.entries(UNUSUAL_LAYOUTS),
      ["tied Llama", { type: "llama", tied: true }],
      ["sharded Qwen2", { type: "qwen2", sharded: true }],
    ])("an export of %s scores as the trained model did", async (_name, shape) => {
      const engine = await open();
      await engine.load(tinyModel(shape));
      const [before] = await engine.score([{ tokens }]);
      await engine.beginPhase({ seed: 1, lora: adapters, ttt: newTtt, tensors: "all" });
      await engine.forwardBackward(rows);
      await engine.optimStep(step(0.01));
      const [trained] = await engine.score([{ tokens }]);
      const out = join(scratch(), "out");
      mkdirSync(out);
      await engine.exportCheckpoint({ folder: out, dtype: "float32", link: false });
      await engine.load(out);
      expect(largestGap(trained, before)).toBeGreaterThan(0.1);
      expect(largestGap((await engine.score([{ tokens }]))[0], trained)).toBeLessThan(1e-4);
    });

    test("a checkpoint that lacks a tensor is refused, not filled in at random", async () => {
      const broken = tinyModel({ edit: (tensors) => delete tensors["model.layers.2.mlp.up_proj.weight"] });
      await expect((await open()).load(broken)).rejects.toThrow("model.layers.2.mlp.up_proj.weight");
    });
  });
}

// Here, and not in a file of their own, so that they share these kernels.
describe.each(Object.entries(TWO_PROCESSES))("two %s processes", { tags: ["long"] }, (_kind, settings) => {
  const folder = tinyModel({ tied: true, sharded: true });
  const ttt = { layers: [1, 3], chunk: 8, rate: 0.3, projection: true, target: "hidden_states", updateCap: null };
  const sparse = ttt.layers.flatMap((layer) =>
    ["down_proj", "ttt_conv", "ttt_proj"].map((name) => `model.layers.${layer}.mlp.${name}.weight`),
  );
  const rowOf = (length, firstTarget) => ({
    tokens: ids(Array.from({ length }, (_, at) => (at * length + 7) % 1000)),
    firstTarget,
  });
  // Odd numbers of rows, unequal numbers of passes, a rank with rows shorter than a chunk, and one with none.
  const batches = [[250, 100, 90, 80, 3], [40, 5, 6], [30]].map((lengths) =>
    weighted(lengths.map((length, row) => rowOf(length, 1 + (row % 2)))),
  );

  async function train(engine, some) {
    const figures = [];
    for (const rows of some)
      figures.push(...(await engine.forwardBackward(rows)), await engine.optimStep({ ...step(1e-3), clip: 0.5 }));
    return figures;
  }

  test.each([
    ["LoRA", { lora: { ...adapters, rank: 3, layers: [1, 2] }, ttt: null, tensors: [] }],
    ["sparse TTT", { lora: null, ttt, tensors: sparse }],
    ["all weights", { lora: null, ttt, tensors: "all" }],
  ])("train %s as one does, and each resumes from the other's state", async (_name, setup) => {
    const [one, two] = [await sharedEngine(), await sharedEngine(settings)];
    async function begin(engine) {
      await engine.load(folder);
      await engine.beginPhase({ seed: 1, ...setup });
    }
    for (const engine of [one, two]) await begin(engine);
    const start = await stateOf(one, "value");
    async function expectAlike(some) {
      const [expected, actual] = [await train(one, some), await train(two, some)];
      expect(Math.max(...actual.map((value, at) => Math.abs(value / expected[at] - 1)))).toBeLessThan(1e-4);
      const [ones, twos] = [await stateOf(one, "value"), await stateOf(two, "value")];
      const change = (state, name) => state[name].map((value, at) => value - start[name][at]);
      for (const name of Object.keys(start))
        expect(relativeError(change(twos, name), change(ones, name)), name).toBeLessThan(1e-3);
    }
    await expectAlike(batches);

    const states = [join(scratch(), "state"), join(scratch(), "state")];
    for (const [index, engine] of [one, two].entries()) await engine.saveState(states[index]);
    for (const [index, engine] of [two, one].entries()) await begin(engine).then(() => engine.loadState(states[index]));
    await expectAlike(batches.slice(0, 1));
  });

  test("finish a chain that one process began, with its losses and answers", async () => {
    const chain = tinyRecipe({ phases: [lora(2015), tttPhase(2016, { train: "all" })], evaluate: { samples: 2 } });
    const start = (out) => (options) => run(chain.file, { ...options, out });
    const alone = join(scratch(), "run");
    await finish(start(alone));
    await follow(start(chain.out), { wrap: beforeCall("forwardBackward", 2, (stop) => stop()) });
    expect((await finish(start(chain.out), { settings })).steps[0].step).toBe(2);
    const near = (rows, key) =>
      rows.map((row) => ({ [key]: expect.closeTo(row[key], 3), ...(row.outputs && { outputs: row.outputs }) }));
    for (const [file, key] of [
      ["steps.jsonl", "loss"],
      ["predictions.jsonl", "pUp"],
    ]) {
      expect(lines(chain.out, "phases/2016-ttt", file)).toMatchObject(near(lines(alone, "phases/2016-ttt", file), key));
    }
  });
});

test("two sharded processes in bfloat16 stay near one in float32, with frozen and trained tensors in one layer", {
  tags: ["long"],
}, async () => {
  const rounded = await openEngine(
    engineSettings.parse({ ...TWO_PROCESSES.sharded, precision: "bfloat16" }),
    quietJob(),
  );
  onTestFinished(() => rounded.close());
  const folder = join(vectors, "qwen3-ttt");
  const tokens = ids(json(vectors, "qwen3-ttt.expected.json").tokens);
  const figures = [];
  for (const engine of [await sharedEngine(), rounded]) {
    await engine.load(folder);
    await engine.beginPhase({ seed: 1, lora: adapters, ttt: (await readModelConfig(folder)).ttt, tensors: [] });
    const losses = await engine.forwardBackward(
      [tokens, tokens.subarray(9)].map((own) => ({ tokens: own, nextTokenWeight: 1 })),
    );
    figures.push([...losses, await engine.optimStep(step(0))]);
  }
  expect(Math.max(...figures[1].map((value, at) => Math.abs(value / figures[0][at] - 1)))).toBeLessThan(0.05);
});
