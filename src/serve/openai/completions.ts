// POST /v1/completions

import { z } from "zod";
import type { Logprobs } from "../choice.js";
import type { Continuation } from "../continuation.js";
import { parsed } from "../errors.js";
import { decodingFields, decodingOf, usageOf } from "./chat-completions.js";
import { type Frame, newId, nowInSeconds, optional, orElse, samplingOf, sharedFields, type Wire } from "./common.js";

/** Of all prompts together. A request takes one place in the queue, however many it has. */
const MOST_CHOICES = 256;

const tokens = z.array(z.int().nonnegative()).min(1);
const prompts = z.union(
  [z.union([z.string(), tokens]).transform((prompt) => [prompt]), z.array(z.union([z.string(), tokens])).min(1)],
  { error: "It must be a text, a list of tokens, or a list of either" },
);

const request = z
  .object({
    ...sharedFields,
    ...decodingFields,
    prompt: orElse(prompts, [""]),
    max_tokens: orElse(z.int().nonnegative(), 16),
    echo: orElse(z.boolean(), false),
    logprobs: sharedFields.top_logprobs,
    best_of: optional(z.int()),
    suffix: optional(z.literal("", { error: "This server can't fill in the middle of a text" })),
  })
  .refine(({ n, best_of = n }) => best_of === n || best_of === 1, { path: ["best_of"], error: "Use n" })
  .refine(({ prompt, n }) => prompt.length * n <= MOST_CHOICES, {
    path: ["prompt"],
    error: `A request may have ${MOST_CHOICES} choices, over all its prompts`,
  });

/** `start` is the offset of the first token, in characters. */
function logprobsOf(logprobs: Logprobs, start: number): { wire: object; end: number } {
  let end = start;
  const offsets = logprobs.map(({ token }) => {
    const offset = end;
    end += [...token].length;
    return offset;
  });
  // The chosen token is always among the likeliest. Where tokens read the same, the likeliest of them stays.
  const top = ({ top_logprobs: likeliest, ...chosen }: Logprobs[number]): object =>
    Object.fromEntries([chosen, ...likeliest.toReversed()].map(({ token, logprob }) => [token, logprob]));
  // A prompt's first token has no probability.
  const isScored = ({ logprob }: Logprobs[number]): boolean => !Number.isNaN(logprob);
  const wire = {
    tokens: logprobs.map(({ token }) => token),
    token_logprobs: logprobs.map((entry) => (isScored(entry) ? entry.logprob : null)),
    top_logprobs: logprobs.map((entry) => (isScored(entry) ? top(entry) : null)),
    text_offset: offsets,
  };
  return { wire, end };
}

export function textCompletion(body: unknown): Wire & { continuation: Continuation } {
  const asked = parsed(request, body);
  const head = { id: newId("cmpl-"), object: "text_completion", created: nowInSeconds(), model: asked.model };
  const tellsUsage = asked.stream_options?.include_usage === true;
  let state = "";
  const frame = (choices: object[], usage: object | null = null): Frame => ({
    data: JSON.stringify({ ...head, system_fingerprint: state, choices, ...(tellsUsage && { usage }) }),
  });
  const streamedCharacters = new Map<number, number>();

  return {
    continuation: {
      prompts: asked.prompt,
      maxTokens: asked.max_tokens,
      echo: asked.echo,
      ...samplingOf(asked),
      ...decodingOf(asked, asked.logprobs),
    },
    isStreamed: asked.stream,
    body: (completion) => ({
      ...head,
      system_fingerprint: completion.state,
      choices: completion.choices.map(({ content, logprobs, finish }, index) => ({
        index,
        text: content,
        logprobs: asked.logprobs === undefined ? null : logprobsOf(logprobs, 0).wire,
        finish_reason: finish,
      })),
      usage: usageOf(completion),
    }),
    frames: {
      opening(name) {
        state = name;
        return [];
      },
      delta({ sample: index, text, logprobs }) {
        const { wire, end } = logprobsOf(logprobs, streamedCharacters.get(index) ?? 0);
        streamedCharacters.set(index, end);
        return [frame([{ index, text, logprobs: asked.logprobs === undefined ? null : wire, finish_reason: null }])];
      },
      closing: (completion) => [
        ...completion.choices.map(({ finish }, index) =>
          frame([{ index, text: "", logprobs: null, finish_reason: finish }]),
        ),
        ...(tellsUsage ? [frame([], usageOf(completion))] : []),
        { data: "[DONE]" },
      ],
      failure: ({ body }) => [{ data: JSON.stringify(body) }],
    },
  };
}
