// How busy the machine that computes is.

import { cpus, freemem, totalmem } from "node:os";
import { sumBy } from "es-toolkit";
import { type DeviceUse, gpuUse } from "./gpus.js";

function cpuTimes(): { cores: number; idle: number; total: number } {
  const times = cpus().map((cpu) => cpu.times);
  const total = sumBy(times, ({ user, nice, sys, idle, irq }) => user + nice + sys + idle + irq);
  return { cores: times.length, idle: sumBy(times, ({ idle }) => idle), total };
}

/** Each call gives the GPUs that this process can see, if asked for, and then the whole machine's CPU since the last call. */
export function deviceSampler(): (withGpus: boolean, signal: AbortSignal) => Promise<DeviceUse[]> {
  let before = cpuTimes();
  return async (withGpus, signal) => {
    const now = cpuTimes();
    const busy = now.total > before.total ? 1 - (now.idle - before.idle) / (now.total - before.total) : null;
    before = now;
    const cpu = { name: `CPU, ${now.cores} threads`, busy, usedBytes: totalmem() - freemem(), totalBytes: totalmem() };
    return [...(withGpus ? await gpuUse(signal) : []), cpu];
  };
}
