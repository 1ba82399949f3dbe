// Times what an engine does to train and evaluate, apart from loading, saving and waiting for the controller.

import type { Engine } from "./contract.js";

const COMPUTING = [
  "forwardBackward",
  "optimStep",
  "ridgeStep",
  "carryFastWeights",
  "score",
  "scoreTop",
  "sample",
] as const satisfies (keyof Engine)[];

/** `onBusy` gets the seconds of each such call. */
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
