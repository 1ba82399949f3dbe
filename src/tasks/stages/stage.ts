// One stage or probe, from its sources to lines that are ready to be written.

import type { Dropped, Line } from "../../core/manifest.js";
import type { TextLine } from "../../core/rows.js";
import type { Scoring } from "../../core/scoring.js";
import { BadFileError, InputError } from "../../support/errors.js";
import { digest } from "../../support/files/hash.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { findModule } from "../../support/user-code/module.js";
import { shown } from "../../support/words.js";
import type { DataSettings } from "../filings/settings.js";
import { capped, isValidation } from "../sampling.js";
import { judgeOf } from "../scoring/scorer.js";
import { placeText, unreadWarnings } from "../sources.js";
import { offersOf, userRows } from "../user/module.js";
import { chatLine, heldOutText, type Shape, textLine } from "./lines.js";
import { readStageFiles, rowOf, type StageRow } from "./read.js";
import { scoringFor } from "./scoring.js";
import { MODULE, type StageSettings } from "./settings.js";

type Side = "train" | "eval";

const UNREAD =
  "From a folder, JSON files with rows, .txt and .md are read. To read HTML or other text too, name it, as with a glob.";
const TOO_LONG = "longer than data.maxTokens";

export interface Stage extends Record<Side | "validation", { row: StageRow; lines: Line[] }[]> {
  name: string;
  scoring: Scoring;
  read: number;
  dropped: Dropped[];
  /** An environment has these in place of rows. */
  cases?: Record<Side | "validation", Line[]>;
  warnings: string[];
}

function contentOf(row: StageRow): string {
  if ("text" in row) return digest(row.text);
  return digest([row.messages, row.tools, ...(row.chat_template_kwargs ? [row.chat_template_kwargs] : [])]);
}

/** A corrected row beside the one that it corrects would be learned, or scored, along with it. */
function refuseConflicts(rows: StageRow[]): void {
  const firstWithId = new Map<string, StageRow>();
  const wholeOf = (row: StageRow): string => digest([contentOf(row), "extra" in row && row.extra]);
  for (const row of rows) {
    if (!row.id) continue;
    const first = firstWithId.get(row.id) ?? row;
    firstWithId.set(row.id, first);
    if (first === row || wholeOf(first) === wholeOf(row)) continue;
    const conflict = `its id, ${shown(row.id)}, is also that of ${placeText(first.file, first.place)}, whose content differs`;
    const remedy = "Remove one, or set data.idConflicts to allow if both are meant";
    throw new BadFileError(row.file, row.place, `${conflict}. ${remedy}`);
  }
}

/** For a `catch`: adds the row's file and line to an error from the template or the tokenizer. */
function locatingErrors({ file, place }: StageRow): (error: unknown) => never {
  return (error) => {
    if (error instanceof BadFileError || !(error instanceof InputError)) throw error;
    throw new BadFileError(file, place, error.message.replace(/\.$/, ""));
  };
}

async function readSides(
  settings: StageSettings,
  data: DataSettings,
  job: Job,
): Promise<{ rows: Record<Side, StageRow[]>; scoring: Scoring; warnings: string[] }> {
  const unread: string[] = [];
  const source = settings.task ? await findModule(settings.task, job) : undefined;
  const task = source && (await offersOf(source, "rows", job));
  async function read(side: Side): Promise<StageRow[]> {
    const fromFiles = await readStageFiles(settings[side], job, (path) => unread.push(path));
    if (!source) return fromFiles;
    const values = await userRows(source, side, job);
    return fromFiles.concat(values.map((value, index) => rowOf(value, source.path, `${side} row ${index + 1}`)));
  }
  const rows = { train: await read("train"), eval: await read("eval") };
  const { scorer } = settings;
  const module =
    scorer && MODULE.test(scorer) ? await findModule(scorer, job) : !scorer && task?.score ? source : undefined;
  const scoring = scoringFor(settings, rows, module, data);
  await judgeOf(scoring, job);
  const used = new Set([source?.path, module?.path, ...[...rows.train, ...rows.eval].map(({ file }) => file)]);
  const ignored = unread.filter((path) => !used.has(path));
  return { rows, scoring, warnings: unreadWarnings(settings.name, ignored, UNREAD) };
}

