// Three LoRA phases with their evaluation, from the start of the program to its end.
import { join } from "node:path";
import { sum } from "es-toolkit";
import { fileName, summaryOf } from "../../src/core/manifest.js";
import type { Engine } from "../../src/engines/contract.js";
import { openEngine } from "../../src/engines/open.js";
import { type Plan, run } from "../../src/index.js";
import { inventedData } from "../filings.js";
import type { Measurement, Setting } from "../setting.js";

const YEARS = ["2015", "2016", "2017", "2018"];
/** A hundredth of the shipped recipes' 500 and 200 filings a year. */
const ROWS = { train: 5, eval: 2 };

/** Times the calls of training, and the whole stretch from each phase's first step to its last. */
function clocked(engine: Engine, clock: { inside: number; stretches: [number, number][]; peakBytes: number }): Engine {
  const timed =
    <Args extends unknown[], Result>(call: (...args: Args) => Promise<Result>) =>
    async (...args: Args): Promise<Result> => {
      const startedAt = performance.now();
      const result = await call(...args);
      const stretch = clock.stretches.at(-1) ?? [0, 0];
      clock.inside += performance.now() - startedAt;
      stretch[0] = stretch[0] || startedAt;
      stretch[1] = performance.now();
      return result;
    };
  return {
    ...engine,
    beginPhase(setup) {
      clock.stretches.push([0, 0]);
      return engine.beginPhase(setup);
    },
    forwardBackward: timed(engine.forwardBackward),
    optimStep: timed(engine.optimStep),
    async close() {
      clock.peakBytes = await engine.peakMemory();
      await engine.close();
    },
  };
}

export async function* chain(setting: Setting): AsyncGenerator<Measurement> {
  const out = join(setting.scratch, "run");
  const data = await inventedData(setting.scratch, YEARS.map(Number), 40, Math.ceil(setting.row.length / 4));
  const recipe = {
    model: setting.folder,
    engine: setting.engine,
    data: { ...data, ...ROWS },
    phases: [{ periods: YEARS.slice(0, 3), method: "lora" as const }],
    evaluate: { samples: 8, maxNewTokens: 4, walkForward: "heldOut" as const },
  };
  const clock = { inside: 0, stretches: [] as [number, number][], peakBytes: 0 };
  const startedAt = performance.now();
  let plan: Plan | undefined;
  for await (const event of run(recipe, {
    out,
    openEngine: async (...args) => clocked(await openEngine(...args), clock),
  })) {
    if (event.type === "plan") plan = event.plan;
  }
  const seconds = (performance.now() - startedAt) / 1000;
  const trainFiles = YEARS.slice(0, 3).map((year) => fileName(year, "train"));
  const evalFiles = YEARS.map((year) => fileName(year, "eval"));
  const tokensIn = (files: string[]): number =>
    sum(files.map((file) => (plan ? summaryOf(plan.data, file).tokens : 0)));
  const same = { work: "Chain", tokens: tokensIn(trainFiles) + 4 * tokensIn(evalFiles) };
  const outsideEngine = 1 - clock.inside / sum(clock.stretches.map(([start, end]) => end - start));
  yield { ...same, who: "gainchain", seconds, peakBytes: clock.peakBytes, outsideEngine };

  if (setting.peerName !== "TRL") return;
  const inRun = (files: string[]): string[] => files.map((file) => join(out, "jsonl", file));
  const settings = { model_init_kwargs: { dtype: setting.info.precision } };
  const peer = await setting.peer({
    work: "chain",
    trainFiles: inRun(trainFiles),
    evalFiles: inRun(evalFiles),
    settings,
  });
  if (peer)
    yield { ...same, who: "a script of TRL and generate", seconds: peer.wallSeconds, peakBytes: peer.peakBytes };
}
