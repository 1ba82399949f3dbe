// A trained state, wherever a user has it: in a run, as a checkpoint, as an export or on the Hub.

import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { omit, pick, sumBy } from "es-toolkit";
import { fileName, isCurrentAfter, outdatedBy } from "../../core/manifest.js";
import type { Memory } from "../../core/memory.js";
import type { ChainPlan, PlannedModel } from "../../core/plan.js";
import type { Retrievable } from "../../core/retrieval/retriever.js";
import type { Statement } from "../../core/statements.js";
import { USAGE_FILE } from "../../engines/checkpoint/files.js";
import type { OpenedCheckpoint } from "../../engines/contract.js";
import { loadingOf } from "../../hub/bases.js";
import { baseOf, findModel, folderOf, modelSource, type PinnedModel, publicName } from "../../hub/models.js";
import { modelOfLearner } from "../../recipe/plan/inspect-model.js";
import type { Recipe } from "../../recipe/schema.js";
import { LearnerFolder } from "../../store/learners/folder.js";
import { asKept } from "../../store/ownership/kept-models.js";
import { checkpointOwner, deployedChain } from "../../store/run/deployed/latest.js";
import { stateName, untilRollback } from "../../store/run/deployed/rollback.js";
import {
  type FinishedPhase,
  finishedPhases,
  namesOf,
  type PhaseRecord,
  requireRunRecord,
} from "../../store/run/records.js";
import { FORMAT_VERSION, RunFolder, type TrainingFolder } from "../../store/run/run-folder.js";
import { sweepAt } from "../../store/run/sweep.js";
import { findWhole, hasExactState } from "../../store/run/whole-checkpoint.js";
import { InputError } from "../../support/errors.js";
import { findDamage } from "../../support/files/hash.js";
import { jsonLines } from "../../support/files/text-files.js";
import type { Job } from "../../support/job.js";
import { resolveFrom } from "../../support/places.js";
import { type PortableMemory, readUsage, type Usage, usageOf } from "./usage.js";

export const LEARNER_START = "start";

export interface SourceOptions {
  /** Of a run, by default its latest finished one, or the one that it was rolled back to. Of a learner, `start` is the state that it began from. */
  phase?: string | undefined;
}

export interface PlannedRun {
  run: RunFolder;
  recipe: Recipe;
  plan: ChainPlan;
}

export interface Source extends OpenedCheckpoint {
  /** Its weights as a folder, or as a Hub id at the commit that a run has pinned. */
  named: Pick<PinnedModel, "source" | "revision"> & Partial<PinnedModel>;
  /** Null for a checkpoint that came from elsewhere. */
  usage: Usage | null;
  /** The recipe's chat template, for a state whose weights are still the base model's. */
  template?: string | undefined;
  /** Set if it is a phase of a run. */
  origin?: { run: RunFolder; phase: string; chain: FinishedPhase[] };
  /** For a run's exact state: finds its whole checkpoint, for a reader that takes no other. */
  whole?: (() => Promise<Source>) | undefined;
}

async function wholeOf(files: TrainingFolder, { digest }: PhaseRecord, job: Job): Promise<string> {
  const whole = await findWhole(files, digest, job);
  if (whole && !whole.damage) return files.model;
  const fault = whole?.damage ?? `${files.model} isn't there yet, or gave way on a full disk`;
  throw new InputError(`${fault}. Resuming the run writes it, and so does "gainchain export --format merged".`);
}

/** A run's memory only names the periods that it retrieves from, so this reads their statements. */
async function portable(
  { retrieval, ...memory }: Memory,
  run: RunFolder,
  { data }: ChainPlan,
  job: Job,
): Promise<PortableMemory> {
  if (!retrieval) return memory;
  const files = retrieval.periods.map((period) => fileName(period, "statements"));
  const damage = await findDamage(run.jsonl, pick(data.sha256, files), job);
  if (damage) throw new InputError(`${damage}, and the state retrieves from it. Resuming the run writes it again.`);
  const statements: Retrievable[] = [];
  const isCurrent = isCurrentAfter(outdatedBy(data, retrieval.periods.at(-1)));
  for (const period of retrieval.periods) {
    for await (const { value } of jsonLines<Statement>(join(run.jsonl, fileName(period, "statements"))))
      if (isCurrent(period, value)) statements.push(pick(value, ["title", "date", "section", "content_split"]));
  }
  return { ...memory, retrieval: { ...retrieval, statements } };
}

