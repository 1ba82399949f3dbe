// One training, from its parent's state to its own.
import { relative } from "node:path";
import { type Training, trainsWeights } from "../core/plan.js";
import type { Engine } from "../engines/contract.js";
import { withoutRevision } from "../hub/models.js";
import { conversionOf, probeRows, roundingWarning, scoreProbe } from "../learn/conversion.js";
import { lessonOf } from "../learn/examples.js";
import { countsOf, type Lesson, NotFiniteError, type Progress } from "../learn/learner.js";
import { writeChecksummed } from "../store/checksummed.js";
import type { PhaseRecord } from "../store/records.js";
import type { TrainingFolder } from "../store/run-folder.js";
import { remove, writeFolder } from "../support/durable.js";
import { digest, type FileHashes, hashFiles } from "../support/hash.js";
import { count } from "../support/words.js";
import type { Context, State } from "./context.js";
import { type Observer, takeSteps } from "./take-steps.js";

export interface Assignment {
  label: string;
  training: Training;
  folder: TrainingFolder;
  parent: State;
  observers?: Observer[];
}

type Weights = Pick<PhaseRecord, "digest" | "sha256" | "conversion">;

export function stateOf(
  { label, training, folder, parent }: Assignment,
  { digest, pruned, memory }: Pick<PhaseRecord, "digest" | "pruned" | "memory">,
): State {
  if (digest === null) return { ...parent, label, memory };
  const locate = pruned ? null : async (): Promise<string> => folder.model;
  return { label, digest, ttt: training.identity.setup.ttt, locate, folder, memory };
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

async function trainWeights(lesson: Lesson, assignment: Assignment, context: Context): Promise<[Progress, Weights]> {
  const { label, engine, examples } = lesson;
  const { identity } = assignment.training;
  const { session, job } = context;
  const probe = probeRows(examples.flatMap(({ rows }) => rows));
  const before = await scoreProbe(engine, probe, job);

  session.forgetLoaded();
  const { trainedValues } = await engine.beginPhase(identity.setup);
  job.emit({
    type: "info",
    message: `Phase ${label}: ${count(examples.length)} rows, ${count(trainedValues)} values to train`,
  });
  const progress = await takeSteps(lesson, assignment, job);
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
  await session.load(stateOf(assignment, { ...files, pruned: false, memory: progress.memory }));
  const conversion = conversionOf({ before, trained, reloaded: await scoreProbe(engine, probe, job) }, updateKept);
  const warning = roundingWarning(label, conversion, identity.dtype, engine.info.precision);
  if (warning) job.emit({ type: "warning", message: warning });

  return [progress, { ...files, conversion }];
}

export async function trainPhase(assignment: Assignment, context: Context): Promise<PhaseRecord> {
  const { label, training, folder, parent } = assignment;
  const { id, identity, settings } = training;
  const { session, job } = context;
  const lesson = await lessonOf(assignment, await session.load(parent), context);
  const [{ steps, memory }, weights] = trainsWeights(identity.setup)
    ? await trainWeights(lesson, assignment, context)
    : [await takeSteps(lesson, assignment, job), { digest: null, sha256: {}, conversion: null }];
  const why = lesson.method.shortfall?.(countsOf(steps), steps);
  const shortfall = why ? `${label} had nothing to learn from: ${why}.` : null;
  if (shortfall) job.emit({ type: "warning", message: shortfall });

  const rows = lesson.examples.length;
  const record: PhaseRecord = {
    id,
    identity,
    settings,
    rows,
    ...weights,
    pruned: false,
    memory,
    steps: steps.length,
    shortfall,
  };
  await writeChecksummed(folder.record, record);
  await remove(folder.states);
  return record;
}
