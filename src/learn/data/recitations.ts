// A statement as a chat to train on: a cue or a writer's question, and the statement under its title.

import { intersection } from "es-toolkit";
import type { ChatTokenizer } from "../../core/chat/tokenizer.js";
import { cueFor, headingOf } from "../../core/cues.js";
import type { Example } from "../../core/learner.js";
import { Retriever } from "../../core/retrieval/retriever.js";
import { termsOf as contentWords } from "../../core/retrieval/terms.js";
import type { ChatLine } from "../../core/rows.js";
import type { Statement } from "../../core/statements.js";
import { draw, oneOf } from "../../support/random.js";

/** The shares of the rows that have a writer's question and a writer's rewrite, where there are any. */
const WRITTEN = { questions: 0.3, rewrites: 0.1 };
/** The share of a current statement's cues that have no date. */
const UNDATED = 0.25;
/** How many of the most similar statements are looked at for one that supersedes. */
const RIVALS = 8;

const retrievers = new WeakMap<Example[], Retriever<Statement>>();

/** Whether two statements are on the same matter: they share half of the shorter one's words, figures aside. */
function areRivals(first: Statement, second: Statement): boolean {
  const wordsOf = ({ content_split: text }: Statement): string[] =>
    contentWords(text).filter((word) => !/\d/.test(word));
  const firstWords = wordsOf(first);
  const secondWords = wordsOf(second);
  return 2 * intersection(firstWords, secondWords).length >= Math.min(firstWords.length, secondWords.length);
}

/** Whether a statement of a later date is on the same matter. Of two on the same day, neither supersedes. */
export function isSuperseded(statement: Statement, examples: Example[]): boolean {
  const retriever = retrievers.get(examples) ?? new Retriever(examples.flatMap((example) => example.statement ?? []));
  retrievers.set(examples, retriever);
  return retriever
    .search(statement.content_split, RIVALS)
    .some((rival) => rival.date > statement.date && areRivals(statement, rival));
}

/**
 * A question with no date asks how things stand now, so only a current statement is given such cues. A superseded one
 * is still learned, for questions that name its date.
 */
export function recitationOf(example: Example, examples: Example[], seed: number, tokenizer: ChatTokenizer): ChatLine {
  const { id, statement } = example;
  if (!statement) throw new Error(`${id} is no statement.`);
  const written = (kind: keyof typeof WRITTEN): string | undefined =>
    draw(seed, kind) < WRITTEN[kind] ? oneOf(example[kind] ?? [], seed, kind, "which") : undefined;
  const isDated = draw(seed, "dated") >= UNDATED || isSuperseded(statement, examples);
  const question = written("questions") ?? cueFor(statement, seed, isDated);
  const label = tokenizer.asPlainText(`${headingOf(statement)}: ${written("rewrites") ?? statement.content_split}`);
  return {
    id,
    label,
    messages: [
      { role: "user", content: tokenizer.asPlainText(question) },
      { role: "assistant", content: label },
    ],
  };
}
