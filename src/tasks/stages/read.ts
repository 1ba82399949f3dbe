// A stage's rows as people write them.

import type { Message, Tools } from "../../core/tokenizer.js";
import { BadFileError } from "../../support/errors.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { LIMITS, STAGE_LIMIT } from "../../support/limits.js";
import type { OwnModule } from "../../support/own-code/module.js";
import { jsonLines, readJson, readText, textStream } from "../../support/text-files.js";
import { ownRows } from "../own/module.js";
import type { Scorer } from "../scorer.js";
import { expandSources } from "../sources.js";
import { RowFault } from "./fields.js";
import { type Chat, isLikeRow, readRow } from "./layouts.js";

const TEXT_FILE = /\.(txt|md)(\.gz)?$/i;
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
export interface TaskModule {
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

/** By its start and not its name, since exporters put JSON lines in .json files and lists in .jsonl files. */
async function isOneValue(path: string): Promise<boolean> {
  for await (const piece of textStream(path)) {
    if (piece.trim()) return /^(\[|\{[ \t\r]*\n)/.test(piece.trimStart());
  }
  return false;
}

async function* valuesIn(path: string): AsyncGenerator<[value: unknown, place: string | null]> {
  if (await isOneValue(path)) {
    const whole = await readJson(path);
    if (!Array.isArray(whole)) yield [whole, null];
    else for (const [index, value] of whole.entries()) yield [value, `entry ${index + 1}`];
  } else for await (const { value, line } of jsonLines(path)) yield [value, `line ${line}`];
}

/** A text file is one document. */
export async function readStageFiles(sources: string | string[] | undefined, job: Job): Promise<StageRow[]> {
  const rows: StageRow[] = [];
  let size = 0;
  function take(value: unknown, path: string, place: string | null): void {
    const row = rowOf(value, path, place);
    size += JSON.stringify(value).length;
    if (rows.push(row) <= LIMITS.stageRows && size <= LIMITS.stageBytes) return;
    throw new BadFileError(path, place, `it takes the stage over ${STAGE_LIMIT}. Split it into several stages`);
  }
  for (const { path, inFolder } of await expandSources(sources, ["jsonl", "ndjson", "json", "txt", "md"], job)) {
    throwIfStopped(job);
    if (TEXT_FILE.test(path)) {
      take({ text: await readText(path) }, path, null);
      continue;
    }
    const before = rows.length;
    for await (const [value, place] of valuesIn(path)) {
      // A data set's folder also has files that describe it, such as dataset_info.json.
      if (inFolder && JSON_FILE.test(path) && rows.length === before && !isLikeRow(value)) break;
      take(value, path, place);
    }
  }
  return rows;
}

export async function readTaskRows(task: OwnModule, side: "train" | "eval", job: Job): Promise<StageRow[]> {
  return (await ownRows(task, side, job)).map((value, row) => rowOf(value, task.path, `${side} row ${row + 1}`));
}