/** The state that `chain` ends with, which is the base model if it is empty. */
export async function sourceOfChain(
  { run, recipe, plan }: PlannedRun,
  chain: FinishedPhase[],
  job: Job,
): Promise<Source> {
  const last = chain.at(-1);
  // A phase that changed no weights hands on an earlier phase's checkpoint.
  const owner = checkpointOwner(chain);
  if (owner?.record.pruned)
    throw new InputError(
      `The checkpoint of ${owner.planned.name} was pruned (checkpoints.keep). Choose a later phase.`,
    );
  const files = owner && run.training(owner.planned.name);
  const damage = files && (await findDamage(files.root, owner.record.sha256, job));
  if (damage) throw new InputError(`${damage}. Resuming the run rebuilds it.`);
  const phases = chain.flatMap(({ planned: { name, method, period }, record: { decision, rows, steps } }) =>
    decision?.refusal ? [] : { name, method, period, rows, steps },
  );
  const lineage = { model: publicName(plan.model), revision: plan.model.revision, phases };
  const usage = usageOf(
    recipe,
    plan,
    await portable(last?.record.memory ?? plan.model.memory ?? {}, run, plan, job),
    lineage,
  );
  const sourceIn = async (folder: string): Promise<Source> => ({
    folder,
    ...(await loadingOf(folder, job, plan.model)),
    named: files ? { source: folder, revision: null, base: baseOf(plan.model) } : plan.model,
    usage,
    template: files ? undefined : plan.model.template,
    origin: { run, phase: stateName(chain), chain },
  });
  if (!files) return sourceIn(await folderOf(plan.model, job, true));
  if (!hasExactState(owner.record)) return sourceIn(files.model);
  const whole = async (): Promise<Source> => sourceIn(await wholeOf(files, owner.record, job));
  try {
    return { ...(await sourceIn(files.exact)), whole };
  } catch (error) {
    // Only the exact state needs the base, so a run that was copied without it still answers.
    const rounded = error instanceof InputError && (await whole().catch(() => undefined));
    if (!rounded) throw error;
    job.emit({
      type: "warning",
      message: `${error.message} Taking the rounded checkpoint in ${files.model} meanwhile.`,
    });
    return rounded;
  }
}

async function fromRun(run: RunFolder, wanted: string | undefined, job: Job): Promise<Source> {
  const { recipe, plan, given: external } = await requireRunRecord<Recipe>(run);
  if (external) throw new InputError(`${run.root} only evaluated checkpoints. Name one of those.`);
  const finished = await finishedPhases(run, plan);
  const names = namesOf(finished);
  if (!plan || (wanted === undefined ? names.length === 0 : !names.includes(wanted))) {
    throw new InputError(
      `${run.root} has no finished phase${wanted ? ` ${wanted}` : ""}. ${names.length > 0 ? `It has ${names.join(", ")}.` : "Resume it first."}`,
    );
  }
  const chain =
    wanted === undefined ? await untilRollback(run, finished) : finished.slice(0, 1 + names.indexOf(wanted));
  const phase = stateName(chain);
  const why = chain.length < finished.length ? ", which the run was rolled back to" : "";
  if (wanted === undefined)
    job.emit({ type: "info", message: `Taking ${phase}, phase ${chain.length} of ${plan.phases.length}${why}` });
  if (chain.at(-1)?.record.decision?.refusal)
    job.emit({ type: "warning", message: `${phase} was refused, so this is the state from before it.` });
  return sourceOfChain({ run, recipe, plan }, chain, job);
}

