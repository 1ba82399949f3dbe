// Answers are stored by set. A state that can't be asked again keeps its answers to the rows that an edit left alone.

import { dirname } from "node:path";
import { pick, uniqBy } from "es-toolkit";
import { type FileSummary, fileName, kindOfFile } from "../core/manifest.js";
import type { ChainPlan } from "../core/plan.js";
import type { Scoring } from "../core/scoring.js";
import type { Case, CaseSet, PreparedTask } from "../core/task.js";
import { summaryEntry } from "../core/up-fields.js";
import { storedResult } from "../store/run/results.js";
import { digest } from "../support/files/hash.js";
import type { EvaluationContext } from "./context.js";

/** A set as it was before an edit. */
export interface SetVersion {
  summary: FileSummary;
  scoring: Scoring;
  /** A hash of each row's question, in order. */
  rows: string[];
}

type RunContext = Pick<EvaluationContext, "folder" | "job">;

/** All of a row that can decide its answer. The right answer is among that only where its loss is measured. */
export function questionHash(row: Case, { scorer }: Scoring): string {
  const question =
    "messages" in row
      ? [scorer === "loss" ? row.messages : row.messages.slice(0, -1), row.tools, row.chat_template_kwargs, row.case]
      : row.content_split;
  const copied = "copied" in row ? [row.copied] : [];
  return digest([question, pick(row, ["cik", "ticker", "company", "filingDate"]), ...copied]).slice(0, 16);
}

function storedVersions({ period, kind }: CaseSet, run: RunContext) {
  return storedResult<{ versions: SetVersion[] }>({ versionsOf: fileName(period, kind) }, run);
}

/** Oldest first. */
export async function earlierVersions(set: CaseSet, run: RunContext): Promise<SetVersion[]> {
  return (await storedVersions(set, run)).stored?.versions ?? [];
}

function isEdited(old: FileSummary, next: FileSummary | undefined): boolean {
  return (["content", "dates", "subjects", "copied"] as const).some((key) => old[key] !== next?.[key]);
}

/** Call while `task` can still read the JSONL of `old`, before that of `next` takes its place. */
export async function recordEditedSets(
  task: PreparedTask,
  old: ChainPlan,
  next: ChainPlan,
  run: RunContext,
): Promise<void> {
  for (const [file, summary] of Object.entries(old.data.files)) {
    const set = { period: dirname(file), kind: kindOfFile(file) };
    if (!["eval", "forward"].includes(set.kind) || !isEdited(summary, next.data.files[file])) continue;
    const { stored, store } = await storedVersions(set, run);
    const version: SetVersion = { summary: summaryEntry(summary), scoring: task.scoring(set), rows: [] };
    for await (const row of task.cases(set)) version.rows.push(questionHash(row, version.scoring));
    await store({ versions: uniqBy([...(stored?.versions ?? []), version], digest) });
  }
}
