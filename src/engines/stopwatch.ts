// Measures device time.

import type { Engine } from "./contract.js";

/** The function returned gives the device time since this call: seconds times the engine's processes. */
export function stopwatch({ info }: Pick<Engine, "info">): () => number {
  const startedAt = performance.now();
  return () => (info.processes * (performance.now() - startedAt)) / 1000;
}

const COMPUTING = [
  "forwardBackward",
  "optimStep",
  "ridgeStep",
  "carryFastWeights",
  "score",
  "scoreTop",
  "sample",
] as const satisfies (keyof Engine)[];

/** `onBusy` gets the seconds of each call that computes, as against loading and saving. */
export function timingWork(engine: Engine, onBusy: (seconds: number) => void): Engine {
  const timed = COMPUTING.flatMap((name) => {
    if (!engine[name]) return [];
    const call = engine[name] as (...args: unknown[]) => Promise<unknown>;
    function timedCall(...args: unknown[]): Promise<unknown> {
      const startedAt = performance.now();
      return call.apply(engine, args).finally(() => onBusy((performance.now() - startedAt) / 1000));
    }
    return [[name, timedCall]];
  });
  return { ...engine, ...Object.fromEntries(timed) };
}
