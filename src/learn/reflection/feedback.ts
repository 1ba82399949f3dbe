// What a reflecting model is shown, and what is read from its reply.

import type { z } from "zod";
import { saidIn } from "../../core/chat/messages.js";
import type { ChatTokenizer } from "../../core/chat/tokenizer.js";
import { messagesOf } from "../../core/episodes/history.js";
import type { Example } from "../../core/learner.js";
import { afterSystem, systemOf, transcript } from "../../core/memory.js";
import { promptOf } from "../../core/rows.js";
import { at } from "../../support/lists.js";
import type { JudgedRollout } from "../method.js";

export function rewardOf({ samples }: JudgedRollout): number {
  return at(samples, 0).reward;
}

export function systemMessageOf({ example, samples }: JudgedRollout): string {
  return systemOf(at(samples, 0).trajectory?.opening.messages ?? example.messages);
}

/** A short call makes its rule from the right answer, which an environment never has and feedback to a server may lack. */
export function lacksAnswers(examples: Example[]): boolean {
  return examples.some((example) => (example.served ?? example.case) && !example.label);
}

/** What a user's scorer said of an answer, or else what it should have been. */
export function feedbackOn({ feedback }: JudgedRollout["samples"][number], { label }: Example): string {
  return feedback ?? `The right answer: ${label}`;
}

export async function describe(attempt: JudgedRollout, rowTokens: number, tokenizer: ChatTokenizer): Promise<string> {
  const { example, samples } = attempt;
  const { output, feedback, trajectory } = at(samples, 0);
  const { served } = example;
  if (trajectory) {
    const parts = [transcript(afterSystem(messagesOf(trajectory))), feedback ?? ""];
    return tokenizer.asPlainText(
      (await Promise.all(parts.map((part) => tokenizer.shorten(part, rowTokens)))).join("\n"),
    );
  }
  const scale = served ? "Score" : "Score, from 0 to 1";
  return [
    await tokenizer.shorten(transcript(afterSystem(promptOf(example))), rowTokens),
    `The assistant replied: ${tokenizer.asPlainText(saidIn(output))}`,
    ...(served && !example.label ? [] : [`The right answer: ${example.label}`]),
    ...(served && served.reward === undefined ? [] : [`${scale}: ${Number(rewardOf(attempt).toFixed(2))}`]),
    ...(feedback ? [`Feedback: ${tokenizer.asPlainText(await tokenizer.shorten(feedback, rowTokens))}`] : []),
  ].join("\n");
}

/** The JSON object in a reply, whatever stands around it. Undefined if there is none of this shape. */
export function objectIn<Shape>(reply: string, shape: z.ZodType<Shape>): Shape | undefined {
  try {
    return shape.parse(JSON.parse(saidIn(reply).match(/\{.*\}/s)?.[0] ?? ""));
  } catch {
    return undefined;
  }
}
