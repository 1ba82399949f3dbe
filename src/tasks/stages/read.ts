// A stage's rows as people write them.

import type { Message, Tools } from "../../core/chat/messages.js";
import { BadFileError } from "../../support/errors.js";
import { parseJson, readText, textLines, textStream } from "../../support/files/text-files.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { LIMITS, STAGE_LIMIT } from "../../support/limits.js";
import { readHtml } from "../filings/documents/html.js";
import type { Scorer } from "../scoring/scorer.js";
import { expandSources, type OnUnread, type Source } from "../sources.js";
import { parseRow, RowFault } from "./fields.js";
import { type Chat, isLikeRow, readRow } from "./layouts.js";

const TEXT_FILE = /\.(txt|text|md|mdx|markdown|rst|adoc|tex|x?html?)(\.gz)?$/i;
const HTML_FILE = /\.x?html?(\.gz)?$/i;
const OTHER_FILE = /\.(pdf|docx?|rtf|odt|epub|pptx?|xls[xmb]?|ods|parquet|arrow|zip|tar|tgz)(\.gz)?$/i;
const JSON_FILE = /\.json(\.gz)?$/i;

/** A row of a stage, in any layout that a file may have. Fields that aren't read reach a scorer as `extra`. */
export interface TaskRow {
  id?: string | number;
  messages?: Message[];
  prompt?: string | Message[];
  completion?: string | number | Message[];
  text?: string;
  tools?: Tools;
  [other: string]: unknown;
}

type Rows = () => Iterable<TaskRow> | AsyncIterable<TaskRow> | Promise<Iterable<TaskRow>>;

/** A task of your own. */
export interface Task {
  train?: Rows;
  eval: Rows;
  /** In place of the stage's `scorer`. */
  score?: Scorer;
}

export type StageRow = { id: string | undefined; file: string; place: string | null } & (Chat | { text: string });

export function rowOf(value: unknown, file: string, place: string | null): StageRow {
  try {
    return { ...readRow(value), file, place };
  } catch (error) {
    throw error instanceof RowFault ? new BadFileError(file, place, error.message) : error;
  }
}

function refuseOtherKinds(path: string): void {
  const [, extension] = path.match(OTHER_FILE) ?? [];
  if (extension) throw new BadFileError(path, null, `.${extension} files aren't read. Save it as text or JSON lines`);
}

/** Whether a file is one JSON value. Its name doesn't say, since exporters put JSON lines in .json files and lists in .jsonl files. */
async function isOneValue(path: string): Promise<boolean> {
  for await (const piece of textStream(path)) {
    if (piece.trim()) return /^(\[|\{[ \t\r]*\n)/.test(piece.trimStart());
  }
  return false;
}

export async function* valuesIn(path: string): AsyncGenerator<[value: unknown, place: string | null]> {
  refuseOtherKinds(path);
  if (await isOneValue(path)) {
    const whole = parseJson(await readText(path), path, parseRow);
    if (!Array.isArray(whole)) yield [whole, null];
    else for (const [index, value] of whole.entries()) yield [value, `entry ${index + 1}`];
    return;
  }
  for await (const { text, line } of textLines(path))
    yield [parseJson(text, `${path}, line ${line},`, parseRow), `line ${line}`];
}

function overStageLimit(path: string): BadFileError {
  return new BadFileError(path, null, `it takes the stage over ${STAGE_LIMIT}. Split it into several stages`);
}

/** Counts before any row is parsed, since parsing too many would take minutes and gigabytes. */
async function checkSize(files: Source[], job: Job): Promise<void> {
  let size = 0;
  let lines = 0;
  for (const { path } of files) {
    refuseOtherKinds(path);
    const hasRowPerLine = !TEXT_FILE.test(path) && !(await isOneValue(path));
    for await (const piece of textStream(path)) {
      throwIfStopped(job);
      size += piece.length;
      if (hasRowPerLine) lines += piece.match(/\}\r?\n/g)?.length ?? 0;
      if (lines > LIMITS.stageRows || size > LIMITS.stageBytes) throw overStageLimit(path);
    }
  }
}

/** A text file is one document. */
export async function readStageFiles(
  sources: string | string[] | undefined,
  job: Job,
  onUnread?: OnUnread,
): Promise<StageRow[]> {
  const files = await expandSources(sources, ["jsonl", "ndjson", "json", "txt", "md"], job, onUnread);
  await checkSize(files, job);
  const rows: StageRow[] = [];
  for (const { path, inFolder } of files) {
    throwIfStopped(job);
    if (TEXT_FILE.test(path)) {
      const source = await readText(path);
      rows.push(rowOf({ text: HTML_FILE.test(path) ? readHtml(source).text : source }, path, null));
      continue;
    }
    const before = rows.length;
    for await (const [value, place] of valuesIn(path)) {
      // A data set's folder also has files that describe it, such as dataset_info.json.
      if (inFolder && JSON_FILE.test(path) && rows.length === before && !isLikeRow(value)) break;
      if (rows.push(rowOf(value, path, place)) > LIMITS.stageRows) throw overStageLimit(path);
    }
    if (rows.length === before) onUnread?.(path);
  }
  return rows;
}
