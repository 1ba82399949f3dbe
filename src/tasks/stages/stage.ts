// One stage or probe, from its sources to lines that are ready to be written.

import type { Dropped, Line } from "../../core/manifest.js";
import type { Scoring } from "../../core/scoring.js";
import { BadFileError, InputError } from "../../support/errors.js";
import { digest } from "../../support/hash.js";
import { type Job, throwIfStopped } from "../../support/job.js";
import { findModule } from "../../support/own-code/module.js";
import type { DataSettings } from "../filings/settings.js";
import { offersOf } from "../own/module.js";
import { capped } from "../sampling.js";
import { judgeOf } from "../scorer.js";
import { chatLine, heldOutText, type Shape, textLine } from "./lines.js";
import { readStageFiles, readTaskRows, type StageRow } from "./read.js";
import { scoringFor } from "./scoring.js";
import { MODULE, type StageSettings } from "./settings.js";

type Side = "train" | "eval";

const TOO_LONG = "longer than data.maxTokens";

export interface Stage extends Record<Side, { row: StageRow; lines: Line[] }[]> {
  name: string;
  scoring: Scoring;
  read: number;
  dropped: Dropped[];
}

function contentOf(row: StageRow): string {
  if ("text" in row) return digest(row.text);
  return digest([row.messages, row.tools, ...(row.chat_template_kwargs ? [row.chat_template_kwargs] : [])]);
}

/** For a `catch`: gives the row's place to what the template or the tokenizer says of it. */
function blaming({ file, place }: StageRow): (error: unknown) => never {
  return (error) => {
    if (error instanceof BadFileError || !(error instanceof InputError)) throw error;
    throw new BadFileError(file, place, error.message.replace(/\.$/, ""));
  };
}

async function readSides(
  settings: StageSettings,
  job: Job,
): Promise<{ rows: Record<Side, StageRow[]>; scoring: Scoring }> {
  const source = settings.task ? await findModule(settings.task) : undefined;
  const task = source && (await offersOf(source, "rows", job));
  const read = async (side: Side): Promise<StageRow[]> => [
    ...(await readStageFiles(settings[side], job)),
    ...(task ? await readTaskRows(source, side, job) : []),
  ];
  const rows = { train: await read("train"), eval: await read("eval") };
  const { scorer } = settings;
  const module = scorer && MODULE.test(scorer) ? await findModule(scorer) : !scorer && task?.score ? source : undefined;
  const scoring = scoringFor(settings, rows, module);
  await judgeOf(scoring, job);
  return { rows, scoring };
}

/** A chat that is too long is dropped and counted: no part of a stranger's prompt is known to be safe to cut. */
export async function readStage(
  settings: StageSettings,
  data: DataSettings,
  seed: number,
  shape: Shape,
  job: Job,
): Promise<Stage> {
  const { rows, scoring } = await readSides(settings, job);
  const stage: Stage = {
    name: settings.name,
    scoring,
    train: [],
    eval: [],
    read: rows.train.length + rows.eval.length,
    dropped: [],
  };
  for (const side of ["train", "eval"] as const) {
    const [contents, uses] = [new Set<string>(), new Map<string, number>()];
    const drop = ({ file, place }: StageRow, id: string, reason: string): number =>
      stage.dropped.push({ id, filingDate: null, reason, file, place });
    const named = rows[side].flatMap((row) => {
      const content = contentOf(row);
      const id = row.id ?? content.slice(0, 12);
      // Twice in training is emphasis. Twice in evaluation would narrow the interval for nothing.
      if (side === "eval" && contents.has(content) && drop(row, id, "duplicate")) return [];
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
        const lines = side === "eval" ? heldOutText(row.text, id, shape) : Promise.all([textLine(row.text, id, shape)]);
        stage[side].push({ row, lines: await lines.catch(blaming(row)) });
        continue;
      }
      const chat = await chatLine(row, id, scoring, shape).catch(blaming(row));
      if (!chat) {
        drop(row, id, TOO_LONG);
        continue;
      }
      const { answerTokens, ...line } = chat;
      scoring.answerTokens = Math.max(scoring.answerTokens ?? 0, answerTokens);
      stage[side].push({ row, lines: [line] });
    }
    if (stage[side].length === 0 && (side === "eval" || rows.train.length > 0)) {
      throw new InputError(
        rows[side].length > 0
          ? `Every ${side} row is ${TOO_LONG}, which is ${shape.maxTokens}. Raise it.`
          : "It has no eval rows. Give it eval or task.",
      );
    }
  }
  return stage;
}
