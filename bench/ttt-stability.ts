// npx tsx bench/ttt-stability.ts CORPUS.jsonl TRIAL…: what a few TTT steps do to log-probabilities, with and without
// the limit on the modules' step. CORPUS is a prepared corpus, and so has only training filings. A trial is YAML:
// "{ model: FOLDER or a random model's width, tokens: 512, steps: 2, limits: [null, 0.05], ...settings of the phase }".
import { readFile } from "node:fs/promises";
import { mean, range } from "es-toolkit";
import { parse } from "yaml";
import { z } from "zod";
import { TextTokenizer } from "../src/core/chat/tokenizer.js";
import { readModelConfig } from "../src/engines/checkpoint/model-config.js";
import type { Engine } from "../src/engines/contract.js";
import { engineSettings } from "../src/engines/settings.js";
import { ensurePython } from "../src/engines/torch/python.js";
import { weighted } from "../src/learn/losses/likelihood.js";
import { ttt, tttSettings } from "../src/learn/methods/ttt.js";
import { adamStep } from "../src/learn/schedule.js";
import { withScratchFolder } from "../src/support/files/scratch.js";
import { at } from "../src/support/lists.js";
import { contextOf } from "./measurements/steps.js";
import { randomModel } from "./random-model.js";
import { job, withEngine } from "./setting.js";

const trialSchema = z.looseObject({
  model: z.union([z.string(), z.int()]),
  tokens: z.int().default(512),
  steps: z.int().default(2),
  scoredRows: z.int().default(1),
  limits: z.array(z.number().nullable().optional()).default([null, undefined]),
});

/** Two layers with Qwen3-8B's proportions, and a small vocabulary. */
async function randomModelOf(width: number, scratch: string): Promise<string> {
  const changes = {
    num_hidden_layers: 2,
    hidden_size: width,
    intermediate_size: 3 * width,
    num_attention_heads: width / 128,
    num_key_value_heads: Math.ceil(width / 512),
    vocab_size: 1024,
  };
  const request = { shape: "qwen3-8b" as const, tokens: 16, device: "cpu", precision: "float32", changes };
  return (await randomModel(await ensurePython(job), scratch, request)).folder;
}

/** From the middle of each text, since filings open alike. */
async function rowsOf(texts: string[], folder: string, count: number, length: number): Promise<Int32Array[]> {
  const tokenizer = await TextTokenizer.open(folder);
  const middles = texts.map((text) => text.slice(text.length / 2)).filter((text) => text.length > 8 * length);
  return Promise.all(
    range(count).map(async (row) => Int32Array.from((await tokenizer.encodeOnce(at(middles, row))).slice(0, length))),
  );
}

async function runTrial(engine: Engine, written: string, texts: string[], scratch: string): Promise<void> {
  const { model, tokens, steps, scoredRows, limits, ...given } = trialSchema.parse(parse(written));
  const folder = typeof model === "string" ? model : await randomModelOf(model, scratch);
  const rows = await rowsOf(texts, folder, scoredRows + steps, tokens);
  const scored = rows.splice(0, scoredRows).map((row) => ({ tokens: row }));
  const score = async (fastWeights: boolean): Promise<number[]> =>
    (await engine.score(scored, { fastWeights })).flatMap((row) => [...row]);
  const context = contextOf({ model: await readModelConfig(folder) });
  let before: number[] | undefined;
  for (const moduleStepLimit of limits) {
    const settings = tttSettings.parse({ method: "ttt", chunk: tokens / 4, steps, ...given, moduleStepLimit });
    const schedule = ttt.schedule(settings, steps);
    await engine.load(folder);
    before ??= await score(false);
    await engine.beginPhase({ seed: 1, ...ttt.setup(settings, context) }, at(rows, 0));
    const gradNorms: number[] = [];
    for (const [index, row] of rows.entries()) {
      await engine.forwardBackward(weighted([{ name: "row", tokens: row, firstTarget: 1 }]));
      gradNorms.push((await adamStep(engine, index + 1, schedule)).gradNorm);
    }
    const fastOn = await score(true);
    const fastOff = await score(false);
    const distance = (from: number[], to: number[]): number =>
      mean(from.map((logprob, index) => Math.abs(logprob - at(to, index))));
    const figures = {
      clippedNorm: Math.max(...gradNorms),
      movedByFastWeights: distance(fastOff, fastOn),
      movedByProjections: distance(before, fastOff),
      lossSaved: mean(fastOn) - mean(before),
      savedByFastWeights: mean(fastOn) - mean(fastOff),
    };
    const shown = Object.entries(figures).map(([name, value]) => `${name} ${value.toPrecision(3)}`);
    console.log(`${written}, limit ${settings.moduleStepLimit}: ${shown.join(", ")}`);
  }
}

const [corpus = "", ...trials] = process.argv.slice(2);
const lines = (await readFile(corpus, "utf8")).trim().split("\n");
const texts: string[] = lines.map((line) => JSON.parse(line).content_split);
await withScratchFolder((scratch) =>
  withEngine(engineSettings.parse({ device: "cpu", precision: "float32" }), async (engine) => {
    for (const trial of trials) await runTrial(engine, trial, texts, scratch);
  }),
);
