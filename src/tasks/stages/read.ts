// A stage's rows as people write them.
import type { Message, Tools } from "../../core/tokenizer.js";
import { BadFileError, GainchainError, InputError, messageOf } from "../../support/errors.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { loadModule, type OwnModule } from "../../support/own-module.js";
import { jsonLines, readJson, readText, textStream } from "../../support/text-files.js";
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
  for (const { path, inFolder } of await expandSources(sources, ["jsonl", "ndjson", "json", "txt", "md"], job)) {
    throwIfStopped(job);
    if (TEXT_FILE.test(path)) {
      rows.push(rowOf({ text: await readText(path) }, path, null));
      continue;
    }
    const before = rows.length;
    for await (const [value, place] of valuesIn(path)) {
      // A data set's folder also has files that describe it, such as dataset_info.json.
      if (inFolder && JSON_FILE.test(path) && rows.length === before && !isLikeRow(value)) break;
      rows.push(rowOf(value, path, place));
    }
  }
  return rows;
}

export function loadTask(module: OwnModule): Promise<TaskModule> {
  return loadModule<TaskModule>(
    module,
    "an object with a function eval, which gives rows",
    (task) => typeof task?.eval === "function",
  );
}

export async function readTaskRows(task: TaskModule, side: "train" | "eval", path: string): Promise<StageRow[]> {
  const rows: StageRow[] = [];
  try {
    for await (const value of (await task[side]?.()) ?? [])
      rows.push(rowOf(value, path, `${side} row ${rows.length + 1}`));
  } catch (error) {
    throw error instanceof GainchainError ? error : new InputError(`${side} of ${path} failed: ${messageOf(error)}`);
  }
  return rows;
}
