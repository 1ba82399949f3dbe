// The one place that asks an engine to sample. A server's replies are streamed, by streaming.ts beside it.

import { group } from "d3-array";
import { chunk, sum, sumBy } from "es-toolkit";
import type { CallOptions, Prompt, Sampled, Sampler, SamplingParams, Switches } from "../../engines/contract.js";
import { withOomRetry } from "../../engines/memory/oom-retry.js";
import { stopwatch } from "../../engines/stopwatch.js";
import { InputError } from "../../support/errors.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { count } from "../../support/words.js";

/** Prompts that are stored together. A stop loses the block in hand. */
const STORED_BLOCK = 32;

interface GenerationCost {
  promptTokens: number;
  completionTokens: number;
  deviceSeconds: number;
}

/** A loaded model, and the job that generates with it. */
export interface GenerationContext {
  engine: Sampler;
  /** Gives the default stop tokens. */
  tokenizer?: { stopTokens: number[] };
  /** Its signal stops generation. */
  job: Job;
  /** Stored results report what they first cost, so that a resumed run counts the same as an unbroken one. */
  onCost?: (cost: GenerationCost) => void;
}

/** By default: one greedy sample that ends at the tokenizer's stop tokens. */
export type GenerationParams = Partial<SamplingParams> & Pick<SamplingParams, "maxNewTokens">;

interface StoredBlock {
  /** JSON has null for a log-probability of −∞. */
  outputs: { samples: number[][]; given: (number | null)[] }[];
  cost: GenerationCost;
}

/** Keeps results under a hash of all that decides them. */
export interface GenerationStore {
  /** Identifies the weights in the engine, as a checkpoint's digest does. */
  weights: string;
  /** As `storedResult` in store/run/results.ts. */
  entry(decidedBy: object): Promise<{ stored: StoredBlock | undefined; store(block: StoredBlock): Promise<void> }>;
}

export interface GenerationOptions extends Switches, Pick<CallOptions, "onProgress"> {
  store?: GenerationStore;
}

type Generated = { outputs: Sampled[]; cost: GenerationCost };

function tokensOf(prompts: Prompt[]): number {
  return sumBy(prompts, ({ tokens }) => tokens.length);
}

/** A sample is cut at the model's last position, and a given continuation that would pass it has no probability. */
async function sampleWithinContext(
  { engine, job }: GenerationContext,
  prompts: Prompt[],
  params: SamplingParams,
  options: Omit<GenerationOptions, "store">,
): Promise<Sampled[]> {
  const context = await engine.positionLimit?.();
  if (context === undefined) return engine.sample(prompts, params, { ...options, signal: job.signal });

  const wanted = Math.max(params.maxNewTokens, ...params.given.map(({ length }) => length));
  // The last token is written but never read, so it needs no position.
  const byRoom = group(prompts.keys(), (row) => Math.min(wanted, context + 1 - at(prompts, row).tokens.length));
  const outputs: Sampled[] = [];
  let done = 0;
  for (const [room, rows] of byRoom) {
    if (room < 1) {
      const sizes = `${count(context + 1 - room)} tokens, but the model's context is ${count(context)}`;
      throw new InputError(`A prompt has ${sizes}. Lower data.maxTokens.`);
    }
    const batch = rows.map((row) => at(prompts, row));
    const given = params.given.filter(({ length }) => length <= room);
    const sampled = await engine.sample(
      batch,
      { ...params, maxNewTokens: Math.min(params.maxNewTokens, room), given },
      { ...options, signal: job.signal, onProgress: (tokens) => options.onProgress?.(done + tokens) },
    );
    done += tokensOf(batch);
    for (const [place, output] of sampled.entries()) {
      const scores = Float64Array.from(params.given, (tokens) => output.given[given.indexOf(tokens)] ?? -Infinity);
      outputs[at(rows, place)] = { ...output, given: scores };
    }
  }
  return outputs;
}

async function compute(...request: Parameters<typeof sampleWithinContext>): Promise<Generated> {
  const [{ engine, job }, prompts] = request;
  const elapsed = stopwatch(engine);
  const outputs = await withOomRetry(engine, job, () => sampleWithinContext(...request));
  const completionTokens = sum(outputs.flatMap(({ samples }) => samples.map(({ length }) => length)));
  return { outputs, cost: { promptTokens: tokensOf(prompts), completionTokens, deviceSeconds: elapsed() } };
}

/** All of a prompt that bears on its samples, as JSON. */
function contentOf({ tokens, seed, schema, earlier = [], fresh = false }: Prompt): unknown[] {
  return [[...tokens], seed, schema?.json, schema?.stringTokens, earlier.map((document) => [...document]), fresh];
}

async function readOrCompute(store: GenerationStore, ...request: Parameters<typeof compute>): Promise<Generated> {
  const [, prompts, params, { fastWeights = true, adapters = true, prefix = true }] = request;
  const switches = { fastWeights, adapters, prefix };
  const entry = await store.entry({ generatedBy: store.weights, prompts: prompts.map(contentOf), params, switches });
  if (entry.stored) {
    const outputs = entry.stored.outputs.map(({ samples, given }) => ({
      samples,
      given: Float64Array.from(given, (logprob) => logprob ?? -Infinity),
    }));
    return { outputs, cost: entry.stored.cost };
  }
  const { outputs, cost } = await compute(...request);
  await entry.store({ outputs: outputs.map(({ samples, given }) => ({ samples, given: [...given] })), cost });
  return { outputs, cost };
}

/**
 * Samples from each prompt, which draws from its own seed alone. It retries when memory runs out. With a `store`, it
 * works in blocks, and asks the engine only for those that aren't stored yet.
 */
export async function generate(
  context: GenerationContext,
  prompts: Prompt[],
  { samples = 1, maxNewTokens, temperature = 0, topP = 1, stopTokens, given = [] }: GenerationParams,
  { store, onProgress, ...switches }: GenerationOptions = {},
): Promise<Sampled[]> {
  stopTokens ??= context.tokenizer?.stopTokens ?? [];
  const params = { samples, maxNewTokens, temperature, topP, stopTokens, given };
  const results: Sampled[][] = [];
  let done = 0;
  for (const block of store ? chunk(prompts, STORED_BLOCK) : [prompts]) {
    throwIfStopped(context.job);
    const options = { ...switches, onProgress: onProgress && ((tokens: number) => onProgress(done + tokens)) };
    const { outputs, cost } = await (store
      ? readOrCompute(store, context, block, params, options)
      : compute(context, block, params, options));
    context.onCost?.(cost);
    done += cost.promptTokens;
    results.push(outputs);
  }
  return results.flat();
}
