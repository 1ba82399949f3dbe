// Which finished phases a new plan would throw away, and why.

import { readdir } from "node:fs/promises";
import { uniq } from "es-toolkit";
import { type ChainPlan, isTrained, ownsCheckpoint, type Training, type TrainingIdentity } from "../core/plan.js";
import { finishedRecord, type PhaseRecord, readPhaseRecord } from "../store/run/records.js";
import type { RunFolder } from "../store/run/run-folder.js";
import { InputError, ifMissing } from "../support/errors.js";
import { digest } from "../support/files/hash.js";
import { count, counted, shown } from "../support/words.js";

export interface Replacement {
  phase: string;
  changes: string[];
}

export function replacementsText(folder: string, replacements: Replacement[]): string {
  return [
    `This recipe would replace ${counted(replacements.length, "finished phase")} in ${folder}:`,
    ...replacements.map(({ phase, changes }) => `  ${phase}: ${changes.join("; ")}`),
  ].join("\n");
}

export class ReplaceError extends InputError {
  override name = "ReplaceError";

  constructor(
    folder: string,
    readonly replacements: Replacement[],
  ) {
    const remedy = "Nothing was changed. Add --replace to go ahead, or --out to use another folder.";
    super(`${replacementsText(folder, replacements)}\n${remedy}`);
  }
}

/** The first difference among the parts of an identity that are only hashes, which a changed setting would explain. */
function hashedChange(before: TrainingIdentity, after: TrainingIdentity): string | undefined {
  if (digest([before.replay, before.outdated]) !== digest([after.replay, after.outdated]))
    return "the rows that it replays differ";
  if (before.writer !== after.writer) return "its writer, or the held-out questions that a writer wrote, differ";
  if (before.rule !== after.rule) return "its module, its scorer or the length of its answers differs";
  if (before.online !== after.online) return "the rows that it answers online, or how it is asked, differ";
  if (digest([before.kl]) !== digest([after.kl])) return "its anchors differ";
  const validatesAlike = before.stopping === after.stopping && before.selection === after.selection;
  if (before.parent !== after.parent || validatesAlike) return undefined;
  return "its validation rows, or how they are judged, differ";
}

export function changesBetween(old: PhaseRecord, next: Training, isFirst: boolean): string[] {
  const was: Record<string, unknown> = { ...old.settings };
  const is: Record<string, unknown> = { ...next.settings };
  const value = (setting: unknown): string => (setting === undefined ? "its default" : shown(setting));
  const keys = was.method === is.method ? uniq([...Object.keys(was), ...Object.keys(is)]) : ["method"];
  const changes = keys
    .filter((key) => key !== "saveEvery" && digest([was[key]]) !== digest([is[key]]))
    .map((key) => `${key} was ${value(was[key])} and is now ${value(is[key])}`);
  const before = old.identity;
  const after = next.identity;
  if (before.rows !== after.rows)
    changes.push(`its training rows differ (${count(old.rows)} then, ${count(next.rows)} now)`);
  if (before.maxTokens !== after.maxTokens) changes.push("data.maxTokens differs");
  if (before.setup.seed !== after.setup.seed)
    changes.push("its seed differs, by the recipe's seed or its place in the chain");
  if (before.dtype !== after.dtype) changes.push(`checkpoints.dtype was ${before.dtype} and is now ${after.dtype}`);
  if (before.handOver !== after.handOver)
    changes.push(`checkpoints.handOver was ${before.handOver ?? "merged"} and is now ${after.handOver ?? "merged"}`);
  const hashed = changes.length === 0 && hashedChange(before, after);
  if (hashed) changes.push(hashed);
  if (before.parent !== after.parent) changes.push(isFirst ? "the base model differs" : "it follows a changed phase");
  return changes;
}

/** Reads the phases' records, which hold even if run.json was lost. */
export async function findReplacements(folder: RunFolder, plan: ChainPlan): Promise<Replacement[]> {
  const replacements: Replacement[] = [];
  for (const name of ((await readdir(folder.phases).catch(ifMissing)) ?? []).sort()) {
    const record = await readPhaseRecord(folder.training(name));
    const phase = plan.phases.find((planned) => planned.name === name);
    // A user's copy of a phase isn't the run's to replace.
    if (!record || !(await folder.ledger.owns(folder.training(name).record))) continue;
    if (!phase || !isTrained(phase)) replacements.push({ phase: name, changes: ["it is no longer in the chain"] });
    else if (phase.training.id !== record.id) {
      replacements.push({ phase: name, changes: changesBetween(record, phase.training, phase === plan.phases[0]) });
    }
  }
  return replacements;
}

/** Refuses a plan that needs a pruned checkpoint, before anything is deleted for its sake. */
async function checkParentsRemain(folder: RunFolder, plan: ChainPlan): Promise<void> {
  let pruned: string | undefined;
  for (const phase of plan.phases.filter(isTrained)) {
    const record = await finishedRecord(folder.training(phase.name), phase.training);
    if (pruned && !record) {
      throw new InputError(
        `${phase.name} would start from the checkpoint of ${pruned}, which was pruned (checkpoints.keep) ` +
          "and is never rebuilt. Nothing was changed. Use --out to run the chain in another folder.",
      );
    }
    if (ownsCheckpoint(phase, record)) pruned = record?.pruned ? phase.name : undefined;
  }
}

/** What a plan replaces in a folder. Throws if it can't be followed there, or would lose work without `replace`. */
export async function allowedReplacements(
  folder: RunFolder,
  plan: ChainPlan,
  replace: boolean,
): Promise<Replacement[]> {
  const replacements = await findReplacements(folder, plan);
  await checkParentsRemain(folder, plan);
  for (const { phase } of replacements) await folder.ledger.checkUnread(folder.training(phase).root);
  if (replacements.length > 0 && !replace) throw new ReplaceError(folder.root, replacements);
  return replacements;
}
