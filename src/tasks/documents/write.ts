// Writes a chain's documents and questions as JSONL.

import { chunk, sumBy } from "es-toolkit";
import { type FileKind, type FileSummary, fileName, type Line, partsOf, summarise } from "../../core/manifest.js";
import type { ChatLine, TextLine } from "../../core/rows.js";
import type { Scoring } from "../../core/scoring.js";
import { writePrepared } from "../../store/prepared.js";
import { InputError } from "../../support/errors.js";
import { digest } from "../../support/files/hash.js";
import { type Job, meter, throwIfStopped } from "../../support/job.js";
import { jsonLinesText } from "../../support/json.js";
import { shown } from "../../support/words.js";
import type { Stop } from "../kind.js";
import { chatLine, type Shape, textLine } from "../stages/lines.js";
import type { PeriodText } from "./news.js";
import type { IdentifiedQuestion, QuestionSides } from "./question.js";
import { passagesOf } from "./read/statements.js";

/** Enough to keep the tokenizer's threads busy. */
const LINES_AT_ONCE = 256;

type QuestionLine = Line & { value: ChatLine };

export type QuestionLines = Record<keyof QuestionSides, QuestionLine[]>;

export async function questionLine(
  { id, document, question, answer, aliases }: IdentifiedQuestion,
  scoring: Scoring,
  shape: Shape,
): Promise<QuestionLine> {
  const messages = [
    { role: "user" as const, content: question },
    { role: "assistant" as const, content: answer },
  ];
  const row = { id, file: document, place: null, messages, extra: aliases?.length ? { aliases } : {} };
  const line = await chatLine(row, id, scoring, shape);
  if (!line)
    throw new InputError(`The question ${shown(question)} has more than data.maxTokens, ${shape.maxTokens} tokens.`);
  return { ...line, value: { ...line.value, extra: undefined, document } };
}

async function linesOf(texts: TextLine[], shape: Shape, job: Job): Promise<Line[]> {
  const lines: Line[] = [];
  for (const batch of chunk(texts, LINES_AT_ONCE)) {
    throwIfStopped(job);
    const counted = batch.map(async (value) => {
      const line = await textLine(value.content_split, value.id, shape);
      // A method may read the title, date and section too.
      return { ...line, value, content: digest(value) };
    });
    lines.push(...(await Promise.all(counted)));
  }
  return lines;
}

interface Contents {
  texts: Map<string, PeriodText>;
  questions: Map<string, QuestionLines>;
  stops: Stop[];
}

/** Every period gets its statements and documents, which the controls read, and a trained one what its phases need. */
export async function writeDocuments(
  folder: string,
  { texts, questions, stops }: Contents,
  shape: Shape,
  job: Job,
): Promise<Record<string, FileSummary>> {
  const files: Record<string, FileSummary> = {};
  async function write(
    period: string,
    kind: FileKind,
    lines: Line[],
    more?: Pick<FileSummary, "parts">,
  ): Promise<void> {
    async function* pieces(): AsyncGenerator<string> {
      for (const batch of chunk(lines, LINES_AT_ONCE)) yield jsonLinesText(batch.map(({ value }) => value));
    }
    await writePrepared(folder, fileName(period, kind), pieces());
    files[fileName(period, kind)] = { filings: lines.length, ...summarise(lines), ...more };
  }
  const sourcesOf = (period: string) => new Set(stops.flatMap((stop) => (stop.period === period && stop.source) || []));
  const report = meter(
    job,
    "Writing JSONL",
    "rows",
    sumBy([...texts.values()], ({ statements }) => statements.length),
  );
  let passagesSoFar: (Line & { period: string })[] = [];
  let done = 0;
  for (const [period, { documents, statements }] of texts) {
    await write(period, "statements", await linesOf(statements, shape, job));
    const whole = documents.flatMap((document) =>
      passagesOf(document, Infinity).map((text) => ({ ...text, id: document.id })),
    );
    await write(period, "documents", await linesOf(whole, shape, job));
    const sources = sourcesOf(period);
    if (sources.size > 0) {
      const passages = await linesOf(
        documents.flatMap((document) => passagesOf(document)),
        shape,
        job,
      );
      const replaced = new Set<unknown>(documents.map(({ id }) => id));
      passagesSoFar = [
        ...passagesSoFar.filter(({ value }) => !replaced.has(value.document)),
        ...passages.map((line) => ({ ...line, period })),
      ];
      await write(period, "train", passages);
      if (sources.has("corpus")) await write(period, "corpus", passages);
      if (sources.has("cumulative"))
        await write(period, "cumulative", passagesSoFar, partsOf(passagesSoFar.map((line) => line.period)));
    }
    for (const side of ["eval", "validation"] as const) {
      const lines = questions.get(period)?.[side] ?? [];
      if (lines.length > 0) await write(period, side, lines);
    }
    done += statements.length;
    report(done);
  }
  return files;
}
