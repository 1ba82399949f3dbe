// The runs of a recipe with `seeds` or `sweep`, in turn.

import { outcomeOf, type RunOutcome } from "../../chain/acceptances.js";
import type { ChainEvent } from "../../chain/context.js";
import { type ChainPlan, pinnedModels } from "../../core/plan.js";
import { dryPlan } from "../../recipe/plan/dry-plan.js";
import { type MemberDraft, readRecipe } from "../../recipe/read.js";
import type { Recipe } from "../../recipe/schema.js";
import { reportSweep } from "../../report/report.js";
import { readRunRecord } from "../../store/run/records.js";
import { FORMAT_VERSION, RunFolder } from "../../store/run/run-folder.js";
import { checkIsOurs, RunBusyError } from "../../store/run/run-lock.js";
import { followsSweep, type Member, type Sweep, type SweepFolder, type SweepRecord } from "../../store/run/sweep.js";
import { DiskFullError, GainchainError, InputError, StoppedError } from "../../support/errors.js";
import type { Job } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { counted } from "../../support/words.js";
import { type ResumeOptions, type RunResult, resumeRun, startRun } from "./one-run.js";

/** Checks every run before any starts, and then records them. */
export async function recordSweep(
  folder: SweepFolder,
  members: MemberDraft[],
  replace: boolean | undefined,
  job: Job,
): Promise<{ record: SweepRecord; plans: ChainPlan[] }> {
  const old = await folder.read();
  const single = new RunFolder(folder.root);
  if (await single.ledger.owns(single.record)) {
    throw new InputError(
      `${folder.root} holds a single run, but this recipe has seeds or a sweep. Choose another folder with --out.`,
    );
  }
  if (!old) await checkIsOurs(single);
  const runs = members.map((member) => ({ draft: member.draft, folder: folder.run(member) }));
  const plans = await dryPlan(runs, { replace, pinned: old?.models }, job);
  const record = {
    formatVersion: FORMAT_VERSION,
    name: at(members, 0).draft.recipe.name,
    models: [...new Map(plans.flatMap(pinnedModels).map((model) => [model.source, model])).values()],
    runs: members.map(({ folder, variant, draft }) => ({ folder, variant, recipe: draft.recipe })),
    keptDefaults: at(members, 0).draft.keptDefaults,
  };
  await folder.write(record);
  return { record, plans };
}

/** `results` are by the run's folder, which is put before each of its phases' names. */
function sweepOutcome(results: Map<string, RunOutcome>): RunOutcome {
  const all = (key: "accepted" | "refused"): string[] =>
    [...results].flatMap(([run, result]) => result[key].map((phase) => `${run}/${phase}`));
  const onAcceptFailures = [...results.values()].flatMap((result) => result.onAcceptFailures);
  return outcomeOf({ accepted: all("accepted"), refused: all("refused"), onAcceptFailures });
}

/** One variant's failure, such as a learning rate that diverges, doesn't hold up the rest. */
async function runInTurn(
  { folder, record }: Sweep,
  job: Job<ChainEvent>,
  runOne: (member: Member, position: number) => Promise<RunResult>,
): Promise<RunResult> {
  job.emit({ type: "sweep", folder: folder.root, runs: record.runs.map((member) => member.folder) });
  const failures: string[] = [];
  const results = new Map<string, RunResult>();
  for (const [position, member] of record.runs.entries()) {
    job.emit({ type: "info", message: `Run ${position + 1} of ${record.runs.length}: ${member.folder}` });
    const result = await runOne(member, position).catch((error) => {
      const stopsAll = [StoppedError, DiskFullError, RunBusyError, InputError].some((kind) => error instanceof kind);
      if (stopsAll || !(error instanceof GainchainError)) throw error;
      failures.push(`${member.folder}: ${error.message}`);
      job.emit({ type: "warning", message: `${member.folder} failed. ${error.message}` });
    });
    if (result) results.set(member.folder, result);
  }
  if (failures.length === 0) return { ...(await reportSweep({ folder, record }, job)), ...sweepOutcome(results) };
  throw new GainchainError(
    [`${counted(failures.length, "run")} of ${record.runs.length} failed:`, ...failures].join("\n  "),
  );
}

export async function startSweep(
  folder: SweepFolder,
  members: MemberDraft[],
  options: ResumeOptions,
  job: Job<ChainEvent>,
): Promise<RunResult> {
  const { record } = await recordSweep(folder, members, options.replace, job);
  return runInTurn({ folder, record }, job, (member, position) =>
    startRun(folder.run(member), at(members, position).draft, undefined, options, job),
  );
}

export async function resumeSweep(
  { folder, record }: Sweep<Recipe>,
  options: ResumeOptions,
  job: Job<ChainEvent>,
): Promise<RunResult> {
  const members: MemberDraft[] = [];
  for (const member of record.runs)
    members.push({ ...member, draft: await readRecipe(member.recipe, options.set, record.keptDefaults) });
  const isSame = members.every(
    ({ draft }, position) => !draft.problems.any && followsSweep(draft.recipe, at(record.runs, position)),
  );
  if (!isSame) return startSweep(folder, members, options, job);
  const runs = members.map(({ folder, variant, draft }) => ({ folder, variant, recipe: draft.recipe }));
  await folder.write({ ...record, runs });
  return runInTurn({ folder, record: { ...record, runs } }, job, async (member, position) => {
    const runRecord = await readRunRecord(folder.run(member));
    return runRecord && followsSweep(runRecord.recipe, member)
      ? resumeRun(folder.run(member), options, job)
      : startRun(folder.run(member), at(members, position).draft, undefined, options, job);
  });
}
