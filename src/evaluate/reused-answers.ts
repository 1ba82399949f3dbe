// Answers stored by their prompts, for states that retrieve.

import type { Answer } from "../core/task.js";
import { storedResult } from "../store/run/results.js";
import { digest } from "../support/files/hash.js";
import { at } from "../support/lists.js";
import type { Question } from "./answer.js";
import type { EvaluationContext } from "./context.js";

type AnswerBlock = (block: Question[]) => Promise<Answer[]>;

/**
 * New statements leave most questions with those that they had, so answers are also stored by their prompts, and
 * `answerBlock` gets only the new ones. `decidedBy` is all else that an answer depends on.
 */
export async function reusingAnswers(
  answerBlock: AnswerBlock,
  decidedBy: object,
  context: EvaluationContext,
): Promise<AnswerBlock> {
  const { stored, store } = await storedResult<{ answers: [string, Answer][] }>({ byPrompt: decidedBy }, context);
  const known = new Map(stored?.answers);
  const keyOf = ({ id, opening, lead, episode }: Question): string => digest([id, [...opening], lead, episode.schema]);
  return async (block) => {
    const fresh = block.filter((question) => !known.has(keyOf(question)));
    if (fresh.length > 0) {
      for (const [row, answer] of (await answerBlock(fresh)).entries()) known.set(keyOf(at(fresh, row)), answer);
      await store({ answers: [...known] });
    }
    return block.flatMap((question) => known.get(keyOf(question)) ?? []);
  };
}
