// Reads a user's questions, and finds the document that each is about.

import { basename } from "node:path";
import { attempt, uniq } from "es-toolkit";
import type { Dropped } from "../../core/manifest.js";
import { BadFileError, InputError } from "../../support/errors.js";
import type { Job } from "../../support/job.js";
import { grouped } from "../../support/lists.js";
import { briefly, counted, listed, shown } from "../../support/words.js";
import type { FindHeader } from "../filings/tables/csv.js";
import { openTable, TABLE_EXTENSIONS } from "../filings/tables/open-table.js";
import { catchBadFile, findColumns, type Row } from "../filings/tables/table.js";
import { expandSources, placeText } from "../sources.js";
import type { Entry } from "./listing.js";
import type { Question } from "./question.js";

type Named = Pick<Entry, "id" | "file">;

const MOST_FAULTS_SHOWN = 10;
const UNKNOWN = "a question on a document that wasn't read";
const EXTENSION = /\.[a-z][a-z\d]{1,7}(\.gz)?$/i;
const COLUMNS = { document: "document", question: "question", answer: "answer", aliases: "aliases" };
const REQUIRED = ["document", "question", "answer"] as const;

const findHeader: FindHeader = {
  at: ([names = []]) => (findColumns(names, COLUMNS, {}).question ? { names, height: 1 } : undefined),
  wanted: listed(REQUIRED),
};

function nameKey(name: string): string {
  return name.normalize().replaceAll("\\", "/").replace(/^\.\//, "");
}

/** Returns the ids of the documents that a name may mean. A whole id wins over any shorter form. */
function finderOf(documents: Named[]): (name: string) => string[] {
  const ids = new Set(documents.map(({ id }) => id));
  const names = documents.flatMap(({ id, file }) => {
    const paths = [id, basename(id), ...(file ? [basename(file)] : [])].map(nameKey);
    return uniq([...paths, ...paths.map((path) => path.replace(EXTENSION, ""))]).map((name) => ({ name, id }));
  });
  const byName = grouped(names, ({ name }) => name);
  return (name) => (ids.has(name) ? [name] : (byName.get(nameKey(name)) ?? []).map(({ id }) => id));
}

function textOf(cell: unknown): string | undefined {
  return ["string", "number", "bigint"].includes(typeof cell) ? String(cell).trim() : undefined;
}

/** A CSV's cell has them as a JSON list, or separated by "|". */
function aliasesIn(cell: unknown): unknown[] {
  if (typeof cell !== "string") return [cell ?? []].flat();
  const [, parsed] = cell.startsWith("[") ? attempt(() => JSON.parse(cell)) : [];
  return Array.isArray(parsed) ? parsed : cell.split("|");
}

/** Its `document` is still as the user wrote it. */
function questionOf({ cells, place }: Row, path: string): Question {
  const columns = findColumns(Object.keys(cells), COLUMNS, {});
  function required(field: (typeof REQUIRED)[number]): string {
    const cell = cells[columns[field] ?? field];
    const text = textOf(cell ?? "");
    if (text) return text;
    const fault = text === "" ? `it has no ${field}` : `its ${field} is ${shown(cell)}, but must be text`;
    throw new BadFileError(path, place, fault);
  }
  const listedAliases = cells[columns.aliases ?? "aliases"];
  const aliases = aliasesIn(listedAliases).map(textOf);
  if (aliases.includes(undefined))
    throw new BadFileError(path, place, `its aliases are ${shown(listedAliases)}, but must be a list of texts`);
  return {
    document: required("document"),
    question: required("question"),
    answer: required("answer"),
    aliases: aliases.flatMap((alias) => alias || []),
  };
}

interface UserQuestions {
  questions: Question[];
  dropped: Dropped[];
  warnings: string[];
}

/** A malformed row is an error. A question on an unknown document is dropped, since that may be yet to arrive. */
export async function readQuestions(sources: string | string[], documents: Named[], job: Job): Promise<UserQuestions> {
  const find = finderOf(documents);
  const questions = new Map<string, Question>();
  const dropped: Dropped[] = [];
  const faults: string[] = [];
  const onBad = ({ message }: BadFileError): number => faults.push(message);
  for (const { path } of await expandSources(sources, TABLE_EXTENSIONS, job)) {
    for await (const row of (await openTable(path, "utf-8", findHeader)).rows(onBad)) {
      await catchBadFile(onBad, async () => {
        const question = questionOf(row, path);
        const ids = find(question.document);
        const [document] = ids;
        if (ids.length > 1) {
          const fault = `its document, ${shown(question.document)}, may be any of ${briefly(ids)}. Name one in full`;
          throw new BadFileError(path, row.place, fault);
        }
        if (document === undefined) {
          dropped.push({ id: question.document, filingDate: null, reason: UNKNOWN, file: path, place: row.place });
          return;
        }
        const key = `${document}\n${question.question}`;
        const earlier = questions.get(key);
        if (earlier && earlier.answer !== question.answer) {
          const fault = `an earlier row has the same question with the answer ${shown(earlier.answer)}. Keep one, with aliases`;
          throw new BadFileError(path, row.place, fault);
        }
        questions.set(key, earlier ?? { ...question, document });
      });
    }
  }
  if (faults.length > 0) {
    const more = faults.length > MOST_FAULTS_SHOWN ? [`and ${faults.length - MOST_FAULTS_SHOWN} more.`] : [];
    throw new InputError([...faults.slice(0, MOST_FAULTS_SHOWN), ...more].join("\n    "));
  }
  const unknown = [...grouped(dropped, ({ id }) => id)].map(
    ([name, [first]]) => `${shown(name)} (${first && placeText(basename(first.file), first.place)})`,
  );
  if (questions.size === 0 && dropped.length === 0) throw new InputError(`${sources} has no questions.`);
  if (questions.size === 0)
    throw new InputError(
      `No question names a document that was read, such as ${documents[0]?.id}. They name ${briefly(unknown)}.`,
    );
  const warning = `Dropped ${counted(dropped.length, "question")} on documents that weren't read: ${briefly(unknown)}.`;
  return { questions: [...questions.values()], dropped, warnings: dropped.length > 0 ? [warning] : [] };
}
