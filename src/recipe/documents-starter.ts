// A first recipe for a user's documents, and how a folder of them is told from one of filings or of chats.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { attempt, countBy, maxBy, uniq } from "es-toolkit";
import { InputError, ifBadInput, messageOf } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { at } from "../support/lists.js";
import { shuffled } from "../support/random.js";
import { counted, listed } from "../support/words.js";
import type { Document } from "../tasks/documents/document.js";
import { type DocumentFile, documentFiles } from "../tasks/documents/read/files.js";
import { readDocuments, unreadableWarnings } from "../tasks/documents/read/read-documents.js";
import { withoutRepeats } from "../tasks/documents/read/repeats.js";
import { statementsOf } from "../tasks/documents/read/statements.js";
import { readQuestions } from "../tasks/documents/user-questions.js";
import { PERIOD_KINDS, periodOf, today } from "../tasks/filings/dates.js";
import { readDocument } from "../tasks/filings/documents/document.js";
import { FILING_COLUMNS } from "../tasks/filings/read/row-facts.js";
import { jsonRows } from "../tasks/filings/tables/json.js";
import { findColumns } from "../tasks/filings/tables/table.js";
import { readRow } from "../tasks/stages/layouts.js";
import { readRecipe } from "./read.js";
import { type Starter, sizeFor } from "./starter.js";

type Contents = "documents" | "filings" | "chats";

const SAMPLED_FILES = 9;
const ENOUGH_PERIODS = 3;
const QUESTIONS_FILE = "questions.jsonl";

/** Undefined for a file that shows nothing, such as an image, a table of prices or the questions on documents. */
async function contentsOfFile({ path, extension }: DocumentFile): Promise<Contents | undefined> {
  if (/^(?:md|markdown|mdx|rst|pdf)$/.test(extension)) return "documents";
  if (/^(?:txt|x?html?|)$/.test(extension)) {
    const { stated } = await readDocument(path, "utf-8");
    return stated.form ? "filings" : "documents";
  }
  if (!extension.includes("json")) return undefined;
  for await (const { cells } of jsonRows(path, "utf-8", extension === "json", () => {})) {
    const { cik, form, filingDate = "date" } = findColumns(Object.keys(cells), FILING_COLUMNS, {});
    if (cik || form || /fil/i.test(filingDate)) return "filings";
    if ("document" in cells && "question" in cells) return undefined;
    const [, row] = attempt(() => readRow(cells));
    return row && "messages" in row ? "chats" : "documents";
  }
  return undefined;
}

/** What most of a sample of the files hold. */
export async function contentsOf(sources: string[], job: Job): Promise<Contents | undefined> {
  const found: Contents[] = [];
  for (const file of shuffled(await documentFiles(sources, [], job), "init")) {
    const contents = await contentsOfFile(file).catch(ifBadInput);
    if (contents) found.push(contents);
    if (found.length === SAMPLED_FILES) break;
  }
  const counts = countBy(found, (contents) => contents);
  return maxBy(found, (contents) => counts[contents]);
}

/** The longest kind of period that gives enough of them, or else the most. None is shorter than the dates allow. */
function periodsFor(documents: Document[]) {
  const precisions = new Set(documents.map(({ datedTo = "month" }) => datedTo));
  const vaguest = PERIOD_KINDS.findIndex((kind) => precisions.has(kind));
  const choices = PERIOD_KINDS.slice(0, vaguest + 1).map((period) => ({
    period,
    names: uniq(documents.map(({ date }) => periodOf(date, period))),
  }));
  const shortest = at(choices, vaguest);
  // Documents of one month will most likely be followed by the next month's.
  if (shortest.names.length === 1) return shortest;
  return maxBy(choices, ({ names }) => Math.min(names.length, ENOUGH_PERIODS)) ?? shortest;
}

/** The questions file in a named folder or beside it, if it asks about these documents. */
async function questionsFor(sources: string[], documents: Document[], job: Job): Promise<string | undefined> {
  const candidates = sources.flatMap((source) => [join(source, QUESTIONS_FILE), join(source, "..", QUESTIONS_FILE)]);
  for (const path of uniq(candidates).filter(existsSync)) {
    try {
      await readQuestions(path, documents, job);
      return path;
    } catch (error) {
      ifBadInput(error);
      job.emit({ type: "warning", message: `The recipe doesn't use ${path}. ${messageOf(error)}` });
    }
  }
  return undefined;
}

export async function documentsStarterFor(files: string[], job: Job): Promise<Starter> {
  const { documents, unreadable } = await readDocuments(files, job);
  const warnings = unreadableWarnings(unreadable);
  const statements = withoutRepeats(documents.flatMap(statementsOf));
  if (statements.length === 0)
    throw new InputError([`No document with a sentence to learn is in ${listed(files)}.`, ...warnings].join("\n  "));
  for (const message of warnings) job.emit({ type: "warning", message });
  const { period, names } = periodsFor(documents);
  const questions = await questionsFor(files, documents, job);
  const { recipe: base } = await readRecipe({ model: "none", documents: { files } });
  const { size, reason } = await sizeFor(base, job);
  const span = uniq([names[0], names.at(-1)]).join(" to ");
  const isOnlyOpenPeriod = names.length === 1 && at(names, 0) >= periodOf(today(), period);
  return {
    recipe: {
      model: size.model,
      documents: { files, period, ...(questions && { questions }) },
      phases: [{ periods: "all", method: "study" }],
      evaluate: { controls: ["retrieval", "open-book"] },
      checkpoints: { handOver: "adapter" },
      ...(isOnlyOpenPeriod && { watch: { takeOpen: true } }),
    },
    reasons: {
      model: reason,
      "documents.period": `the documents are of ${span}`,
      "documents.questions": "never trained on",
      "phases.0.periods": "run it again to learn a new period",
      "evaluate.controls": "what you might do in place of training",
      "checkpoints.handOver": "a phase stores only what it changed",
      "watch.takeOpen": `${span} isn't over. Remove this before you run it on a schedule`,
    },
    description:
      `It studies ${counted(statements.length, "statement")} of ${counted(documents.length, "document")}, in ${counted(names.length, period)}, with ${size.model}.` +
      (questions ? "" : " For a fair measure, add your own questions under documents.questions."),
  };
}
