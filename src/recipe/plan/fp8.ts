// What `engine.matmul: fp8` asks of the rest of a recipe, of its model and of the GPU.

import type { ModelConfig } from "../../engines/checkpoint/model-config.js";
import type { PhaseSetup } from "../../engines/contract.js";
import { expectedDevice } from "../../engines/hardware/device.js";
import { describeGpu, surveyGpus, visibleAmong } from "../../engines/hardware/gpus.js";
import { isSharded } from "../../engines/memory/footprint.js";
import type { Job } from "../../support/job.js";
import type { Draft } from "../read.js";
import type { Recipe } from "../schema.js";

/** The compute capability of Ada, the first GPUs with FP8 tensor cores. */
const LEAST_CAPABILITY = 8.9;

/** Why FP8 can't be used, and the way out. A CPU emulates FP8. */
async function obstacleTo(
  { engine, quantization }: Recipe,
  model: ModelConfig,
  setups: PhaseSetup[],
  job: Job,
): Promise<string | undefined> {
  if (engine.kind !== "torch") return `the ${engine.kind} engine has no FP8. Remove it, or set engine.kind: torch.`;
  if (quantization) return "a 4-bit base isn't multiplied in FP8 (quantization). Remove one of them.";
  if (!model.tunedLayer) return `a ${model.type} model runs in transformers' own layers, which have no FP8. Remove it.`;
  const { device } = await expectedDevice(engine, job);
  if (setups.some((setup) => isSharded(model, setup, device, engine)))
    return "this run's weights are sharded (FSDP), and shards aren't multiplied in FP8. Remove it, or set engine.sharding: off.";
  // With gpuMemory the plan is for a GPU that this machine may not have.
  if (device.kind === "cpu" || engine.gpuMemory) return undefined;
  const used = visibleAmong((await surveyGpus(job)).gpus).slice(0, engine.processes);
  const older = used.find(({ capability = LEAST_CAPABILITY }) => capability < LEAST_CAPABILITY);
  return (
    older &&
    `${describeGpu(older)} has no FP8, which needs compute capability ${LEAST_CAPABILITY}, as in an L40 or an H100. Remove it.`
  );
}

export async function checkFp8(
  { recipe, problems }: Draft,
  model: ModelConfig,
  setups: PhaseSetup[],
  job: Job,
): Promise<void> {
  const obstacle = recipe.engine.matmul === "fp8" && (await obstacleTo(recipe, model, setups, job));
  if (obstacle) problems.add(["engine", "matmul"], `is fp8, but ${obstacle}`);
}
