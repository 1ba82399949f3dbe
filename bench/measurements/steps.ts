// One row's training step and evaluation, by us and by the peer.
import { join } from "node:path";
import { range } from "es-toolkit";
import type { Engine, PhaseSetup, TrainingRow } from "../../src/engines/contract.js";
import { countValues } from "../../src/engines/memory/footprint.js";
import { weighted } from "../../src/learn/losses/likelihood.js";
import type { MethodContext } from "../../src/learn/method.js";
import { lora, loraSettings } from "../../src/learn/methods/lora.js";
import { ttt, tttSettings } from "../../src/learn/methods/ttt.js";
import { at } from "../../src/support/lists.js";
import { type Measurement, retypedSetting, type Setting, withEngine, withLoadedModel } from "../setting.js";

const PROMPT_TOKENS = 2048;

/** The fastest after the first, which warms up. */
export const best = (seconds: number[]): number => Math.min(...seconds.slice(1));

export function contextOf({ model }: Pick<Setting, "model">): MethodContext {
  return {
    model,
    inherited: null,
    problem: (key, message) => {
      throw new Error(`${key} ${message}`);
    },
  };
}

/** A forward pass's, and a backward pass's that needs no gradient of a frozen weight. */
export function operations({ model }: Setting, tokens: number, setup?: PhaseSetup, logits = 0): number {
  const {
    largestLayer: layer,
    adapters,
    trainedWeights,
  } = countValues(model, setup ?? { lora: null, ttt: null, tensors: [] });
  const products = tokens * model.layers * layer + logits * model.vocabulary * model.hidden;
  const attention = model.layers * tokens ** 2 * model.queryWidth;
  return 2 * (setup ? 2 * products + 3 * attention + tokens * (3 * adapters + trainedWeights) : products + attention);
}

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await work();
  return (performance.now() - startedAt) / 1000;
}

export async function timedStep(
  engine: Engine,
  rows: TrainingRow[],
  rate = 5e-5,
): Promise<{ seconds: number; gradNorm: number }> {
  const startedAt = performance.now();
  await engine.forwardBackward(rows);
  const gradNorm = await engine.optimStep({ rates: { default: rate }, weightDecay: 0, clip: 1 });
  return { seconds: (performance.now() - startedAt) / 1000, gradNorm };
}

/** A peer's settings by name, as TRL spells them. */
type PeerVariants = Record<string, { env?: Record<string, string>; [setting: string]: unknown }>;

/** The peer as it comes, and the settings that might make it faster. One that runs out of memory is left out. */
function peerVariants({ info, peerName }: Setting): PeerVariants {
  const plain = { gradient_checkpointing: false };
  if (info.device !== "cuda") {
    // What the kernel does for itself, a user could ask of glibc.
    const env = { MALLOC_TRIM_THRESHOLD_: String(2 ** 40), MALLOC_MMAP_THRESHOLD_: String(2 ** 25) };
    return { "no recomputation, malloc tuned": { ...plain, env }, defaults: {} };
  }
  if (peerName === "PEFT")
    return { recomputation: {}, "recomputation, compiled": { torch_compile: true }, "no recomputation": plain };
  const half = { model_init_kwargs: { dtype: "bfloat16" } };
  return {
    defaults: {},
    "bf16 weights": half,
    "bf16 weights, compiled": { ...half, torch_compile: true },
    "bf16 weights, Liger": { ...half, use_liger_kernel: true },
    "bf16 weights, Liger, no recomputation": { ...half, ...plain, use_liger_kernel: true },
  };
}

export function loraSetup(setting: Setting): PhaseSetup {
  return { seed: 1, ...lora.setup(loraSettings.parse({ method: "lora" }), contextOf(setting)) };
}

export function tttSetup(setting: Setting, chunk = Math.ceil(setting.row.length / 4)): PhaseSetup {
  return { seed: 1, ...ttt.setup(tttSettings.parse({ method: "ttt", chunk }), contextOf(setting)) };
}

/**
 * On the CPU, gainchain takes a step before each of the peer's. The first variant gets every round, and the others one,
 * which shows whether they are slower. A GPU has no room for both sides, so there one follows the other.
 */
