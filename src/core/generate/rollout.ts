// Generation in text: episodes become prompts, and samples become replies and the labels' probabilities.

import { sum, sumBy } from "es-toolkit";
import type { FastWeightStart, Prompt } from "../../engines/contract.js";
import type { Job } from "../../support/job.js";
import { at } from "../../support/lists.js";
import type { PromptContext } from "../rows.js";
import { replySchema } from "../schemas/reply-schema.js";
import type { Answer, Episode } from "../task.js";
import { type GenerationContext, type GenerationOptions, type GenerationParams, generate } from "./generate.js";

/** A state, loaded. */
export type Policy = GenerationContext & PromptContext;

export interface Sampling extends Omit<GenerationParams, "stopTokens" | "given"> {
  /** Each label's spellings, where the labels' probabilities are wanted. */
  labels?: string[][];
}

export interface Rollout extends Pick<Answer, "shares" | "pLabel"> {
  prompt: Int32Array;
  /** `tokens` include the stop token, if one was reached. */
  samples: { tokens: number[]; output: string }[];
}

/** For each spelling, the others that go on from it, as "10" does from "1", less those that go on from one of them. */
function extensionsOf(spelt: number[][]): number[][] {
  const extend = (long: number[], short: number[]): boolean =>
    long.length > short.length && short.every((token, place) => token === long[place]);
  return spelt.map((spelling) => {
    const longer = [...spelt.entries()].filter(([, other]) => extend(other, spelling));
    return longer.filter(([, other]) => !longer.some(([, between]) => extend(other, between))).map(([place]) => place);
  });
}

/** `logprobs` are of the labels' spellings, in order. An answer counts for the longest spelling that begins it. */
function labelProbabilities(
  logprobs: Float64Array,
  labels: string[][],
  extensions: number[][],
): Pick<Answer, "shares" | "pLabel"> {
  if (labels.length === 0) return {};
  const largest = Math.max(...logprobs);
  const begins = [...logprobs].map((logProbability) => Math.exp(logProbability - largest));
  const scaled = begins.map((mass, place) =>
    Math.max(0, mass - sumBy(at(extensions, place), (other) => at(begins, other))),
  );
  const total = sum(scaled);
  return {
    shares: labels.map(({ length }) => sum(scaled.splice(0, length)) / total),
    pLabel: total * Math.exp(largest),
  };
}

const warnedOf = new WeakSet<object>();

/** A run goes on past a reply that breaks its schema, since a greedy model would give the same one on every resume. */
function checkedReply(output: string, schema: object, job: Job): string {
  const compiled = replySchema(schema);
  const { json, fault } = compiled.check(output);
  if (fault && !warnedOf.has(compiled)) {
    warnedOf.add(compiled);
    const message = `A reply doesn't fit its schema: ${fault}. Decoding can't enforce every rule, so such replies are judged as they are.`;
    job.emit({ type: "warning", message });
  }
  return json;
}

/** Samples replies to all the episodes together. Each draws from its own seed alone. */
export async function rollout(
  policy: Policy,
  episodes: {
    episode: Pick<Episode, "prompt" | "schema">;
    seed: number;
    lead?: (FastWeightStart & Pick<Prompt, "continues">) | undefined;
  }[],
  { labels = [], ...params }: Sampling,
  options?: GenerationOptions,
): Promise<Rollout[]> {
  const { tokenizer } = policy;
  const prompts = await Promise.all(
    episodes.map(async ({ episode, seed, lead }) => ({
      tokens: await episode.prompt(policy),
      seed,
      ...lead,
      ...(episode.schema && { schema: tokenizer.schemaOf(episode.schema) }),
    })),
  );
  const given = await Promise.all(labels.flat().map((spelling) => tokenizer.encodeAnswer(spelling)));
  const sampled = await generate(policy, prompts, { ...params, given }, options);
  const extensions = extensionsOf(given);
  async function decoded(tokens: number[], schema: object | undefined): Promise<Rollout["samples"][number]> {
    const output = await tokenizer.decodeReply(tokens);
    const isCut = !tokenizer.stopTokens.includes(tokens.at(-1) ?? -1) && tokens.length >= params.maxNewTokens;
    return { tokens, output: schema && !isCut ? checkedReply(output, schema, policy.job) : output };
  }
  return Promise.all(
    sampled.map(async (result, row) => ({
      prompt: at(prompts, row).tokens,
      samples: await Promise.all(result.samples.map((tokens) => decoded(tokens, at(episodes, row).episode.schema))),
      ...labelProbabilities(result.given, labels, extensions),
    })),
  );
}
