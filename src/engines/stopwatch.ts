import type { Engine } from "./contract.js";

/** The function returned gives the device time since this call: seconds times the engine's processes. */
export function stopwatch({ info }: Pick<Engine, "info">): () => number {
  const startedAt = performance.now();
  return () => (info.processes * (performance.now() - startedAt)) / 1000;
}