export async function* loraStep(setting: Setting, work = "LoRA step"): AsyncGenerator<Measurement> {
  const variants = peerVariants(setting);
  const { row, rounds, info } = setting;
  const setup = loraSetup(setting);
  const state = join(setting.scratch, "adapters.safetensors");
  const rows = weighted([{ name: "row", tokens: row, firstTarget: row.length - 2 }]);
  const same = { work, tokens: row.length, operations: operations(setting, row.length, setup, 2) };

  async function* peerSteps(ourStep?: () => Promise<number>): AsyncGenerator<Measurement> {
    for (const [place, [name, { env, ...settings }]] of Object.entries(variants).entries()) {
      const steps = 1 + (ourStep && place > 0 ? 1 : rounds);
      const ours = [] as number[];
      // The peer's first step only warms it up.
      const inTurn = ourStep && (async () => void ours.push(ours.length > 0 ? await ourStep() : Number.NaN));
      const peer = await setting.peer({ work: "lora", row: [...row], steps, state, settings }, env, inTurn);
      if (!peer) continue;
      const { seconds, peakBytes, gradNorm } = peer;
      const ratios = ourStep && { ratios: seconds.map((peerSeconds, turn) => peerSeconds / at(ours, turn)).slice(1) };
      yield { ...same, who: `${setting.peerName}, ${name}`, seconds: best(seconds), peakBytes, gradNorm, ...ratios };
    }
  }

  const inTurns: Measurement[] = [];
  yield await withEngine(setting.engine, async (engine) => {
    await engine.load(setting.folder).then(() => engine.beginPhase(setup));
    await engine.saveState(state);
    const steps = [await timedStep(engine, rows)];
    async function step(): Promise<number> {
      steps.push(await timedStep(engine, rows));
      return at(steps, steps.length - 1).seconds;
    }
    if (info.device === "cpu") for await (const peer of peerSteps(step)) inTurns.push(peer);
    while (steps.length <= rounds) await step();
    const seconds = best(steps.map((step) => step.seconds));
    const { gradNorm } = at(steps, 0);
    return { ...same, who: "gainchain", seconds, gradNorm, peakBytes: await engine.peakMemory() };
  });
  yield* info.device === "cpu" ? inTurns : peerSteps();
}

export async function* generalStep(setting: Setting): AsyncGenerator<Measurement> {
  yield* loraStep(await retypedSetting(setting, "granite"), "General path");
}

/**
 * The peer has no TTT, so the comparison is with our own step on the same down projections. On a CPU the two take
 * turns, so that a change in the machine's speed meets both alike. A GPU is steady, and there each is loaded once.
 */
export function tttStep(setting: Setting): AsyncGenerator<Measurement> {
  const { row, rounds, info } = setting;
  const fast = tttSetup(setting);
  const slow = { ...fast, ttt: null, tensors: [...fast.tensors].filter((name) => !name.includes(".ttt_")) };
  const sides = [fast, slow].map((setup) => ({ setup, steps: [] as { seconds: number; gradNorm: number }[] }));
  const rows = weighted([{ name: "row", tokens: row, firstTarget: 1 }]);
  const stepsInTurn = info.device === "cuda" ? rounds + 1 : 1;
  const turns = range((rounds + 1) / stepsInTurn).flatMap(() => sides);
  return withLoadedModel(setting, async function* (engine) {
    for (const [turn, { setup, steps }] of turns.entries()) {
      if (turn > 0) await engine.load(setting.folder);
      await engine.beginPhase(setup);
      for (const _ of range(stepsInTurn)) steps.push(await timedStep(engine, rows, 0));
    }
    const peakBytes = await engine.peakMemory();
    for (const { setup, steps } of sides) {
      yield {
        id: "ttt",
        work: "TTT step",
        ...(setup === fast ? { who: "gainchain", peakBytes } : { who: "gainchain, no fast weights", isBaseline: true }),
        seconds: best(steps.map(({ seconds }) => seconds)),
        tokens: row.length,
        gradNorm: at(steps, 0).gradNorm,
        operations: operations(setting, row.length, setup, row.length - 1),
      };
    }
  });
}

export async function* evaluation(setting: Setting): AsyncGenerator<Measurement> {
  const tokens = setting.row.slice(0, PROMPT_TOKENS);
  const same = { work: "Evaluation", tokens: tokens.length, operations: operations(setting, tokens.length) };
  const decoding = { samples: 8, maxNewTokens: 4, temperature: 0.6, topP: 0.95, stopTokens: [], given: [[5], [6, 7]] };
  yield await withEngine(setting.engine, async (engine) => {
    await engine.load(setting.folder);
    const seconds = [];
    for (const seed of range(setting.rounds + 1)) {
      const startedAt = performance.now();
      // Another first token in each round, or the kernel would have the prompt cached.
      await engine.sample([{ tokens: Int32Array.of(3 + seed, ...tokens.subarray(1)), seed }], decoding);
      seconds.push((performance.now() - startedAt) / 1000);
    }
    return { ...same, who: "gainchain", seconds: best(seconds), peakBytes: await engine.peakMemory() };
  });
  const peer = await setting.peer({ work: "evaluation", row: [...tokens], steps: setting.rounds + 1 });
  if (peer) yield { ...same, who: "transformers' generate", seconds: best(peer.seconds), peakBytes: peer.peakBytes };
}
