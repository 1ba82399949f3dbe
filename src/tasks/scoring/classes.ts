// What any set of classes must be, so that answers can be scored.

import { group } from "d3-array";
import { z } from "zod";
import type { ChatTokenizer } from "../../core/chat/tokenizer.js";
import type { Scoring } from "../../core/scoring.js";
import { listed, shown } from "../../support/words.js";
import { normalised } from "./matching.js";
import { ABSTAIN, judge } from "./scorer.js";

export const labelList = z.array(z.union([z.string().min(1), z.number(), z.boolean()]).transform(String)).min(2);

/** Why answers with these classes couldn't be scored, each as a sentence. */
export async function faultsOfClasses(scoring: Scoring, tokenizer: ChatTokenizer): Promise<string[]> {
  const classes = scoring.labels ?? [];
  const all = scoring.scorer === "items" ? [...classes, ABSTAIN] : classes;
  const alike = [...group(all, normalised).values()].filter(({ length }) => length > 1);
  const faults = alike.map((same) => `The scorer can't tell ${listed(same.map(shown))} apart.`);
  for (const label of alike.length > 0 ? [] : classes) {
    const written = await tokenizer.decode(await tokenizer.encode(label));
    const isRead = tokenizer.asPlainText(label) === label && judge(scoring, written, label).reward === 1;
    if (!isRead) faults.push(`The scorer can't find ${shown(label)} in an answer that gives it.`);
  }
  return faults;
}
