// The weights that a phase trains: how they are attached, and their way into a checkpoint.

import { relative } from "node:path";
import { mean } from "es-toolkit";
import type { Conversion, Example, HandOver } from "../core/learner.js";
import type { Training } from "../core/plan.js";
import type { TokenRow } from "../core/rows.js";
import type { LoadedModel } from "../core/session.js";
import type { State } from "../core/state.js";
import { type Engine, NotFiniteError, type ScoredRow, type Scorer } from "../engines/contract.js";
import { withOomRetry } from "../engines/memory/oom-retry.js";
import type { EvaluationContext } from "../evaluate/context.js";
import { baseOf, withoutRevision } from "../hub/models.js";
import { completeHandOver } from "../store/exports.js";
import type { TrainingFolder } from "../store/run/run-folder.js";
import { phaseCheckpoint, writeCheckpoint } from "../store/run/training.js";
import { messageOf } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { at } from "../support/lists.js";
import { count } from "../support/words.js";
import { openingFor } from "./data/examples.js";

const SAMPLE_TOKENS = 256;
const ANY_TEXT = "Open the first message, read it to the end, and reply in a few words.";

/** One training, and the state that it starts from. */
export interface TrainingJob {
  /** Names the training in messages. */
  label: string;
  training: Training;
  parent: State;
  folder: TrainingFolder;
  /** The earlier periods that a gate refused, whose rows it must not learn from. */
  unlearned?: string[];
}

/** Whole training rows, so that long ones reach the fast weights, and never held-out ones. */
function sampleRows(rows: TokenRow[]): ScoredRow[] {
  const sample: ScoredRow[] = [];
  let total = 0;
  for (const { tokens } of rows) {
    if (total >= SAMPLE_TOKENS) break;
    sample.push({ tokens });
    total += tokens.length;
  }
  return sample;
}

async function scoreSample(engine: Scorer, sample: ScoredRow[], job: Job): Promise<number[]> {
  const scores = await withOomRetry(engine, job, () => engine.score(sample, { signal: job.signal }));
  return scores.flatMap((row) => [...row]);
}

/** How far handing over moved the sample's scores, beside how far training did. */
function conversionOf(
  { before, trained, reloaded }: Record<"before" | "trained" | "reloaded", number[]>,
  updateKept: number | null,
): Conversion {
  const fromTrained = (scores: number[]): number[] =>
    scores.map((score, index) => Math.abs(score - at(trained, index)));
  const drifts = fromTrained(reloaded);
  return {
    probeTokens: trained.length,
    meanUpdate: mean(fromTrained(before)),
    meanDrift: mean(drifts),
    maxDrift: drifts.reduce((largest, drift) => Math.max(largest, drift), 0),
    updateKept,
  };
}

/** Whether the training ends in an exact state, and not in an adapter or a whole checkpoint. */
export function endsExact(engine: Engine, { training }: TrainingJob): boolean {
  return engine.writeWhole !== undefined && !training.identity.handOver;
}

/** Training rows that show what saving the weights does to them, and their scores before any step. */
export interface WeightsProbe {
  rows: ScoredRow[];
  before: number[];
}

/** Attaches what the training changes to the loaded parent. */
export async function attachWeights(
  { engine, tokenizer }: LoadedModel,
  examples: Example[],
  work: TrainingJob,
  { session, job }: EvaluationContext,
): Promise<WeightsProbe> {
  const { setup } = work.training.identity;
  const rows = sampleRows(examples.flatMap((example) => example.rows));
  // An environment's cases have no rows until they are played, and any text shows rounding.
  if (rows.length === 0) rows.push({ tokens: Int32Array.from(await tokenizer.encodeOnce(ANY_TEXT)) });
  const before = await scoreSample(engine, rows, job);
  session.forgetLoaded();
  const { trainedValues } = await engine.beginPhase(setup, openingFor(setup, examples), endsExact(engine, work));
  const message = `Phase ${work.label}: ${count(examples.length)} rows, ${count(trainedValues)} values to train`;
  job.emit({ type: "info", message });
  return { rows, before };
}

/** Writes the state and loads it again, so that the chain goes on from just what a resumed one would find. */
export async function convertWeights(
  engine: Engine,
  sample: WeightsProbe,
  work: TrainingJob,
  context: EvaluationContext,
): Promise<Pick<HandOver, "digest" | "sha256" | "conversion" | "ttt">> {
  const { plan, recipe, session } = context;
  const isExact = endsExact(engine, work);
  // An exact state takes the place of the last saved one, and saving is what a stop signal asks for.
  const job = isExact ? { ...context.job, signal: new AbortController().signal } : context.job;
  const { label, training, parent, folder } = work;
  const { setup, schedule, handOver } = training.identity;
  // Where the whole checkpoint is itself the hand-over, 16 bits would round most of a small update away.
  const isRounded = isExact || handOver || recipe.checkpoints.dtype !== "auto";
  const dtype = isRounded ? training.identity.dtype : "float32";
  const trained = await scoreSample(engine, sample.rows, job);
  if (!trained.every(Number.isFinite)) {
    throw new NotFiniteError(
      `${label}, step ${schedule.steps}: the model's scores are no longer finite. No checkpoint was written. Lower the learning rate.`,
    );
  }

  const message = `Saving ${label}${handOver ? " as an adapter" : ""}`;
  job.emit({ type: "info", message });
  // Files outside the run are never linked: damage to the run's copy would reach the user's files.
  const { isFromRun: link, locate, whole } = parent.checkpoint;
  const pinned = baseOf(plan.model);
  const base =
    link && locate && !handOver ? relative(folder.adapter, whole ?? (await locate())) : withoutRevision(pinned.source);
  const { updateKept, digest, sha256 } = await writeCheckpoint(
    { folder, parent },
    { isExact, withAdapter: setup.lora !== null || handOver !== undefined },
    async (model, adapter) => {
      const request = {
        folder: model,
        dtype,
        link,
        ...(adapter && { adapter: { folder: adapter, base } }),
        ...(handOver && { base: pinned }),
        ...(isExact && { exact: pinned }),
      };
      const exported = await engine.exportCheckpoint(request, job).catch((error) => {
        throw /is not finite in/.test(messageOf(error)) ? new NotFiniteError(`${label}: ${error.message}`) : error;
      });
      await completeHandOver(model, plan.model.template);
      return exported;
    },
    job,
  );

  await session.load(
    { label, checkpoint: phaseCheckpoint({ folder, parent }, { digest, sha256, ttt: setup.ttt }) },
    job,
  );
  const reloaded = await scoreSample(engine, sample.rows, job);
  const conversion = conversionOf({ before: sample.before, trained, reloaded }, updateKept);
  return { digest, sha256, conversion, ttt: setup.ttt };
}
