// The model that reflects: the chain's own, or one behind an OpenAI-compatible endpoint.

import { sum } from "es-toolkit";
import { z } from "zod";
import { rollout } from "../core/rollout.js";
import { GainchainError, messageOf } from "../support/errors.js";
import { type Job, throwIfStopped } from "../support/job.js";
import { at } from "../support/lists.js";
import { seedFrom } from "../support/random.js";
import { counted } from "../support/words.js";
import { completeAll } from "./endpoint.js";
import type { StepContext } from "./method.js";

/** For the template's own tokens. */
const MARGIN = 64;
const DEFAULT_TEMPERATURE = 0.3;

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
    temperature: z.number().min(0).default(DEFAULT_TEMPERATURE).describe("Of its replies."),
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
  endpoint: z.output<typeof endpointSettings>,
  job: Job,
): Promise<{ replies: string[]; tokens: number }> {
  const key = process.env[endpoint.keyVariable]?.trim();
  const sampling = { temperature, mayDropTemperature: temperature === DEFAULT_TEMPERATURE, maxTokens };
  const all = await completeAll(prompts, sampling, endpoint, key, job).catch((error) => {
    throwIfStopped(job);
    const unset = key ? "" : `${endpoint.keyVariable} is not set. `;
    throw new EndpointError(`${messageOf(error)} ${unset}The steps before this one are saved: resume once it answers.`);
  });
  const cut = all.filter(({ isCut }) => isCut).length;
  if (cut > 0) {
    const message =
      `${endpoint.model} was cut off in ${cut} of ${counted(all.length, "reflection")}. Raise reflector.maxTokens, ` +
      `now ${maxTokens}, which a model's thinking counts towards, or the server's context.`;
    job.emit({ type: "warning", message });
  }
  return { replies: all.map(({ text }) => text), tokens: sum(all.map(({ tokens }) => tokens)) };
}
