// Makes a whole Hugging Face checkpoint from an exact state's files.
import { resolve } from "node:path";
import type { Job } from "../../support/job.js";
import { completeCheckpoint, copyFiles } from "../checkpoint/files.js";
import { readModelConfig } from "../checkpoint/model-config.js";
import { KEPT_STATE_FILES } from "../checkpoint/state-files.js";
import type { CallOptions, WholeRequest, WholeWritten } from "../contract.js";
import { engineSettings } from "../settings.js";
import { Kernel } from "./kernel.js";
import { ensurePython, locatePython } from "./python.js";

export async function writeWhole(
  kernel: Kernel,
  { state, base, folder }: WholeRequest,
  options?: CallOptions,
): Promise<WholeWritten> {
  const [{ ttt, dtype }, { dtype: baseDtype }] = await Promise.all([readModelConfig(state), readModelConfig(base)]);
  const paths = { state: resolve(state), base: resolve(base), folder: resolve(folder) };
  const { unchangedShards, ...result } = await kernel.request<WholeWritten & { unchangedShards: string[] }>(
    "write_whole",
    { ...paths, ttt, dtype, base_dtype: baseDtype },
    options,
    "kill",
  );
  // The base's shards are never linked: damage to the run's copy would reach the user's files.
  await completeCheckpoint(state, { lora: null, ttt }, { folder, dtype, link: false }, unchangedShards, base);
  await copyFiles(state, folder, KEPT_STATE_FILES);
  return result;
}

/** In a separate process and at a low priority, so that it holds neither the device nor the training kernel's GIL. */
export async function writeWholeAside(request: WholeRequest, job: Job, logFile?: string): Promise<WholeWritten> {
  const present = await locatePython(job);
  const python = present.ready ? present.path : await ensurePython(job, "cpu");
  const kernel = await Kernel.start({ python, settings: engineSettings.parse({}), job, logFile, isBackground: true });
  try {
    await kernel.request("configure", { device: "cpu", precision: "auto", compilation: "off" }, job, "kill");
    return await writeWhole(kernel, request, job);
  } finally {
    await kernel.close();
  }
}
