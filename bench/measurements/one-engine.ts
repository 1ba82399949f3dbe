// Times one engine on the work that standard input describes, and prints the figures.

import { json } from "node:stream/consumers";
import { range } from "es-toolkit";
import { type PhaseSetup, trainable } from "../../src/engines/contract.js";
import { withModel } from "../../src/engines/open.js";
import type { EngineSettings } from "../../src/engines/settings.js";
import { weighted } from "../../src/learn/losses/likelihood.js";
import { job } from "../setting.js";
import { best, timedStep } from "./steps.js";

export interface EngineWork {
  kind: EngineSettings["kind"];
  folder: string;
  row: number[];
  rounds: number;
  /** For a training step. Without it, every token is scored. */
  setup?: PhaseSetup;
}

const { kind, folder, row, rounds, setup } = (await json(process.stdin)) as EngineWork;
const tokens = Int32Array.from(row);
await withModel(folder, { engine: { kind } }, job, async (engine) => {
  async function timedScore(): Promise<{ seconds: number; gradNorm?: number }> {
    const startedAt = performance.now();
    await engine.score([{ tokens }]);
    return { seconds: (performance.now() - startedAt) / 1000 };
  }
  if (setup) await trainable(engine).beginPhase(setup);
  const timed = [];
  for (const _ of range(rounds + 1)) {
    timed.push(
      await (setup
        ? timedStep(trainable(engine), weighted([{ name: "row", tokens, firstTarget: tokens.length - 2 }]))
        : timedScore()),
    );
  }
  const seconds = best(timed.map((step) => step.seconds));
  console.log(JSON.stringify({ seconds, gradNorm: timed[0]?.gradNorm, peakBytes: await engine.peakMemory() }));
});
