// From what a model wrote to an answer and its reward.

import type { ChatLine } from "../core/rows.js";
import type { Judged, Scoring } from "../core/scoring.js";
import type { Job } from "../support/job.js";
import { choiceIn, earliestLabel, isClose, lastNumber, normalised, tokenF1 } from "./matching.js";
import { offersOf, ownReward } from "./own/module.js";

export const ABSTAIN = "abstain";

const THINKING = /<think>.*?(?:<\/think>|$)/gis;
const TERMINATOR = /<\|(?:im_end|im_start|endoftext|eot_id|end_of_text|end)\|>|<\/s>|<end_of_turn>/;
const RIGHT_FROM_F1 = 0.5;

export type Judge = (output: string, row: ChatLine) => Promise<Judged>;

/** A scorer of your own. `output` has no thinking or end token, and the reward lies from 0 to 1. */
export type Scorer = (output: string, row: ChatLine) => number | boolean | Promise<number | boolean>;

/** What stands outside thinking and before the turn's end. */
export function saidIn(output: string): string {
  return output.replace(THINKING, " ").split(TERMINATOR)[0]?.trim() ?? "";
}

/** The commonest of the answers that could be parsed. A tie goes to the earlier of `labels`. */
export function vote(answers: readonly (string | null)[], labels: readonly string[] | null): string | null {
  const votes = (label: string): number => answers.filter((answer) => answer === label).length;
  const candidates = labels ?? answers.filter((answer) => answer !== null);
  return candidates.filter(votes).sort((a, b) => votes(b) - votes(a))[0] ?? null;
}

export function judge({ scorer, labels }: Scoring, output: string, right: string): Judged {
  const said = saidIn(output);
  const judged = (answer: string | null, isRight = answer === right): Judged => ({ answer, reward: Number(isRight) });
  switch (scorer) {
    case "label":
      return judged(earliestLabel(said, labels ?? []));
    case "items": {
      const answer = earliestLabel(said, [...(labels ?? []), ABSTAIN]);
      // Abstaining earns what guessing does, so that it pays exactly where a learner would do worse.
      return answer === ABSTAIN ? { answer, reward: 1 / (labels?.length ?? 2) } : judged(answer);
    }
    case "choice":
      return judged(choiceIn(said, labels ?? []));
    case "number": {
      const number = lastNumber(said);
      return judged(number === null ? null : String(number), number !== null && isClose(number, Number(right)));
    }
    case "f1":
      return judged(said || null, tokenF1(said, right) >= RIGHT_FROM_F1);
    default:
      return judged(said || null, normalised(said) === normalised(right));
  }
}

export async function judgeOf(scoring: Scoring, job: Job): Promise<Judge> {
  const { module } = scoring;
  if (!module) return async (output, { label }) => judge(scoring, output, label);
  await offersOf(module, "score", job);
  return async (output, row) => {
    const said = saidIn(output);
    return { answer: said || null, reward: await ownReward(module, said, row, job) };
  };
}