/** Splits a text between training and validation piece by piece, since a stage may be one long document. */
async function splitText(
  row: Extract<StageRow, { text: string }>,
  id: string,
  stage: Stage,
  isSetAside: (key: string) => boolean,
  shape: Shape,
): Promise<void> {
  for (const piece of await heldOutText(row.text, id, shape)) {
    const text = (piece.value as TextLine).content_split;
    if (isSetAside(digest(text))) stage.validation.push({ row: { ...row, text }, lines: [piece] });
    else stage.train.push({ row: { ...row, text }, lines: [await textLine(text, piece.value.id, shape)] });
  }
}

/** A chat that is too long is dropped and counted: no part of a stranger's prompt is known to be safe to cut. */
export async function readStage(
  settings: StageSettings,
  data: DataSettings,
  seed: number,
  shape: Shape,
  job: Job,
): Promise<Stage> {
  const misplaced = (["episodes", "actor"] as const).find((key) => settings[key]);
  if (misplaced) throw new InputError(`It has ${misplaced}, which is for an environment. Remove it.`);
  const { rows, scoring, warnings } = await readSides(settings, data, job);
  const stage: Stage = {
    name: settings.name,
    scoring,
    train: [],
    validation: [],
    eval: [],
    read: rows.train.length + rows.eval.length,
    dropped: [],
    warnings,
  };
  const isSetAside = (key: string): boolean => isValidation(key, data.validation, seed);
  let longestAnswer = 0;
  for (const side of ["train", "eval"] as const) {
    if (data.idConflicts === "refuse") refuseConflicts(rows[side]);
    const contents = new Set<string>();
    const uses = new Map<string, number>();
    const drop = ({ file, place }: StageRow, id: string, reason: string): number =>
      stage.dropped.push({ id, filingDate: null, reason, file, place });
    const named = rows[side].flatMap((row) => {
      const content = contentOf(row);
      const id = row.id ?? content.slice(0, 12);
      // Twice in training is emphasis. Twice in evaluation would narrow the interval for nothing.
      if (side === "eval" && contents.has(content)) {
        drop(row, id, "duplicate");
        return [];
      }
      contents.add(content);
      const use = (uses.get(id) ?? 0) + 1;
      uses.set(id, use);
      return { row, id: use > 1 ? `${id}~${use}` : id };
    });
    for (const { row, id } of capped(named, data[side], seed)) {
      throwIfStopped(job);
      if ("text" in row) {
        if (side === "eval" && scoring.scorer !== "loss")
          throw new BadFileError(row.file, row.place, "it is plain text, which only the loss scorer can score");
        if (side === "train" && data.validation) {
          await splitText(row, id, stage, isSetAside, shape).catch(locatingErrors(row));
          continue;
        }
        const lines = side === "eval" ? heldOutText(row.text, id, shape) : Promise.all([textLine(row.text, id, shape)]);
        stage[side].push({ row, lines: await lines.catch(locatingErrors(row)) });
        continue;
      }
      const chat = await chatLine(row, id, scoring, shape).catch(locatingErrors(row));
      if (!chat) {
        drop(row, id, TOO_LONG);
        continue;
      }
      const { answerTokens, ...line } = chat;
      scoring.answerTokens = Math.max(scoring.answerTokens ?? 0, answerTokens);
      if (side === "train") longestAnswer = Math.max(longestAnswer, answerTokens);
      // The split hashes the question, so that a repeated one is always on the same side, even in another stage.
      const isAside = side === "train" && isSetAside(digest(row.messages.slice(0, -1)));
      stage[isAside ? "validation" : side].push({ row, lines: [line] });
    }
    if (side === "train" && stage.train.length === 0 && stage.validation.length > 0)
      throw new InputError("All its training rows are set aside. Lower data.validation, or add rows.");
    if (stage[side].length === 0 && (side === "eval" || rows.train.length > 0)) {
      throw new InputError(
        rows[side].length > 0
          ? `Every ${side} row is ${TOO_LONG}, which is ${shape.maxTokens}. Raise it.`
          : "It has no eval rows. Give it eval, task or environment.",
      );
    }
  }
  if (data.validation && rows.train.length > 0) {
    const { labels } = scoringFor({ ...settings, scorer: scoring.scorer }, { ...rows, eval: [] }, scoring.module, data);
    scoring.trainingSide = { labels, answerTokens: longestAnswer };
  }
  return stage;
}
