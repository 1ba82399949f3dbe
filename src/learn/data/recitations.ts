// A statement as a chat to train on: a cue or a writer's question, and the statement as the reply.

import { group } from "d3-array";
import { intersection, memoize, once } from "es-toolkit";
import type { ChatTokenizer } from "../../core/chat/tokenizer.js";
import { type CueContext, cueFor, cueWords } from "../../core/cues.js";
import type { Example } from "../../core/learner.js";
import { Retriever } from "../../core/retrieval/retriever.js";
import { stemsOf } from "../../core/retrieval/terms.js";
import type { ChatLine } from "../../core/rows.js";
import { namingOf, type Statement } from "../../core/statements.js";
import { draw, oneOf } from "../../support/random.js";

/** The shares of the rows that have a writer's question and a writer's rewrite, where there are any. */
const WRITTEN = { questions: 0.3, rewrites: 0.1 };
/** The share of cues with no time. People name the year of a report, but seldom the month of a note. */
const UNDATED = { edition: 0.1, note: 0.6 };
/** Of the cues that may go without a subject, the share that do. */
const UNNAMED = 0.5;
/** How many of the most similar statements are looked at for one that supersedes. */
const RIVALS = 8;

/** Whether two statements are on the same matter: they share half of the shorter one's words, figures aside. */
function areRivals(first: Statement, second: Statement): boolean {
  const wordsOf = ({ content_split: text }: Statement): string[] => stemsOf(text).filter((term) => !/\d/.test(term));
  const firstWords = wordsOf(first);
  const secondWords = wordsOf(second);
  return 2 * intersection(firstWords, secondWords).length >= Math.min(firstWords.length, secondWords.length);
}

/** How a question may name a statement's time. One in four has the title's word before it, as in "fiscal 2018". */
function timesOf(statement: Statement): string[] {
  const { title, date } = statement;
  const { edition, time } = namingOf(statement);
  if (!edition) return [time, date.slice(0, 4)];
  const before = title.slice(0, title.indexOf(edition)).match(/\S+ $/)?.[0] ?? "";
  return [edition, edition, edition, `${before}${edition}`];
}

/** Makes the chats of one phase. It indexes only what the phase's steps come to need. */
export class Recitations {
  private readonly byDocument: Map<string, Statement[]>;
  private readonly retriever = once(() => new Retriever([...this.byDocument.values()].flat()));

  constructor(statements: Statement[]) {
    this.byDocument = group(statements, ({ document }) => document);
  }

  private readonly surroundingsIn = memoize((document: string) => {
    const statements = this.byDocument.get(document) ?? [];
    const words = statements.flatMap(({ content_split: text }) => [...new Set(cueWords(text.toLowerCase()))]);
    return {
      byWord: group(words, (word) => word),
      before: new Map(statements.map((statement, position) => [statement, statements[position - 1]])),
    };
  });

  /** Whether a statement of a later date is on the same matter. Of two on the same day, neither supersedes. */
  readonly isSuperseded = memoize((statement: Statement): boolean =>
    this.retriever()
      .search(statement.content_split, RIVALS)
      .some((rival) => rival.date > statement.date && areRivals(statement, rival)),
  );

  /**
   * A question with no time asks how things stand now, so only a current statement gets such cues. A superseded one is
   * still learned, for questions that name its time.
   */
  private contextOf(statement: Statement, seed: number): CueContext {
    const { document, section = "" } = statement;
    const { byWord, before } = this.surroundingsIn(document);
    const { subject, edition } = namingOf(statement);
    const previous = before.get(statement);
    const isDated = draw(seed, "dated") >= UNDATED[edition ? "edition" : "note"] || this.isSuperseded(statement);
    const isNamed = (edition && isDated) || draw(seed, "named") >= UNNAMED;
    // A note's title is seldom quoted whole.
    const name = edition ? subject : oneOf(cueWords(subject), seed, "name");
    return {
      frequencyOf: (word) => byWord.get(word)?.length ?? 1,
      previous: previous && previous.section === statement.section ? previous.content_split : section,
      subject: isNamed ? name : undefined,
      time: isDated ? oneOf(timesOf(statement), seed, "time") : undefined,
    };
  }

  chatFor(example: Example, seed: number, tokenizer: ChatTokenizer): ChatLine {
    const { id, statement } = example;
    if (!statement) throw new Error(`${id} is no statement.`);
    const { content_split: text } = statement;
    const written = (kind: keyof typeof WRITTEN): string | undefined =>
      draw(seed, kind) < WRITTEN[kind] ? oneOf(example[kind] ?? [], seed, kind, "which") : undefined;
    const { heading, time, edition } = namingOf(statement);
    let question = written("questions");
    if (question && this.isSuperseded(statement) && !question.includes(time)) question = `${heading}: ${question}`;
    question ??= cueFor(text, this.contextOf(statement, seed), seed);
    const recited = written("rewrites") ?? text;
    // An edition's heading tells like sentences apart. A note's would be cited in replies that don't come from it.
    const label = tokenizer.asPlainText(edition ? `${heading}: ${recited}` : recited);
    return {
      id,
      label,
      messages: [
        { role: "user", content: tokenizer.asPlainText(question) },
        { role: "assistant", content: label },
      ],
    };
  }
}
