import { resolve } from "node:path";
import type { Job } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { bytes } from "../../support/words.js";
import { isExactState } from "../checkpoint/exact-state.js";
import { isAdapter } from "../checkpoint/files.js";
import { type ModelConfig, readModelConfig } from "../checkpoint/model-config.js";
import {
  type CallOptions,
  type Engine,
  type EngineInfo,
  type OpenedCheckpoint,
  type PhaseSetup,
  type Prompt,
  type Schema,
  type Switches,
  tokensRead,
} from "../contract.js";
import { checkFallback, type NoGpu } from "../hardware/cpu-fallback.js";
import { deviceOf, plannedGpuBytes } from "../hardware/device.js";
import { chooseFit, isSharded, microBatchTokens } from "../memory/footprint.js";
import { noteRuntime } from "../memory/process-memory.js";
import type { EngineSettings } from "../settings.js";
import { exportCheckpoint, writeWhole } from "./export.js";
import { Kernel } from "./kernel.js";
import { ensureExtra, ensurePython, locatePython, whyNoBuild } from "./python.js";

interface Configured extends EngineInfo {
  /** Of the GPU that has the least free, over all ranks. */
  freeBytes: number | null;
  /** Of the kernel's process, before any model is loaded. */
  runtimeBytes: number;
  /** Why the kernel took the CPU, unless it was asked to. */
  noGpu: NoGpu | null;
}

async function start(settings: EngineSettings, job: Job, logFile?: string): Promise<[Kernel, Configured]> {
  // Before gigabytes are installed to no purpose.
  const noBuild = settings.device === "cpu" ? undefined : await whyNoBuild(job);
  if (noBuild) await checkFallback(settings, job, { reason: noBuild });
  const kernel = await Kernel.start({ python: await ensurePython(job, settings.device), settings, job, logFile });
  try {
    const device = noBuild ? "cpu" : settings.device;
    const { precision, compile: compilation, matmul } = settings;
    const configuration = { device, precision, compilation, matmul };
    const configured = await kernel.request<Configured>("configure", configuration, job, "kill");
    if (configured.noGpu) await checkFallback(settings, job, configured.noGpu);
    return [kernel, configured];
  } catch (error) {
    await kernel.close();
    throw error;
  }
}

