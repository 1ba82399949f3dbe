// The one place that asks an engine to sample. A server's replies are streamed, by streaming.ts beside it.

import { group } from "d3-array";
import { sumBy } from "es-toolkit";
import type { CallOptions, Prompt, Sampled, Sampler, SamplingParams, Switches } from "../../engines/contract.js";
import { withOomRetry } from "../../engines/memory/oom-retry.js";
import { stopwatch } from "../../engines/stopwatch.js";
import { InputError } from "../../support/errors.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { count } from "../../support/words.js";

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
  onCost?: (cost: GenerationCost) => void;
}

/** By default: one greedy sample that ends at the tokenizer's stop tokens. */
export type GenerationParams = Partial<SamplingParams> & Pick<SamplingParams, "maxNewTokens">;

export type GenerationOptions = Switches & Pick<CallOptions, "onProgress">;

function tokensOf(prompts: Prompt[]): number {
  return sumBy(prompts, ({ tokens }) => tokens.length);
}

/** A sample is cut at the model's last position, and a given continuation that would pass it has no probability. */
async function sampleWithinContext(
  { engine, job }: GenerationContext,
  prompts: Prompt[],
  params: SamplingParams,
  options: GenerationOptions,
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

/** Samples from each prompt, which draws from its own seed alone. It retries when memory runs out. */
export async function generate(
  context: GenerationContext,
  prompts: Prompt[],
  { samples = 1, maxNewTokens, temperature = 0, topP = 1, stopTokens, given = [] }: GenerationParams,
  options: GenerationOptions = {},
): Promise<Sampled[]> {
  const { engine, tokenizer, job } = context;
  throwIfStopped(job);
  stopTokens ??= tokenizer?.stopTokens ?? [];
  const params = { samples, maxNewTokens, temperature, topP, stopTokens, given };
  const elapsed = stopwatch(engine);
  const outputs = await withOomRetry(engine, job, () => sampleWithinContext(context, prompts, params, options));
  const completionTokens = sumBy(
    outputs.flatMap((output) => output.samples),
    ({ length }) => length,
  );
  context.onCost?.({ promptTokens: tokensOf(prompts), completionTokens, deviceSeconds: elapsed() });
  return outputs;
}
