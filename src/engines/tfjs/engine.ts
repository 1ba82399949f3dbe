// The whole engine contract on TensorFlow.js, in the controller's own process.

import { sum } from "es-toolkit";
import { GainchainError, messageOf } from "../../support/errors.js";
import { at } from "../../support/lists.js";
import {
  type CallOptions,
  type Engine,
  OutOfMemoryError,
  type PhaseSetup,
  type ScoredRow,
  type Switches,
} from "../contract.js";
import { deviceOf } from "../hardware/device.js";
import { checkSettings, infoOf, pauseFor, peakMemory, targetsIn, topOf } from "../in-process/common.js";
import { decode } from "../in-process/decode.js";
import { microBatchTokens } from "../memory/footprint.js";
import type { EngineSettings } from "../settings.js";
import { blend, relativeChange } from "./change.js";
import { exportCheckpoint } from "./export.js";
import { distributions, packTargets, scoreTargets } from "./head.js";
import { type Library, nativeLibrary, tf, useLibrary } from "./library.js";
import { Model } from "./model.js";
import { Optimiser } from "./optimiser.js";
import { readerFor } from "./reader.js";
import { microBatches, packDocuments, type Run, runStack, startsOf } from "./stack.js";

/** Of the machine's memory, or of `gpuMemory`, the share that tensors may take before layers are recomputed. */
const KEPT_SHARE = 0.2;

export const NO_GPU = "TensorFlow finds no GPU that it can use. It needs CUDA 11.2 and cuDNN 8.1.";

/** `library` is for tests, which use the portable back end. */
export function openTfjsEngine(settings: EngineSettings, library?: Library): Engine {
  checkSettings(settings);
  useLibrary(library ?? nativeLibrary(settings.device));
  const onGpu = Boolean(Reflect.get(tf.backend(), "isUsingGpuDevice"));
  if (settings.device === "cuda" && !onGpu) throw new GainchainError(`engine.device is cuda, but ${NO_GPU}`);
  const device = deviceOf(settings, settings.gpuMemory && onGpu ? settings.gpuMemory * 1e9 : undefined, "float32");
  let budget = microBatchTokens({ ...device, kind: "cpu" }, settings);
  let keepBelow = settings.recompute === "all" ? 0 : KEPT_SHARE * device.bytes;
  let loaded: Model | undefined;
  let begun: { setup: PhaseSetup; optimiser: Optimiser } | undefined;

  function runFor(options: (CallOptions & Switches) | undefined): Run {
    if (!loaded) throw new Error("The engine has loaded no model.");
    return { model: loaded, switches: options ?? {}, pause: pauseFor(options) };
  }
  function phase(): NonNullable<typeof begun> {
    if (!begun) throw new Error("The engine has begun no phase.");
    return begun;
  }
  async function close(): Promise<void> {
    begun?.optimiser.dispose();
    loaded?.dispose();
    loaded = undefined;
    begun = undefined;
  }
  async function batched<Row extends ScoredRow, Result>(
    rows: Row[],
    work: (batch: Row[]) => Promise<Result[]>,
    added = 0,
  ): Promise<Result[]> {
    const results: Result[] = [];
    for (const batch of microBatches(rows, ({ tokens }) => tokens.length + added, budget)) {
      const batchResults = await work(batch).catch((error) => {
        throw /OOM when allocating/.test(messageOf(error)) ? new OutOfMemoryError(messageOf(error)) : error;
      });
      results.push(...batchResults);
    }
    return results;
  }
  async function switched<Result>(
    options: (CallOptions & Switches) | undefined,
    work: (run: Run) => Promise<Result>,
  ): Promise<Result> {
    const run = runFor(options);
    if (options?.adapters !== "teacher") return work(run);
    const { teacher } = phase().optimiser;
    if (!teacher) throw new Error("The phase has no teacher.");
    return teacher.inPlace(() => work(run));
  }
  async function scored(rows: ScoredRow[], run: Run, weights?: number[]): Promise<Float32Array[]> {
    const whole = rows.map((row) => ({ tokens: row.tokens, targets: targetsIn(row) }));
    const targets = packTargets(whole);
    const scores = await runStack(packDocuments(rows.map(({ tokens }) => tokens)), targets.wanted, run, (states) =>
      scoreTargets(states, targets, run, weights),
    );
    const counts = whole.map((row) => row.targets.tokens.length);
    return startsOf(counts).map((start, row) => scores.slice(start, start + at(counts, row)));
  }

  return {
    info: infoOf(onGpu, { tfjs: tf.version_core }),
    async load(folder, options) {
      await close();
      loaded = await Model.load(folder, pauseFor(options));
    },
    async beginPhase(setup) {
      const trained = runFor(undefined).model.attach(setup);
      begun = { setup, optimiser: new Optimiser(trained, setup.teacherRate) };
      return { trainedValues: sum([...trained.values()].map(({ tensor }) => tensor.size)) };
    },
    async forwardBackward(rows, options) {
      const run = { ...runFor(options), switches: {}, keepBelow };
      const losses = await batched(rows, async (batch) => {
        const weights = batch.map((row) =>
          "targets" in row ? [...row.targets.weights] : Array<number>(row.tokens.length - 1).fill(row.nextTokenWeight),
        );
        return (await scored(batch, run, weights.flat())).map(
          (scores, row) => -sum(at(weights, row).map((weight, target) => weight * at(scores, target))),
        );
      });
      return Float64Array.from(losses);
    },
    discardGradients: async () => phase().optimiser.discardGradients(),
    optimStep: async (optim) => phase().optimiser.step(optim),
    relativeChange: () => relativeChange(runFor(undefined).model),
    blend: (share) => blend(runFor(undefined).model, share),
    score: (rows, options) => switched(options, (run) => batched(rows, (batch) => scored(batch, run))),
    scoreTop: (rows, count, options) =>
      switched(options, (run) =>
        batched(rows, async (batch) => {
          const starts = startsOf(batch.map(({ tokens }) => tokens.length));
          const wanted = Int32Array.from(
            batch.flatMap(({ positions }, row) => [...positions].map((position) => at(starts, row) + position)),
          );
          const all = await runStack(packDocuments(batch.map(({ tokens }) => tokens)), wanted, run, (states) =>
            distributions(states, run),
          );
          return batch.map(({ positions }) => topOf(all.splice(0, positions.length), count));
        }),
      ),
    sample: (prompts, decoding, options) =>
      switched(options, (run) =>
        batched(
          prompts,
          (batch) => decode(readerFor(run), batch, decoding),
          decoding.samples * decoding.maxNewTokens + decoding.given.flat().length,
        ),
      ),
    async reduceMemory() {
      if (keepBelow === 0 && budget === 1) return null;
      const change = keepBelow > 0 ? "every layer recomputed" : "one row at a time";
      [keepBelow, budget] = [0, keepBelow > 0 ? budget : 1];
      return change;
    },
    peakMemory,
    saveState: (file) => phase().optimiser.save(file),
    loadState: (file) => phase().optimiser.load(file),
    exportCheckpoint(request, options) {
      const { model, pause } = runFor(options);
      return exportCheckpoint(model, phase().setup, request, pause);
    },
    close,
  };
}
