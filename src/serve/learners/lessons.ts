// A lesson is a feedback's line together with the request and reply that it is about. A learner's lessons decide its state.

import { compact } from "es-toolkit";
import type { ChatModel } from "../../core/chat/tool-prompts.js";
import { answerTokens, type ChatLine } from "../../core/rows.js";
import type { LearnerFolder } from "../../store/learners/folder.js";
import { type FeedbackRecord, isStanding } from "../../store/learners/records.js";
import { briefly } from "../../support/words.js";
import { RequestError } from "../errors.js";
import { chatCompletion } from "../openai/chat-completions.js";
import { type KeptChoice, type KeptReply, lineOf, rightAnswerOf } from "./feedback.js";

export interface Lesson extends Pick<KeptReply, "chat"> {
  feedback: Omit<FeedbackRecord, "steps">;
  /** A log may have only the request and its right answer. */
  choice: KeptChoice | undefined;
}

/** Whether the model had more to write when a limit or one of the request's stop strings ended its reply. */
export function isCutOff({ chat, choice }: Pick<Lesson, "chat" | "choice">, { tokenizer }: ChatModel): boolean {
  const endedTurn = tokenizer.stopTokens.includes(choice?.tokens.at(-1) ?? -1);
  return !endedTurn && (choice?.finish !== "stop" || chat.stop.length > 0);
}

export function lineOfLesson(lesson: Lesson, model: ChatModel): ChatLine {
  const { chat, feedback } = lesson;
  return { ...lineOf(chat, feedback, model), ...(feedback.approves && isCutOff(lesson, model) && { isCutOff: true }) };
}

/** Release 7ab7e41 dropped old requests. One that was a single short question is whole in its feedback's line. */
async function lessonInLine(feedback: FeedbackRecord, model: ChatModel): Promise<Lesson | undefined> {
  const { question, output, prompt } = feedback;
  const { chat } = chatCompletion({ messages: [{ role: "user", content: question }] });
  if (lineOf(chat, feedback, model).id !== prompt) return undefined;
  return { feedback, chat, choice: { output, tokens: await answerTokens(output, model.tokenizer) } };
}

async function findLesson(
  folder: LearnerFolder,
  feedback: FeedbackRecord,
  model: ChatModel,
): Promise<Lesson | undefined> {
  const reply = await folder.readReply<KeptReply>(feedback.id);
  if (!reply) return lessonInLine(feedback, model);
  return { feedback, chat: reply.chat, choice: reply.choices[feedback.index ?? 0] };
}

function notKept(numbers: number[]): RequestError {
  const message =
    `The learner is as it was, because it can't learn feedback ${briefly(numbers.map(String))} again: the request is no longer in its folder. ` +
    "Earlier releases kept only the latest requests, and a file may have been damaged. " +
    `Take back all since ${numbers[0]}, or delete the learner and import what you want to keep.`;
  return new RequestError(409, "lesson_not_kept", message);
}

export async function readLesson(folder: LearnerFolder, feedback: FeedbackRecord, model: ChatModel): Promise<Lesson> {
  const lesson = await findLesson(folder, feedback, model);
  if (!lesson) throw notKept([feedback.t]);
  return lesson;
}

/** Names every lesson that can't be replayed, before any time is spent on the others. */
export async function checkKept(folder: LearnerFolder, history: FeedbackRecord[], model: ChatModel): Promise<void> {
  const lost: number[] = [];
  for (const feedback of history.filter(isStanding))
    if (!(await findLesson(folder, feedback, model))) lost.push(feedback.t);
  if (lost.length > 0) throw notKept(lost);
}

/** The ids of the replies that hold these lessons' text: their own, and later ones that quote an answer or a text. */
export async function repliesHolding(folder: LearnerFolder, lessons: FeedbackRecord[]): Promise<string[]> {
  if (lessons.length === 0) return [];
  const ids = lessons.map(({ id }) => id);
  const times = new Map((await folder.readCosts()).map(({ id, time }) => [id, time]));
  // A crash can leave a reply on disk that is past limits.keptReplies, or that has no line of cost.
  for (const id of await folder.replyIds()) {
    const time = times.get(id);
    const earlier = lessons.filter((lesson) => time === undefined || lesson.time <= time);
    const quotes = compact(earlier.flatMap((lesson) => [rightAnswerOf(lesson)?.trim(), lesson.text?.trim()]));
    const reply = quotes.length > 0 && (await folder.readReply<KeptReply>(id));
    if (!reply) continue;
    const texts = [...reply.chat.messages.map(({ content }) => content), ...reply.choices.map(({ output }) => output)];
    if (texts.some((text) => quotes.some((quote) => text.includes(quote)))) ids.push(id);
  }
  return ids;
}
