// One training, from its parent's checkpoint to its own.
import { join, relative } from "node:path";
import type { Engine } from "../engines/contract.js";
import { withoutRevision } from "../hub/models.js";
import { NotFiniteError } from "../methods/train.js";
import type { Training } from "../recipe/plan.js";
import type { PhaseRecord } from "../store/records.js";
import type { TrainingFolder } from "../store/run-folder.js";
import { remove, writeFolder } from "../support/durable.js";
import { digest, type FileHashes, hashFiles } from "../support/hash.js";
import { writeSealed } from "../support/sealed.js";
import { count } from "../support/words.js";
import { readRows } from "../tasks/rows.js";
import type { Checkpoint, Context } from "./context.js";
import { conversionOf, probeRows, roundingWarning, scoreProbe } from "./probe.js";
import { takeSteps } from "./take-steps.js";
import type { AfterStep } from "./within-phase.js";

export interface Assignment {
  label: string;
  training: Training;
  folder: TrainingFolder;
  /** With its folder, if it is an earlier phase of this run and not the base model. */
  parent: Checkpoint & { folder?: TrainingFolder };
  afterStep?: AfterStep;
}

export function checkpointOf(
  { label, training, folder }: Assignment,
  record: Pick<PhaseRecord, "digest" | "pruned">,
): Assignment["parent"] {
  const locate = record.pruned ? null : async (): Promise<string> => folder.model;
  return { label, digest: record.digest, ttt: training.identity.setup.ttt, locate, folder };
}

function under(prefix: string, hashes: FileHashes): FileHashes {
  return Object.fromEntries(Object.entries(hashes).map(([file, hash]) => [`${prefix}/${file}`, hash]));
}

async function convert(
  engine: Engine,
  { training, folder, parent }: Assignment,
  { plan, job }: Context,
): Promise<Pick<PhaseRecord, "digest" | "sha256"> & { updateKept: number | null }> {
  const { dtype, setup } = training.identity;
  const base = parent.folder ? relative(folder.adapter, parent.folder.model) : withoutRevision(plan.model.source);
  const { updateKept } = await writeFolder(folder.model, (aside) => {
    // Files outside the run are never linked: damage to the run's copy would reach the user's own.
    const request = { folder: aside, dtype, link: parent.folder !== undefined };
    if (!setup.lora) return engine.exportCheckpoint(request, job);
    return writeFolder(folder.adapter, (adapter) =>
      engine.exportCheckpoint({ ...request, adapter: { folder: adapter, base } }, job),
    );
  });
  const model = await hashFiles(folder.model, job);
  const adapter = setup.lora ? await hashFiles(folder.adapter, job) : {};
  return { digest: digest(model), sha256: { ...under("model", model), ...under("adapter", adapter) }, updateKept };
}

export async function trainPhase(assignment: Assignment, context: Context): Promise<PhaseRecord> {
  const { label, training, folder, parent } = assignment;
  const { id, identity, settings } = training;
  const { session, job } = context;
  const { engine, tokenizer } = await session.load(parent);
  const rows = await readRows(join(context.folder.jsonl, training.file), context.plan.data.maxTokens, tokenizer, job);
  const probe = probeRows(rows);
  const before = await scoreProbe(engine, probe, job);

  session.forgetLoaded();
  const { trainedValues } = await engine.beginPhase(identity.setup);
  job.emit({
    type: "info",
    message: `Phase ${label}: ${count(rows.length)} rows, ${count(trainedValues)} values to train`,
  });
  await takeSteps(
    engine,
    { label, rows, schedule: identity.schedule, seed: identity.setup.seed },
    training,
    folder,
    job,
    async (step) => assignment.afterStep?.(step, { engine, tokenizer }),
  );
  const trained = await scoreProbe(engine, probe, job);
  if (!trained.every(Number.isFinite)) {
    const step = `${label}, step ${identity.schedule.steps}`;
    throw new NotFiniteError(
      `${step}: the model's scores are no longer finite. No checkpoint was written. Lower the learning rate.`,
    );
  }

  job.emit({ type: "info", message: `Converting ${label} to a ${identity.dtype} checkpoint` });
  const { updateKept, ...files } = await convert(engine, assignment, context);
  // From here on, evaluation and the next phase have only what was saved.
  await session.load(checkpointOf(assignment, { ...files, pruned: false }));
  const conversion = conversionOf({ before, trained, reloaded: await scoreProbe(engine, probe, job) }, updateKept);
  const warning = roundingWarning(label, conversion, identity.dtype, engine.info.precision);
  if (warning) job.emit({ type: "warning", message: warning });

  const record: PhaseRecord = { id, identity, settings, rows: rows.length, ...files, conversion, pruned: false };
  await writeSealed(folder.record, record);
  await remove(folder.states);
  return record;
}
