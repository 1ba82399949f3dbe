// A LoRA step while something else keeps half of the cores busy, beside the same step with them idle.
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import { mean, range } from "es-toolkit";
import { weighted } from "../../src/learn/losses/likelihood.js";
import { type Measurement, type Setting, withEngine } from "../setting.js";
import { loraSetup, operations, timedStep } from "./steps.js";

/** Short, since threads that spin make a step many times as long. */
const MOST_TOKENS = 512;

/** Threads of this process, so that none can outlive it. */
async function whileBusy<Result>(cores: number, work: () => Promise<Result>): Promise<Result> {
  const workers = range(cores).map(() => new Worker("for (;;);", { eval: true, execArgv: [] }));
  await Promise.all(workers.map((worker) => once(worker, "online")));
  return work().finally(() => Promise.all(workers.map((worker) => worker.terminate())));
}

export async function* sharedMachine(setting: Setting): AsyncGenerator<Measurement> {
  if (setting.info.device === "cuda") return;
  const tokens = setting.row.slice(0, MOST_TOKENS);
  const setup = loraSetup(setting);
  const rows = weighted([{ name: "row", tokens, firstTarget: tokens.length - 2 }]);
  const busyCores = Math.ceil(availableParallelism() / 2);
  const rounds = await withEngine(setting.engine, async (engine) => {
    await engine.load(setting.folder);
    await engine.beginPhase(setup);
    const step = async (): Promise<number> => (await timedStep(engine, rows)).seconds;
    await step();
    // In turns, so that a change in the machine's speed meets both alike.
    const timed = [];
    for (const _ of range(setting.rounds)) timed.push({ idle: await step(), busy: await whileBusy(busyCores, step) });
    return timed;
  });
  // Means, since the best step would be one that the scheduler happened to spare.
  const idle = mean(rounds.map((round) => round.idle));
  const busy = mean(rounds.map((round) => round.busy));
  const same = {
    work: "Shared machine",
    tokens: tokens.length,
    operations: operations(setting, tokens.length, setup, 2),
  };
  yield { ...same, who: "all cores idle", seconds: idle };
  yield { ...same, who: `${busyCores} of ${availableParallelism()} cores busy`, seconds: busy, speedKept: idle / busy };
}
