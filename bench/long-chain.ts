// npx tsx bench/long-chain.ts [--phases 200] [--task stages|filings]
// The controller's time for each phase of a long chain of tiny ones, at the defaults: all that isn't spent in the engine.

import { readdir, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { chunk, mean, median, range } from "es-toolkit";
import type { Engine } from "../src/engines/contract.js";
import { openEngine } from "../src/engines/open.js";
import { ensurePython } from "../src/engines/torch/python.js";
import { type RecipeInput, run } from "../src/index.js";
import { withScratchFolder } from "../src/support/files/scratch.js";
import { jsonLinesText } from "../src/support/json.js";
import { bytes, count, table } from "../src/support/words.js";
import { randomModel } from "./random-model.js";

const TINY = {
  num_hidden_layers: 2,
  hidden_size: 64,
  intermediate_size: 128,
  num_attention_heads: 8,
  head_dim: 8,
  vocab_size: 2048,
};

const { values: options } = parseArgs({
  options: { phases: { type: "string", default: "200" }, task: { type: "string", default: "stages" } },
});
const phases = Number(options.phases);

let engineMs = 0;

function clocked(engine: Engine): Engine {
  const timed = ([name, call]: [string, unknown]) => {
    if (typeof call !== "function") return [name, call];
    async function timedCall(...args: unknown[]): Promise<unknown> {
      const before = performance.now();
      const result = await Reflect.apply(call as () => unknown, engine, args);
      engineMs += performance.now() - before;
      return result;
    }
    return [name, timedCall];
  };
  return Object.fromEntries(Object.entries(engine).map(timed));
}

async function writeRows(path: string, rows: object[]): Promise<string> {
  await writeFile(path, jsonLinesText(rows));
  return path;
}

async function onStages(folder: string): Promise<Partial<RecipeInput>> {
  const names = range(phases).map((stage) => `stage-${stage}`);
  const rows = (name: string) =>
    writeRows(
      join(folder, `${name}.jsonl`),
      range(4).map((row) => ({ prompt: `Case ${row} of ${name}?`, completion: row % 2 ? "yes" : "no" })),
    );
  const stages = [];
  for (const name of names) stages.push({ name, train: await rows(`${name}-train`), eval: await rows(`${name}-eval`) });
  return { stages, phases: [{ stages: names, method: "lora" }] };
}

async function onFilings(folder: string): Promise<Partial<RecipeInput>> {
  const months = range(phases + 1).map((month) => new Date(Date.UTC(2000, month)).toISOString().slice(0, 7));
  const filings = months.flatMap((month) =>
    range(16).map((cik) => ({ cik: String(cik + 1), filingDate: `${month}-15`, text: `Report ${cik} for ${month}.` })),
  );
  return {
    data: {
      filings: await writeRows(join(folder, "filings.jsonl"), filings),
      period: "month",
      target: "text",
      heldOut: 0.5,
    },
    phases: [{ periods: months.slice(0, -1), method: "lora" }],
  };
}

await withScratchFolder(async (scratch) => {
  const out = join(scratch, "run");
  const python = await ensurePython({ emit() {}, signal: new AbortController().signal }, "cpu");
  const shape = { shape: "qwen3-8b", changes: TINY, tokens: 512, device: "cpu", precision: "float32" } as const;
  const model = (await randomModel(python, scratch, shape)).folder;
  const recipe = { model, ...(await (options.task === "stages" ? onStages : onFilings)(scratch)) };
  const clockAtEnds: number[] = [];
  for await (const event of run(recipe, { out, openEngine: async (...args) => clocked(await openEngine(...args)) })) {
    if (event.type === "phase") clockAtEnds.push(performance.now() - engineMs);
  }
  // The first phase includes the stateless model's answers, and the last answers every period.
  const controllerMs = range(1, phases - 1).map((phase) => Number(clockAtEnds[phase]) - Number(clockAtEnds[phase - 1]));
  const stretch = Math.ceil(phases / 5);
  const rows = chunk(controllerMs, stretch).map((times, place) => [
    `${2 + place * stretch} to ${1 + place * stretch + times.length}`,
    median(times).toFixed(0),
    mean(times).toFixed(0),
  ]);
  console.log(table([["phases", "median ms", "mean ms"], ...rows]));
  const answerFiles = (await readdir(join(out, "answers"))).length;
  console.log(
    `\n${count(answerFiles)} answer files, and a gain.json of ${bytes((await stat(join(out, "gain.json"))).size)}.`,
  );
});