export async function openTorchEngine(settings: EngineSettings, job: Job, logFile?: string): Promise<Engine> {
  const python = await locatePython(job, settings.device);
  const [kernel, { freeBytes, runtimeBytes, noGpu: _, ...info }] = await start(settings, job, logFile);
  if (info.device === "cpu" && info.processes === 1) await noteRuntime(runtimeBytes);
  const device = deviceOf(settings, info.gpus[0] && plannedGpuBytes(info.gpus[0].bytes, freeBytes), info.precision);
  let loaded: (OpenedCheckpoint & { model: ModelConfig; setup?: PhaseSetup; warned?: boolean }) | undefined;

  function phase(): { folder: string; model: ModelConfig; setup: PhaseSetup } {
    if (!loaded?.setup) throw new Error("The engine has begun no phase.");
    return { ...loaded, setup: loaded.setup };
  }

  const budget = microBatchTokens(device, settings);
  const inferenceArgs = (options: (CallOptions & Switches) | undefined): object => ({
    budget,
    fast_weights: options?.fastWeights ?? true,
    adapters: options?.adapters ?? true,
    prefix: options?.prefix ?? true,
  });

  let sentVocabulary: Schema["vocabulary"] | undefined;
  /** Readies the kernel for a schema. */
  async function sendVocabulary({ vocabulary }: Schema): Promise<void> {
    if (vocabulary === sentVocabulary) return;
    await ensureExtra("llguidance", python, job);
    const { definition, endToken } = vocabulary;
    await kernel.request("read_vocabulary", { definition: await definition(), end_token: endToken });
    sentVocabulary = vocabulary;
  }

  /** The prompts as the kernel takes them. */
  async function sendable(prompts: Prompt[]): Promise<object[]> {
    for (const { schema } of prompts) if (schema) await sendVocabulary(schema);
    return prompts.map(({ schema, ...prompt }) => ({
      ...prompt,
      schema: schema && { json: schema.json, stringTokens: schema.stringTokens ?? null },
    }));
  }

  return {
    info,
    async load(folder, options) {
      const { base, changes, quantization } = options ?? {};
      if ((isAdapter(folder) || isExactState(folder)) && !base)
        throw new Error(`${folder} can't be loaded without its base.`);
      if (quantization) await ensureExtra("bitsandbytes", python, { ...job, signal: options?.signal ?? job.signal });
      const model = { ...(await readModelConfig(folder)), quantization };
      const files = {
        folder: resolve(folder),
        base: base && resolve(base),
        changes: changes && resolve(changes),
        quantization,
      };
      loaded = { ...files, model };
      const sharded = isSharded(model, undefined, device, settings);
      await kernel.request("load", { ...files, ttt: model.ttt, sharded }, options, "kill");
    },
    beginPhase(setup, opening = new Int32Array(), merges = false) {
      if (loaded) loaded.setup = setup;
      const sharded = isSharded(phase().model, setup, device, settings);
      return kernel.request("begin_phase", { setup, opening, merges, sharded });
    },
    forwardBackward(rows, options) {
      const { model, setup } = phase();
      const longestRow = rows.reduce((longest, row) => Math.max(longest, tokensRead(row)), 0);
      const { fits, peakBytes, ...fit } = chooseFit(model, setup, longestRow, device, settings);
      if (!fits && loaded && !loaded.warned) {
        loaded.warned = true;
        const message = `This phase needs about ${bytes(peakBytes)} of ${bytes(device.bytes)}, and may run out. "gainchain plan" says what would fit.`;
        job.emit({ type: "warning", message });
      }
      return kernel.request("forward_backward", { rows, budget: fit.microBatchTokens, kept: fit.kept }, options);
    },
    discardGradients: () => kernel.request("discard_gradients"),
    async optimStep({ rates, weightDecay, clip, tttStepLimit }) {
      const settings = { rates, weight_decay: weightDecay, clip, ttt_step_limit: tttStepLimit ?? null };
      return at(await kernel.request<Float64Array>("optim_step", settings), 0);
    },
    ridgeStep: async (write) => at(await kernel.request<Float64Array>("ridge_step", { write }), 0),
    async carryFastWeights(rows, folding, options) {
      await kernel.request("read_fast_weights", { rows, budget }, options);
      await kernel.request("keep_fast_weights", folding);
    },
    relativeChange: async () => at(await kernel.request<Float64Array>("relative_change"), 0),
    blend: (share) => kernel.request("blend", { share }),
    score: (rows, options) => kernel.request("score", { rows, ...inferenceArgs(options) }, options),
    scoreTop: (rows, count, options) =>
      kernel.request("score_top", { rows, count, ...inferenceArgs(options) }, options),
    sample: async (prompts, decoding, options) =>
      kernel.request("sample", { prompts: await sendable(prompts), decoding, ...inferenceArgs(options) }, options),
    async positionLimit() {
      const model = loaded?.model;
      return model && model.pass !== "tuned" ? model.context - model.prefix : undefined;
    },
    async checkSchema(schema) {
      await sendVocabulary(schema);
      await kernel.request("check_schema", { schema: schema.json });
    },
    serving: {
      decode: async (admit, drop) => kernel.request("decode", { admit: await sendable(admit), drop, budget }),
      scorePrompts: (rows, count) => kernel.request("score_top", { rows, count, ...inferenceArgs(undefined) }),
      useSlot: (name) => kernel.request("use_slot", { name }),
      dropSlot: (name) => kernel.request("drop_slot", { name }),
    },
    reduceMemory: () => kernel.request("reduce_memory"),
    peakMemory: () => kernel.request("peak_memory"),
    saveState: (file) => kernel.request("save_state", { path: resolve(file) }),
    loadState: (file) => kernel.request("load_state", { path: resolve(file) }),
    async exportCheckpoint(request, options) {
      if (!loaded) throw new Error("The engine has loaded no model.");
      return exportCheckpoint(kernel, loaded, loaded.setup ?? { lora: null, ttt: loaded.model.ttt }, request, options);
    },
    writeWhole: (request, options) => writeWhole(kernel, request, options),
    close: () => kernel.close(),
  };
}
