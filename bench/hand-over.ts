// npx tsx bench/hand-over.ts [--model NAME] [--precision bfloat16] [--tokens 512] [--rows 16]
// A chain of lora, ttt and ridge on the CPU: what each hand-over keeps, and the share of the time that is spent outside
// training and evaluation. By default the model is random, with 1.1B parameters.

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseArgs } from "node:util";
import type { Engine } from "../src/engines/contract.js";
import { openEngine } from "../src/engines/open.js";
import { ensurePython } from "../src/engines/torch/python.js";
import { run } from "../src/index.js";
import { withScratchFolder } from "../src/support/files/scratch.js";
import { percent, table } from "../src/support/words.js";
import { inventedData } from "./filings.js";
import { randomModel } from "./random-model.js";

const ABOUT_1B = {
  num_hidden_layers: 22,
  hidden_size: 2048,
  intermediate_size: 5632,
  num_attention_heads: 16,
  vocab_size: 32_000,
};
const WORK = ["forwardBackward", "optimStep", "ridgeStep", "sample"];

const { values: options } = parseArgs({
  options: {
    model: { type: "string" },
    precision: { type: "string", default: "auto" },
    tokens: { type: "string", default: "512" },
    rows: { type: "string", default: "16" },
  },
});

const seconds: Record<string, number> = {};
let startedAt = 0;

/** Counts each kind of call from the first evaluation on. */
function clocked(engine: Engine): Engine {
  const timed = ([name, call]: [string, unknown]) => {
    if (typeof call !== "function") return [name, call];
    async function timedCall(...args: unknown[]): Promise<unknown> {
      const before = performance.now();
      if (WORK.includes(name)) startedAt ||= before;
      const result = await Reflect.apply(call as () => unknown, engine, args);
      // Only evaluation sets the switch. Other scores measure the hand-over.
      const kind = name === "score" && "fastWeights" in Object(args[1]) ? "sample" : name;
      if (startedAt) seconds[kind] = (seconds[kind] ?? 0) + (performance.now() - before) / 1000;
      return result;
    }
    return [name, timedCall];
  };
  return Object.fromEntries(Object.entries(engine).map(timed));
}

await withScratchFolder(async (scratch) => {
  const tokens = Number(options.tokens);
  const rows = Number(options.rows);
  const out = join(scratch, "run");
  const python = await ensurePython({ emit() {}, signal: new AbortController().signal }, "cpu");
  const shape = { shape: "qwen3-8b", changes: ABOUT_1B, tokens, device: "cpu", precision: "bfloat16" } as const;
  const recipe = {
    model: options.model ?? (await randomModel(python, scratch, shape)).folder,
    engine: { device: "cpu" as const, precision: options.precision as "auto" },
    data: { ...(await inventedData(scratch, [2016, 2017, 2018, 2019], 3 * rows, tokens)), train: rows, eval: rows / 2 },
    prompt: { system: "", user: "{text}" },
    phases: [
      { period: 2016, method: "lora" as const },
      { period: 2017, method: "ttt" as const, steps: 2, chunk: tokens / 4 },
      { period: 2018, method: "ridge" as const },
    ],
    evaluate: { maxNewTokens: 4, walkForward: "heldOut" as const },
  };
  const kept = [["phase", "update", "drift", "updateKept", "whole: updateKept", "whole: distance"]];
  for await (const event of run(recipe, { out, openEngine: async (...args) => clocked(await openEngine(...args)) })) {
    if ("message" in event) console.error(`${(performance.now() / 1000).toFixed(1)} ${event.message}`);
    if (event.type !== "done" || !("gain" in event.result)) continue;
    for (const { name, conversion } of event.result.gain.phases) {
      const whole = JSON.parse(await readFile(join(out, "phases", name, "model.json"), "utf8"));
      const { meanUpdate, meanDrift, updateKept } = conversion ?? {};
      const figures = [meanUpdate, meanDrift, updateKept, whole.updateKept, whole.distance];
      kept.push([name, ...figures.map((figure) => Number(figure).toPrecision(3))]);
    }
  }
  const total = (performance.now() - startedAt) / 1000;
  const outside = 1 - WORK.reduce((sum, name) => sum + (seconds[name] ?? 0), 0) / total;
  const calls = Object.entries(seconds).map(([name, spent]) => [name, spent.toFixed(1)]);
  console.log(`${table(kept)}\n\n${table([["call", "seconds"], ...calls])}\n`);
  console.log(`Of ${total.toFixed(0)} s after start-up, ${percent(outside)} were outside training and evaluation.`);
});
