import { join, resolve } from "node:path";
import type { Job } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { ADAPTER_WEIGHTS_FILE, completeCheckpoint } from "../checkpoint-files.js";
import type { CallOptions, Engine, EngineInfo, PhaseSetup, Switches } from "../contract.js";
import { readModelConfig } from "../model-config.js";
import type { EngineSettings } from "../settings.js";
import { Kernel } from "./kernel.js";
import { ensurePython } from "./python.js";

function switches(options: (CallOptions & Switches) | undefined): object {
  return { fast_weights: options?.fastWeights ?? true, adapters: options?.adapters ?? true };
}

export async function openTorchEngine(settings: EngineSettings, job: Job, logFile?: string): Promise<Engine> {
  const kernel = await Kernel.start({ python: await ensurePython(job), timeout: settings.timeout, logFile });
  const { device, precision, recompute } = settings;
  const configuration = { device, precision, recompute, micro_batch_tokens: settings.microBatchTokens ?? null };
  const info = await kernel.request<EngineInfo>("configure", configuration, job, "kill").catch(async (error) => {
    await kernel.close();
    throw error;
  });
  let parent = "";
  let phase: PhaseSetup | undefined;

  return {
    info,
    async load(folder, options) {
      [parent, phase] = [resolve(folder), undefined];
      await kernel.request("load", { folder: parent, ttt: (await readModelConfig(parent)).ttt }, options, "kill");
    },
    beginPhase(setup) {
      phase = setup;
      return kernel.request("begin_phase", { setup });
    },
    forwardBackward: (rows, options) => kernel.request("forward_backward", { rows }, options),
    discardGradients: () => kernel.request("discard_gradients"),
    optimStep: async ({ rates, weightDecay, clip }) =>
      at(await kernel.request<Float64Array>("optim_step", { rates, weight_decay: weightDecay, clip }), 0),
    score: (rows, options) => kernel.request("score", { rows, ...switches(options) }, options),
    scoreTop: (rows, count, options) => kernel.request("score_top", { rows, count, ...switches(options) }, options),
    sample: (prompts, decoding, options) =>
      kernel.request("sample", { prompts, decoding, ...switches(options) }, options),
    reduceMemory: () => kernel.request("reduce_memory"),
    saveState: (file) => kernel.request("save_state", { path: resolve(file) }),
    loadState: (file) => kernel.request("load_state", { path: resolve(file) }),
    async exportCheckpoint(request, options) {
      if (!phase) throw new Error("exportCheckpoint was called before beginPhase.");
      const { unchangedShards, updateKept } = await kernel.request<{
        unchangedShards: string[];
        updateKept: number | null;
      }>("export_weights", { folder: resolve(request.folder), dtype: request.dtype }, options, "kill");
      if (request.adapter && phase.lora) {
        await kernel.request("export_adapter", { path: resolve(join(request.adapter.folder, ADAPTER_WEIGHTS_FILE)) });
      }
      await completeCheckpoint(parent, phase, request, unchangedShards);
      return { updateKept };
    },
    close: () => kernel.close(),
  };
}
