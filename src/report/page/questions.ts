// The text of the rows that a page lists, which predictions don't hold.

import type { FileKind } from "../../core/manifest.js";
import { excerptsOf } from "../../evaluate/samples.js";
import type { Row } from "../../gain/prediction.js";
import { BadFileError } from "../../support/errors.js";
import { grouped } from "../../support/lists.js";
import { RunFiles } from "../progress/run-files.js";
import type { RunResults } from "../read.js";

/** The prepared files that an answered row may be in. */
const KINDS: FileKind[] = ["eval", "forward", "online"];

/** Undefined where the prepared data is gone or damaged, since a report must do without it. */
export type QuestionOf = (row: Row) => string | undefined;

export async function readQuestions({ folder, plan }: RunResults, rows: Row[]): Promise<QuestionOf> {
  const task = new RunFiles(folder).task(plan);
  const byPeriod = new Map<string, Map<string, string>>();
  for (const [period, asked] of grouped(rows, ({ evalSet }) => evalSet)) {
    const sets = KINDS.map((kind) => ({ period, kind })).filter((set) => task.summary(set));
    const excerpts = await excerptsOf(new Set(asked.map(({ id }) => id)), sets, task).catch((error) => {
      if (!(error instanceof BadFileError)) throw error;
    });
    if (excerpts) byPeriod.set(period, excerpts);
  }
  return ({ evalSet, id }) => byPeriod.get(evalSet)?.get(id);
}
