// A chain of lora, ttt and ridge with its evaluation and report: its wall time, its log, and how busy the GPU was.
import { join } from "node:path";
import { Writable } from "node:stream";
import { Display } from "../../src/cli/display.js";
import { type RecipeInput, run } from "../../src/index.js";
import { inventedData } from "../filings.js";
import { gpuUseDuring } from "../gpu-use.js";
import { type Measurement, type Setting, scaled } from "../setting.js";
import { secondsOf } from "./steps.js";

const ROW_TOKENS = 4096;
/** A filing of this many words is as long as a real one, which fills five or six rows of the TTT corpus. */
const FILING_WORDS = 14_500;
/** Enough that the split by hash leaves each year 16 to train on and 8 to hold out. */
const FILINGS_A_YEAR = 48;

async function recipeOf(setting: Setting): Promise<RecipeInput> {
  const maxTokens = scaled(setting, ROW_TOKENS);
  const years = [2016, 2017, 2018, 2019];
  const { filings } = await inventedData(setting.scratch, years, FILINGS_A_YEAR, scaled(setting, FILING_WORDS));
  return {
    model: setting.folder,
    engine: setting.engine,
    data: { filings, maxTokens, ...(setting.info.device === "cuda" ? { train: 16, eval: 8 } : { train: 4, eval: 2 }) },
    // The default prompt alone would fill a short row.
    ...(maxTokens < ROW_TOKENS && { prompt: { system: "", user: "{text}" } }),
    phases: [
      { period: 2016, method: "lora" },
      { period: 2017, method: "ttt", steps: 2, chunk: Math.ceil(maxTokens / 4) },
      { period: 2018, method: "ridge" },
    ],
    evaluate: { samples: 8 },
    checkpoints: { keep: 1 },
  };
}

export async function* threePhases(setting: Setting): AsyncGenerator<Measurement> {
  const recipe = await recipeOf(setting);
  const log: string[] = [];
  const startedAt = performance.now();
  const stamped = new Writable({
    write(text, _, done) {
      const line = `${((performance.now() - startedAt) / 1000).toFixed(1)} ${text}`;
      log.push(line.trimEnd());
      process.stderr.write(line);
      done();
    },
  });
  const display = new Display(stamped as NodeJS.WriteStream);
  let seconds = 0;
  async function timedRun(): Promise<void> {
    seconds = await secondsOf(async () => {
      const options = { out: join(setting.scratch, "three-phases"), openEngine: setting.openEngine };
      for await (const event of run(recipe, options)) if (event.type !== "done") display.show(event);
    });
    display.line("Finished");
  }
  const use = await (setting.info.device === "cuda" ? gpuUseDuring(timedRun) : timedRun());
  yield { id: "chain", work: "Chain of lora, ttt and ridge", who: "gainchain", tokens: 0, seconds, log, ...use };
}