/** The run that `path` is the `latest` of, unless that is a folder of the user's. */
export async function runOfLatest(path: string): Promise<RunFolder | undefined> {
  const run = new RunFolder(dirname(path));
  if (run.latest !== path || !existsSync(run.record)) return undefined;
  return !existsSync(path) || (await run.ledger.owns(path)) ? run : undefined;
}

/** By the run's records, since the link leads only to the weights, and a copy of the run may have lost it. */
async function fromLatest(run: RunFolder, job: Job): Promise<Source> {
  const { plan } = await requireRunRecord(run);
  const latest = (await deployedChain(run, plan)).at(-1);
  if (!latest) throw new InputError(`${run.root} has no accepted phase yet, or was rolled back to its base model.`);
  return fromRun(run, latest.planned.name, job);
}

async function sourceOf(model: PlannedModel, usage: Usage | null, job: Job): Promise<Source> {
  const folder = await folderOf(model, job, true);
  return { folder, ...(await loadingOf(folder, job, model)), named: model, usage, template: model.template };
}

async function fromLearner(learner: LearnerFolder, wanted: string | undefined, job: Job): Promise<Source> {
  const { name, settings, model: startModel, usage: storedUsage } = await learner.readRecord();
  const startUsage = storedUsage as Usage | null;
  if (wanted === LEARNER_START) return sourceOf(asKept(learner.root, startModel), startUsage, job);
  if (wanted !== undefined)
    throw new InputError(
      `${learner.root} is a learner, so it has no phase ${wanted}. Its only one is ${LEARNER_START}.`,
    );
  const model = await modelOfLearner(learner, job);
  const feedback = (await learner.readFeedback()).filter(({ t }) => t <= model.learner.t);
  const steps = sumBy(feedback, ({ steps }) => steps.length);
  const phase = { name, method: settings.method, period: "feedback", rows: feedback.length, steps };
  const lineage = startUsage?.lineage ?? { model: publicName(startModel), revision: startModel.revision, phases: [] };
  const usage: Usage = {
    formatVersion: FORMAT_VERSION,
    settings: null,
    ...startUsage,
    memory: { ...omit(model.memory ?? {}, ["retrieval"]), ...pick(startUsage?.memory ?? {}, ["retrieval"]) },
    lineage: { ...lineage, phases: [...lineage.phases, phase] },
  };
  return sourceOf(model, usage, job);
}

/** `location` is a served learner, a run, its `latest`, one of its phases or that phase's `model`, any other checkpoint, an export, or a Hub id. */
export async function openSource(location: string, { phase }: SourceOptions, job: Job): Promise<Source> {
  const path = resolveFrom(".", location);
  if (existsSync(new RunFolder(path).record)) return fromRun(new RunFolder(path), phase, job);
  const sweep = await sweepAt(path);
  if (sweep)
    throw new InputError(
      `${path} is a sweep. Name one of its runs: ${sweep.record.runs.map(({ folder }) => folder).join(", ")}.`,
    );
  if (new LearnerFolder(path).exists) return fromLearner(new LearnerFolder(path), phase, job);
  if (phase !== undefined) throw new InputError(`${path} isn't a run folder, so it has no phase ${phase}.`);
  const runAbove = await runOfLatest(path);
  if (runAbove) return fromLatest(runAbove, job);
  const phaseFolder =
    ["exact", "model", "adapter"].includes(basename(path)) && !existsSync(join(path, "phase.json"))
      ? dirname(path)
      : path;
  const run = new RunFolder(dirname(dirname(phaseFolder)));
  if (run.phases === dirname(phaseFolder) && existsSync(run.record)) return fromRun(run, basename(phaseFolder), job);
  return openCheckpoint(location, job);
}

/** A checkpoint or an export by itself, whatever run it may lie in. */
export async function openCheckpoint(location: string, job: Job): Promise<Source> {
  const folder = await findModel(location, job);
  const usage = existsSync(join(folder, USAGE_FILE)) ? await readUsage(join(folder, USAGE_FILE)) : null;
  const { base, changes, quantization = usage?.quantization } = await loadingOf(folder, job);
  return { folder, base, changes, quantization, usage, named: { source: modelSource(location, "."), revision: null } };
}
