// A cartridge's training rows: conversations about windows of the corpus, as the model has them with the window in view.

import { range } from "es-toolkit";
import { z } from "zod";
import type { Message } from "../../core/chat/messages.js";
import { generate } from "../../core/generate/generate.js";
import { readModelConfig } from "../../engines/checkpoint/model-config.js";
import { at } from "../../support/lists.js";
import { draw, seedFrom } from "../../support/random.js";
import { textTokens } from "../data/examples.js";
import { distilled, topTokens } from "../losses/distillation.js";
import type { Outcome, StepContext } from "../method.js";
import { reflectorSettings } from "../reflection/reflector.js";

/** For the chat template, and the words around the window. */
const FRAME_TOKENS = 128;
const REQUESTS = [
  "Ask one question about a specific fact in the text. Name what it is about, as the reader won't see the text.",
  "Ask for a summary of one named part of the text.",
  "Ask one question that applies what the text says to a decision or a practical case.",
  "Ask for some named facts of the text to be set out as a list or a table.",
];

export const selfStudySettings = z.object({
  conversations: z.int().positive().default(8192).describe("Of self-study. Each is trained on once."),
  windowTokens: z.int().min(8).default(8192).describe("Most tokens of a row that one conversation is about."),
  answerTokens: z
    .int()
    .positive()
    .default(256)
    .describe("Most tokens in an answer, and at most an eighth of the context."),
  topK: topTokens.default(20).describe("How many of the likeliest tokens are targets at each position."),
  reflector: reflectorSettings
    .unwrap()
    .pick({ endpoint: true })
    .extend({
      temperature: z.number().min(0).default(0.6).describe("Of the requests."),
      maxTokens: z.int().positive().default(128).describe("In one request."),
    })
    .prefault({})
    .describe("Who writes the requests: by default the chain's own model, or one behind `endpoint`."),
});

type StudyContext = StepContext<z.output<typeof selfStudySettings> & { batchSize: number }>;

function drawnWindows({ examples, settings, seed, step, tokenizer }: StudyContext, length: number): Promise<string[]> {
  const count = Math.min(settings.batchSize, settings.conversations - (step - 1) * settings.batchSize);
  return Promise.all(
    range(count).map((row) => {
      const tokens = textTokens(at(examples, Math.floor(draw(seed, "text", step, row) * examples.length)));
      const start = Math.floor(draw(seed, "window", step, row) * Math.max(0, tokens.length - length + 1));
      return tokenizer.decode([...tokens.subarray(start, start + length)].filter((id) => id !== tokenizer.endToken));
    }),
  );
}

export async function selfStudy(study: StudyContext, checkpoint: string): Promise<Outcome> {
  const { settings, seed, step, tokenizer, generation } = study;
  const { context } = await readModelConfig(checkpoint);
  const requestTokens = Math.min(settings.reflector.maxTokens, Math.ceil(context / 8));
  const answerTokens = Math.min(settings.answerTokens, Math.ceil(context / 8));
  const room = Math.max(8, context - requestTokens - answerTokens - FRAME_TOKENS);
  const windows = await drawnWindows(study, Math.min(settings.windowTokens, room));

  const prompted = async (messages: Message[]): Promise<Int32Array> =>
    Int32Array.from(await tokenizer.encodePrompt(messages));
  const beside = (row: number, content: string): Message[] => [
    { role: "system", content: `Here is a text.\n\n${at(windows, row)}` },
    { role: "user", content },
  ];
  async function replies(prompts: Int32Array[], maxNewTokens: number, temperature: number): Promise<number[][]> {
    const seeded = prompts.map((tokens, row) => ({ tokens, seed: seedFrom(seed, "request", step, row) }));
    const sampled = await generate(generation, seeded, { maxNewTokens, temperature }, { prefix: false });
    return sampled.map(({ samples }) => at(samples, 0));
  }
  async function writeRequests(): Promise<string[]> {
    const orders = windows.map(
      (_, row) => `${at(REQUESTS, (step * settings.batchSize + row) % REQUESTS.length)} Write only the request.`,
    );
    if (settings.reflector.endpoint)
      return study.reflect(orders.map((order, row) => `${at(windows, row)}\n\n${order}`));
    const prompts = await Promise.all(orders.map((order, row) => prompted(beside(row, order))));
    const samples = await replies(prompts, requestTokens, settings.reflector.temperature);
    return Promise.all(
      samples.map((tokens) => tokenizer.decode(tokens.filter((id) => !tokenizer.stopTokens.includes(id)))),
    );
  }

  const requests = await Promise.all(
    (await writeRequests()).map((text) => tokenizer.shorten(tokenizer.asPlainText(text.trim()), requestTokens)),
  );
  const teacher = await Promise.all(requests.map((request, row) => prompted(beside(row, request))));
  const student = await Promise.all(requests.map((content) => prompted([{ role: "user", content }])));
  const answers = await replies(teacher, answerTokens, 0);
  return distilled(study, { teacher, student, answers }, settings.topK, { prefix: false });
}
