// One training row, as the model gets it.

import { compact } from "es-toolkit";
import { ChatTokenizer } from "../../core/chat/tokenizer.js";
import { kindOfFile } from "../../core/manifest.js";
import { type ChainPlan, isTrained, type TrainedPhase, trainsWeights } from "../../core/plan.js";
import { type TokenRow, targetsOf } from "../../core/rows.js";
import type { PreparedTask } from "../../core/task.js";
import { folderOf } from "../../hub/models.js";
import { type MethodSettings, methodOf } from "../../learn/registry.js";
import { InputError } from "../../support/errors.js";
import type { Job } from "../../support/job.js";
import { count, listed, shown } from "../../support/words.js";

export interface SampleRow {
  phase: string;
  /** Counted from 1, in the order of the prepared file. */
  number: number;
  id: string;
  tokens: number;
  lossTokens: number;
  /** Joined, they are the whole row, special tokens included. */
  parts: { text: string; carriesLoss: boolean }[];
  /** How the phase's own rows will differ from this one. */
  caveats: string[];
}

function phaseNamed({ phases }: ChainPlan, name: string | undefined): TrainedPhase {
  const trained = phases.filter(isTrained);
  const phase = trained.find((candidate) => name === undefined || candidate.name === name);
  if (phase) return phase;
  const names = trained.map((candidate) => candidate.name);
  throw new InputError(`There is no phase ${shown(name)}. The phases are ${listed(names)}.`);
}

async function partsOf(row: TokenRow, targets: Set<number>, tokenizer: ChatTokenizer): Promise<SampleRow["parts"]> {
  const starts = [...row.tokens.keys()].filter((index) => index === 0 || targets.has(index) !== targets.has(index - 1));
  const whole = await tokenizer.decode([...row.tokens]);
  // A token may decode differently at the start of a text, or hold part of a character, so the whole row is decoded and
  // then cut.
  const cuts = await Promise.all(
    starts.map(async (start) => (await tokenizer.decode([...row.tokens.subarray(0, start)])).length),
  );
  return starts.map((start, index) => ({
    text: whole.slice(cuts[index], cuts[index + 1]),
    carriesLoss: targets.has(start),
  }));
}

async function caveatsOf(phase: TrainedPhase, { phases }: ChainPlan, job: Job): Promise<string[]> {
  const { identity, settings, module } = phase.training;
  const earlier = phases
    .slice(0, phases.indexOf(phase))
    .filter((other) => isTrained(other) && other.training.budget > 0);
  const method = await methodOf(settings, module, job);
  const isImitated = method.imitates && !method.writesItsRows?.(settings as MethodSettings);
  const use = trainsWeights(identity.setup)
    ? "starts from this row, but decides for itself which tokens carry loss"
    : "changes no weights, so no token carries loss";
  return compact([
    !(isImitated && trainsWeights(identity.setup)) && `${phase.method} ${use}.`,
    earlier.length > 0 && `The memory that ${listed(earlier.map(({ name }) => name))} will write comes on top of this.`,
  ]);
}

export async function sampleRow(
  plan: ChainPlan,
  task: PreparedTask,
  wanted: { row: number; phase?: string | undefined },
  job: Job,
): Promise<SampleRow> {
  const phase = phaseNamed(plan, wanted.phase);
  const { period, file, identity } = phase.training;
  if (task.scoring({ period, kind: "train" }).environment)
    throw new InputError(`${phase.name} learns from episodes, so it has no row until they are played.`);
  const folder = await folderOf(plan.model, job, false);
  const tokenizer = await ChatTokenizer.open(folder, plan.model.source, plan.model.template);
  let number = 0;
  for await (const item of task.cases({ period, kind: kindOfFile(file) })) {
    for (const row of await task.rows(item, { tokenizer, memory: plan.model.memory ?? {} })) {
      if (++number !== wanted.row) continue;
      const targets = new Set(trainsWeights(identity.setup) ? targetsOf(row) : []);
      return {
        phase: phase.name,
        number,
        id: row.name,
        tokens: row.tokens.length,
        lossTokens: targets.size,
        parts: await partsOf(row, targets, tokenizer),
        caveats: await caveatsOf(phase, plan, job),
      };
    }
  }
  throw new InputError(`row is ${shown(wanted.row)}, but ${phase.name} has rows 1 to ${count(number)}.`);
}
