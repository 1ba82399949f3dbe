// From what a model wrote to an answer and its reward.

import { group } from "d3-array";
import { attempt, isEqual } from "es-toolkit";
import { z } from "zod";
import { saidIn } from "../../core/chat/messages.js";
import type { ChatTokenizer } from "../../core/chat/tokenizer.js";
import type { ChatLine } from "../../core/rows.js";
import type { Judged, Scoring } from "../../core/scoring.js";
import type { Answer } from "../../core/task.js";
import type { Prediction } from "../../gain/prediction.js";
import type { Job } from "../../support/job.js";
import { listed, shown } from "../../support/words.js";
import { offersOf, userReward } from "../user/module.js";
import { containsAnswer } from "./contains.js";
import { choiceIn, labelIn, normalised, tokenF1, unwrapped } from "./matching.js";
import { isRightNumber, resultIn, rightNumber } from "./number-results.js";
import { isClose, lastNumberIn } from "./numbers.js";

export const ABSTAIN = "abstain";

export const RIGHT_FROM_F1 = 0.5;

export type Judge = (output: string, row: ChatLine) => Promise<Judged>;

/** `feedback` is shown to the teacher of `sdpo`, and to the reflecting model. */
type Mark = number | boolean | { reward: number | boolean; feedback?: string | undefined };

/** A scorer of your own. `output` has no thinking or end token, and the reward lies from 0 to 1. */
export type Scorer = (output: string, row: ChatLine) => Mark | Promise<Mark>;

/** An answer, with its case and how each output was judged. */
export interface Marked
  extends Omit<Answer, "id" | "written">,
    Pick<Prediction, "items" | "formatFree" | "question" | "tokens"> {
  truth: Partial<ChatLine> & { id: string };
  judged: Judged[];
}

/** The commonest of the answers that could be parsed. A tie goes to the earlier of `labels`. */
export function vote(answers: readonly (string | null)[], labels: readonly string[] | null): string | null {
  const votes = (label: string): number => answers.filter((answer) => answer === label).length;
  const candidates = labels ?? answers.filter((answer) => answer !== null);
  return candidates.filter(votes).sort((a, b) => votes(b) - votes(a))[0] ?? null;
}

function isSameJson(said: string, right: string): boolean {
  const [, isSame] = attempt(() => isEqual(JSON.parse(said), JSON.parse(right)));
  return isSame === true;
}

export function judge({ scorer, labels, schema }: Scoring, output: string, right: string): Judged {
  const said = saidIn(output);
  const judged = (answer: string | null, isRight = answer === right): Judged => ({ answer, reward: Number(isRight) });
  switch (scorer) {
    case "label":
      return judged(labelIn(said, labels ?? []));
    case "items": {
      const answer = labelIn(said, [...(labels ?? []), ABSTAIN]);
      // Abstaining earns what guessing does, so that it pays exactly where a learner would do worse.
      return answer === ABSTAIN ? { answer, reward: 1 / (labels?.length ?? 2) } : judged(answer);
    }
    case "choice":
      return judged(choiceIn(said, labels ?? []));
    case "number": {
      const result = resultIn(said, rightNumber(right).kind);
      return result ? judged(String(result.value), isRightNumber(result, right)) : judged(null, false);
    }
    case "f1":
      return judged(said || null, tokenF1(said, right) >= RIGHT_FROM_F1);
    default:
      if (schema && isSameJson(said, right)) return judged(said, true);
      return judged(said || null, [said, unwrapped(said)].map(normalised).includes(normalised(right)));
  }
}

function judgeLastNumber(output: string, right: string): Judged {
  const number = lastNumberIn(saidIn(output));
  if (!number) return { answer: null, reward: 0 };
  const { value, other = value } = number;
  return { answer: String(value), reward: Number(isClose(value, Number(right)) || isClose(other, Number(right))) };
}

function judgeContains(output: string, row: ChatLine, { replyWords }: Scoring): Judged {
  const said = saidIn(output);
  return { answer: said || null, reward: Number(containsAnswer(said, row, replyWords)) };
}

export async function judgeOf(scoring: Scoring, job: Job): Promise<Judge> {
  const { module } = scoring;
  if (scoring.scorer === "number" && !scoring.findsResult)
    return async (output, { label }) => judgeLastNumber(output, label);
  if (scoring.scorer === "contains") return async (output, row) => judgeContains(output, row, scoring);
  if (!module) return async (output, { label }) => judge(scoring, output, label);
  await offersOf(module, "score", job);
  return async (output, row) => {
    const said = saidIn(output);
    return { answer: said || null, ...(await userReward(module, said, row, job)) };
  };
}

export const labelList = z.array(z.union([z.string().min(1), z.number(), z.boolean()]).transform(String)).min(2);

/** Why answers with these classes couldn't be scored, each as a sentence. */
export async function faultsOfClasses(scoring: Scoring, tokenizer: ChatTokenizer): Promise<string[]> {
  const classes = scoring.labels ?? [];
  const answers = scoring.scorer === "items" ? [...classes, ABSTAIN] : classes;
  const alike = [...group(answers, normalised).values()].filter(({ length }) => length > 1);
  const faults = alike.map((same) => `The scorer can't tell ${listed(same.map(shown))} apart.`);
  for (const label of alike.length > 0 ? [] : classes) {
    const decoded = await tokenizer.decode(await tokenizer.encode(label));
    const isRead = tokenizer.asPlainText(label) === label && judge(scoring, decoded, label).reward === 1;
    if (!isRead) faults.push(`The scorer can't find ${shown(label)} in an answer that gives it.`);
  }
  return faults;
}
