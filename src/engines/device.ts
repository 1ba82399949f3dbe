import { totalmem } from "node:os";
import { execa } from "execa";
import type { Device } from "./footprint.js";
import type { EngineSettings } from "./settings.js";

/** `gpuBytes` is undefined on the CPU. */
export function deviceOf(settings: EngineSettings, gpuBytes: number | undefined, precision: string): Device {
  // A scheduler's or a container's limit, where there is one.
  const machine = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  return {
    kind: gpuBytes ? "gpu" : "cpu",
    bytes: gpuBytes ? Math.min(gpuBytes, (settings.gpuMemory ?? Infinity) * 1e9) : machine / settings.processes,
    width: precision === "float32" ? 4 : 2,
    processes: settings.processes * settings.nodes,
  };
}

async function firstGpuBytes(): Promise<number | undefined> {
  if (process.env.CUDA_VISIBLE_DEVICES === "") return undefined;
  const query = ["--query-gpu=memory.total", "--format=csv,noheader,nounits"];
  const { stdout = "" } = await execa("nvidia-smi", query, { reject: false, timeout: 20_000 });
  return Number.parseInt(stdout, 10) * 2 ** 20 || undefined;
}

/** The device that a run would get, found without starting a kernel: the one that the recipe describes, or this machine's. */
export async function expectedDevice(settings: EngineSettings): Promise<Device> {
  const { device, gpuMemory, precision } = settings;
  const gpuBytes = device === "cpu" ? undefined : gpuMemory ? gpuMemory * 1e9 : await firstGpuBytes();
  return deviceOf(settings, gpuBytes, precision !== "auto" ? precision : gpuBytes ? "bfloat16" : "float32");
}
