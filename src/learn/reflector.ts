// The model that reflects: the chain's own, or one behind an OpenAI-compatible endpoint.

import { sum } from "es-toolkit";
import { z } from "zod";
import { rollout } from "../core/rollout.js";
import { GainchainError, messageOf } from "../support/errors.js";
import { type Job, throwIfStopped } from "../support/job.js";
import { at } from "../support/lists.js";
import { seedFrom } from "../support/random.js";
import { counted } from "../support/words.js";
import type { StepContext } from "./method.js";

/** For the template's own tokens. */
const MARGIN = 64;

const endpointSettings = z.strictObject({
  url: z
    .url({ protocol: /^https?$/, error: "must be an address such as http://localhost:8000/v1" })
    .refine(
      (url) => !/^[^/]*\/\/[^/]*@|\?/.test(url),
      "must have no password or query, since a run stores it. Put the key in the environment",
    )
    .describe("Such as http://localhost:8000/v1."),
  model: z.string().min(1).describe("Its name there."),
  keyVariable: z
    .string()
    .regex(/^[A-Z_][A-Z\d_]*$/, "must be the name of an environment variable, in capitals, and not the key itself")
    .default("OPENAI_API_KEY")
    .describe("The environment variable that holds the key, if it needs one."),
  retries: z
    .int()
    .min(0)
    .default(5)
    .describe("Of a call that fails in a way that may pass. Then the run stops, and can be resumed."),
});

export const reflectorSettings = z
  .strictObject({
    endpoint: endpointSettings.optional(),
    temperature: z.number().min(0).default(0.3).describe("Of its replies."),
    maxTokens: z
      .int()
      .positive()
      .default(4096)
      .describe("In one reply. The chain's own model gets a quarter of its context at most."),
    rowTokens: z.int().min(8).default(2048).describe("A longer row loses its middle before it is shown."),
  })
  .prefault({});

export type ReflectorSettings = z.output<typeof reflectorSettings>;

export class EndpointError extends GainchainError {
  override name = "EndpointError";
}

/** It has the weights of the moment and no memory. */
export async function reflectHere(
  prompts: string[],
  { temperature, maxTokens }: ReflectorSettings,
  { engine, tokenizer, seed, context }: Pick<StepContext, "engine" | "tokenizer" | "seed"> & { context: number },
): Promise<string[]> {
  const maxNewTokens = Math.min(maxTokens, Math.floor(context / 4));
  const episodes = prompts.map((prompt, place) => ({
    seed: seedFrom(seed, place),
    episode: {
      async prompt(): Promise<Int32Array> {
        const content = await tokenizer.shorten(prompt, context - maxNewTokens - MARGIN);
        return Int32Array.from(await tokenizer.encodePrompt([{ role: "user", content }]));
      },
    },
  }));
  const sampling = { samples: 1, maxNewTokens, temperature, topP: 1 };
  const rollouts = await rollout({ engine, tokenizer, memory: {} }, episodes, sampling);
  return rollouts.map(({ samples }) => at(samples, 0).output);
}

export async function reflectThere(
  prompts: string[],
  { temperature, maxTokens }: ReflectorSettings,
  { url, model, keyVariable, retries }: z.output<typeof endpointSettings>,
  job: Job,
): Promise<{ replies: string[]; tokens: number }> {
  const { OpenAI } = await import("openai");
  const key = process.env[keyVariable]?.trim();
  // Servers that need no key take any, and the client refuses to start without one.
  const client = new OpenAI({ baseURL: url, apiKey: key || "none", maxRetries: retries, logLevel: "off" });
  // Some servers repeat the key, and both errors and replies reach the run folder. A short one is a placeholder.
  const withoutKey = (text: string): string => (key && key.length >= 8 ? text.replaceAll(key, "[key]") : text);
  const failed = new AbortController();
  async function ask(content: string): Promise<{ reply: string; tokens: number }> {
    const request = {
      model,
      temperature,
      max_completion_tokens: maxTokens,
      messages: [{ role: "user" as const, content }],
    };
    const { choices, usage } = await client.chat.completions.create(request, {
      signal: AbortSignal.any([job.signal, failed.signal]),
    });
    if (!choices?.[0]?.message) throw new Error("Its reply is no chat completion");
    return { reply: withoutKey(choices[0].message.content ?? ""), tokens: usage?.total_tokens ?? 0 };
  }
  try {
    const all = await Promise.all(prompts.map(ask));
    return { replies: all.map(({ reply }) => reply), tokens: sum(all.map(({ tokens }) => tokens)) };
  } catch (error) {
    failed.abort();
    throwIfStopped(job);
    throw new EndpointError(
      `${model} at ${url} failed, with up to ${counted(retries, "further attempt")}: ${withoutKey(messageOf(error)).replace(/\.$/, "")}. ` +
        `${key ? "" : `${keyVariable} is not set. `}The steps before this one are saved: resume once it answers.`,
    );
  }
}
