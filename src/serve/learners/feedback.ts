// Feedback on a reply, and the example that it makes for a method.

import { z } from "zod";
import { saidIn } from "../../core/chat/messages.js";
import { type ChatModel, prepareChat } from "../../core/chat/tool-prompts.js";
import type { Example } from "../../core/learner.js";
import type { ChatLine } from "../../core/rows.js";
import type { Scoring } from "../../core/scoring.js";
import type { PreparedTask } from "../../core/task.js";
import { FEEDBACK_KINDS, type FeedbackKind } from "../../learn/method.js";
import { type FeedbackRecord, isLearned } from "../../store/learners/records.js";
import { digest } from "../../support/files/hash.js";
import { listed } from "../../support/words.js";
import { question } from "../../tasks/jsonl-task.js";
import { numberLabelOf } from "../../tasks/scoring/number-results.js";
import { judge } from "../../tasks/scoring/scorer.js";
import type { Chat, Choice } from "../choice.js";
import { RequestError } from "../errors.js";
import { optional } from "../openai/common.js";
import type { ServedLearnerConfig } from "./config.js";

const words = z.string().refine((text) => text.trim(), "It is empty");

/** What feedback from a log has in place of a reply's id. The request's fields are checked as a request's are. */
const logged = {
  messages: z.unknown().optional(),
  tools: z.unknown().optional(),
  response_format: z.unknown().optional(),
  chat_template_kwargs: z.unknown().optional(),
  reply: optional(z.string()),
  finish_reason: optional(z.string()),
};

export const feedbackRequest = z
  .strictObject({
    /** The reply's. Beside `messages` it is the log's own, and only tells equal rows apart. */
    id: optional(z.union([z.string(), z.number().transform(String)])),
    /** Which of the reply's choices. */
    index: z.int().min(0).default(0),
    answer: optional(z.union([words, z.number().transform(String)])),
    reward: optional(z.number()),
    text: optional(words),
    /** False leaves the answer out of the gain, which saves the stateless model's reply. */
    measure: z.boolean().default(true),
    ...logged,
  })
  .superRefine((feedback, context) => {
    const refuse = (field: string, message: string): void =>
      context.addIssue({ code: "custom", path: [field], message });
    if (feedback.messages !== undefined) {
      if (feedback.index > 0) refuse("index", "Feedback with messages has only one reply");
      return;
    }
    if (feedback.id === undefined) refuse("id", "Give the reply's id, or else its request's messages");
    const stray = Object.keys(logged).find((field) => Reflect.get(feedback, field) !== undefined);
    if (stray) refuse(stray, "It goes with messages, which are missing");
  });

export type Feedback = z.output<typeof feedbackRequest>;

export type KeptChoice = Pick<Choice, "output" | "tokens"> & Partial<Pick<Choice, "finish">>;

/** A reply, as it is kept for its feedback. */
export interface KeptReply {
  chat: Chat;
  choices: KeptChoice[];
  /** How many feedbacks the learner had learned. */
  t: number;
  /** The key of the served state that the learner stood on. Release 7ab7e41 didn't keep it. */
  stateKey?: string;
}

type Judgement = Pick<FeedbackRecord, "output" | "answer" | "approves">;

export function rightAnswerOf({ output, answer, approves }: Judgement): string | undefined {
  return approves ? output : answer;
}

function overrules(later: FeedbackRecord, earlier: FeedbackRecord): boolean {
  const differs = (kind: FeedbackKind): boolean =>
    later[kind] !== undefined && earlier[kind] !== undefined && later[kind] !== earlier[kind];
  // A right answer is about the prompt, whichever reply it was given on.
  const answers = new Set([later, earlier].map(rightAnswerOf));
  if (later.prompt === earlier.prompt && answers.size > 1 && !answers.has(undefined)) return true;
  return later.id === earlier.id && later.index === earlier.index && FEEDBACK_KINDS.some(differs);
}

/** The same feedback, if it has been learned and nothing later has said otherwise. */
export function standingFeedback(history: FeedbackRecord[], key: string): FeedbackRecord | undefined {
  const same = history.findLast((record) => record.key === key && isLearned(record));
  return same && !history.slice(same.t).some((later) => overrules(later, same)) ? same : undefined;
}

/** Whether it says only that the reply was right, to a method that takes right answers and no rewards. */
export function isThumbUp(feedback: Feedback, { served: { takes } }: ServedLearnerConfig): boolean {
  const hasOwnKind = takes.some((kind) => feedback[kind] !== undefined);
  return !hasOwnKind && takes.includes("answer") && (feedback.reward ?? 0) > 0;
}

/** Throws unless the method can use one of the feedback's kinds at least. */
export function kindsOf(feedback: Feedback, config: ServedLearnerConfig): Record<"used" | "unused", FeedbackKind[]> {
  const { served, settings } = config;
  const sent = FEEDBACK_KINDS.filter((kind) => feedback[kind] !== undefined);
  const used: FeedbackKind[] = isThumbUp(feedback, config)
    ? ["reward"]
    : sent.filter((kind) => served.takes.includes(kind));
  if (used.length > 0) return { used, unused: sent.filter((kind) => !used.includes(kind)) };
  const wanted = `Give ${served.takes.join(" or ")}.`;
  if (sent.length === 0) throw new RequestError(400, "invalid_value", `The feedback is empty. ${wanted}`);
  const thumbDown = sent.includes("reward") ? " A reward of 0 or less doesn't say what would have been right." : "";
  const message = `${settings.method} ${served.because}, so it can't learn from ${listed(sent)}. ${wanted}${thumbDown}`;
  throw new RequestError(400, "unusable_feedback", message, sent[0]);
}

/** The reply's prompt, with the right answer or else the reply as its last turn. Only that turn carries loss. */
export function lineOf(chat: Chat, { output, answer, approves }: Judgement, model: ChatModel): ChatLine {
  const { messages, tools, chat_template_kwargs, opening } = prepareChat(chat, model);
  const content = answer === undefined ? output : model.tokenizer.asPlainText(answer);
  return {
    id: digest([messages, tools]).slice(0, 16),
    label: answer === undefined && !approves ? "" : saidIn(content),
    messages: [
      ...messages.map((turn) => (turn.role === "assistant" ? { ...turn, weight: 0 } : turn)),
      { role: "assistant", content: content.startsWith(opening) ? content : opening + content },
    ],
    tools,
    chat_template_kwargs,
  };
}

export function scoreOf(output: string, label: string, scorer: Scoring["scorer"], schema: object | undefined): number {
  const right = scorer === "number" ? String(numberLabelOf(label)) : label;
  return judge({ scorer, labels: null, ...(schema && { schema }) }, output, right).reward;
}

/** What a method's attempts at the example are asked and judged by. */
export function taskOf(
  example: Example,
  scorer: Scoring["scorer"],
  schema: object | undefined,
): Pick<PreparedTask, "open" | "openText"> {
  const feedback = example.served?.feedback;
  const withAnswer = feedback && { feedback: `${feedback}\nThe right answer: ${example.label}` };
  const judged = async (output: string) => ({
    answer: output,
    reward: scoreOf(output, example.label, scorer, schema),
    ...withAnswer,
  });
  return {
    open: () => ({ ...question(example, judged), schema }),
    openText() {
      throw new Error("Feedback is always on a chat.");
    },
  };
}
