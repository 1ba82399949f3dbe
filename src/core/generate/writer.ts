// The model that writes questions and rewrites from statements: any local one, or one at an endpoint.

import { chunk, range, sumBy } from "es-toolkit";
import { z } from "zod";
import type { Job } from "../../support/job.js";
import { seedFrom } from "../../support/random.js";
import { type Message, saidIn } from "../chat/messages.js";
import type { UsedResult } from "../learner.js";
import { type PlannedModel, type PlannedWriter, promptedDigest } from "../plan.js";
import type { Session } from "../session.js";
import { stateOfModel } from "../state.js";
import type { Statement } from "../statements.js";
import { completeAll } from "./endpoint.js";
import { type Endpoint, endpointSettings } from "./endpoint-settings.js";
import { generate } from "./generate.js";
import { isLooping } from "./runaway.js";

const TEMPERATURE = 0.7;
const MAX_TOKENS = { local: 128, endpoint: 4096 };

const settings = z
  .strictObject({
    ...endpointSettings.shape,
    model: z.string().min(1).describe("A folder or a Hub id. With `url`, its name at that endpoint."),
    url: endpointSettings.shape.url
      .optional()
      .describe("An OpenAI-compatible endpoint, such as http://localhost:8000/v1."),
    questions: z.int().min(0).max(32).default(3).describe("Asked for on each statement."),
    rewrites: z.int().min(0).max(32).default(1).describe("Asked for of each statement."),
    maxTokens: z
      .int()
      .positive()
      .optional()
      .describe(`In one reply. By default ${MAX_TOKENS.local}, and ${MAX_TOKENS.endpoint} at an endpoint.`),
  })
  .refine(({ url, keyVariable }) => url || !keyVariable, { path: ["keyVariable"], error: "needs a url" });

const modelAlone = z
  .string()
  .min(1)
  .transform((model) => settings.parse({ model }));

export const writerSettings = z
  .union([settings, modelAlone])
  .optional()
  .describe("A model that adds questions and rewrites to the cues. A name alone stands for `model`.");

export type WriterSettings = z.output<typeof settings>;

/** `local` is the pinned model of settings that have no `url`. */
export function plannedWriter(
  { questions, rewrites, maxTokens, url = "", ...endpoint }: WriterSettings,
  local: PlannedModel | undefined,
): PlannedWriter {
  return {
    ...(local ? { local } : { endpoint: { ...endpoint, url } }),
    questions,
    rewrites,
    maxTokens: maxTokens ?? MAX_TOKENS[local ? "local" : "endpoint"],
  };
}

/** All of a writer that decides its replies. An endpoint's address and key may change. */
export function writerIdentity(writer: PlannedWriter): unknown[] {
  return ["local" in writer ? promptedDigest(writer.local) : [writer.endpoint.model], writer.maxTokens];
}

/** A few-shot prompt, since a small model follows examples better than instructions. */
export interface WriterPrompt {
  instruction: string;
  examples: { title: string; sentence: string; reply: string }[];
}

export interface Assignment {
  /** Names what is written in messages, such as "questions on 2019". */
  name: string;
  prompt: WriterPrompt;
  statements: Statement[];
  /** Replies to each statement. */
  samples: number;
  seed: number;
}

export interface WriterRequest {
  messages: Message[];
  seed: number;
}

export interface Written extends Omit<UsedResult, "key"> {
  /** For each statement, one for each sample. A reply that didn't end by itself is empty. */
  replies: string[][];
}

export function requestsOf({ prompt, statements, seed }: Assignment): WriterRequest[] {
  const shown = (title: string, sentence: string, section?: string): Message => ({
    role: "user",
    content: `Document: ${title}\n${section ? `Section: ${section}\n` : ""}Sentence: ${sentence}`,
  });
  const examples = prompt.examples.flatMap(({ title, sentence, reply }): Message[] => [
    shown(title, sentence),
    { role: "assistant", content: reply },
  ]);
  return statements.map(({ title, content_split: sentence, section }) => ({
    messages: [{ role: "system", content: prompt.instruction }, ...examples, shown(title, sentence, section)],
    seed: seedFrom(seed, prompt.instruction, title, sentence),
  }));
}

interface Sampling {
  samples: number;
  maxTokens: number;
}

export interface WriterContext {
  session: Session;
  job: Job;
}

async function writeLocally(
  requests: WriterRequest[],
  { samples, maxTokens }: Sampling,
  model: PlannedModel,
  { session, job }: WriterContext,
): Promise<Written> {
  const { engine, tokenizer, context } = await session.load(stateOfModel(model, "the writer", job));
  const prompts = await Promise.all(
    requests.map(async ({ messages, seed }) => {
      const plain = messages.map((turn) => ({ ...turn, content: tokenizer.asPlainText(turn.content) }));
      return { tokens: Int32Array.from(await tokenizer.encodePrompt(plain)), seed };
    }),
  );
  const fitting = prompts.filter(({ tokens }) => tokens.length < context);
  const written: Written = { replies: [], tokens: 0, deviceSeconds: 0 };
  const sampled = await generate(
    {
      engine,
      tokenizer,
      job,
      onCost({ promptTokens, completionTokens, deviceSeconds }) {
        written.tokens += promptTokens + completionTokens;
        written.deviceSeconds += deviceSeconds;
      },
    },
    fitting,
    { samples, maxNewTokens: maxTokens, temperature: TEMPERATURE },
  );
  async function textOf(tokens: number[]): Promise<string> {
    const hasEnded = tokens.some((token) => tokenizer.stopTokens.includes(token));
    return hasEnded ? saidIn(await tokenizer.decodeReply(tokens)) : "";
  }
  for (const prompt of prompts) {
    const outputs = sampled[fitting.indexOf(prompt)]?.samples ?? range(samples).map(() => []);
    written.replies.push(await Promise.all(outputs.map(textOf)));
  }
  return written;
}

async function writeRemotely(
  requests: WriterRequest[],
  { samples, maxTokens }: Sampling,
  endpoint: Endpoint,
  job: Job,
): Promise<Written> {
  const sampling = { temperature: TEMPERATURE, mayDropTemperature: true, maxTokens, isRunaway: isLooping };
  const asks = requests.flatMap(({ messages, seed }) =>
    range(samples).map((sample) => ({ ...sampling, messages, seed: seedFrom(seed, sample), mayOverflow: true })),
  );
  const completions = await completeAll(asks, endpoint, job);
  const texts = completions.map(({ text, ending }) => (ending === "whole" ? saidIn(text) : ""));
  return {
    replies: chunk(texts, samples),
    tokens: sumBy(completions, ({ tokens }) => tokens),
    deviceSeconds: 0,
  };
}

/** A local writer takes the place of whatever the session has loaded. */
export function write(
  writer: PlannedWriter,
  requests: WriterRequest[],
  samples: number,
  context: WriterContext,
): Promise<Written> {
  const sampling = { samples, maxTokens: writer.maxTokens };
  return "local" in writer
    ? writeLocally(requests, sampling, writer.local, context)
    : writeRemotely(requests, sampling, writer.endpoint, context.job);
}
