// What a report is made from. It needs no weights.

import { existsSync } from "node:fs";
import { partition } from "es-toolkit";
import type { Step } from "../core/learner.js";
import { fileName } from "../core/manifest.js";
import { type ChainPlan, isTrained, type PlannedPhase } from "../core/plan.js";
import { CONTROLS } from "../evaluate/controls/registry.js";
import { previous } from "../evaluate/controls/states.js";
import type { LossByPosition } from "../evaluate/position-loss.js";
import type { Chain } from "../gain/chain.js";
import { commonest } from "../gain/labels.js";
import { hasNewText, type Prediction } from "../gain/prediction.js";
import { type PhaseRecord, type RunRecord, readPhaseRecord, readRunRecord } from "../store/run/records.js";
import { type EvaluationCost, type RankedPrediction, readCosts, readPredictions } from "../store/run/results.js";
import type { RunFolder } from "../store/run/run-folder.js";
import { readSteps, stepsOfTrials } from "../store/run/step-log.js";
import { followsSweep, type Sweep, variantsOf } from "../store/run/sweep.js";
import { readTrialLog, type TrialLog } from "../store/run/training.js";
import { readJson } from "../support/files/text-files.js";
import { at } from "../support/lists.js";
import { taskKindNamed } from "../tasks/kinds.js";

export interface PhaseResults {
  planned: PlannedPhase;
  record: PhaseRecord | undefined;
  heldOut: Prediction[];
  forward: Prediction[];
  online: Prediction[];
  within: (Prediction & { step: number })[];
  steps: Step[];
  resetSteps: Step[];
  /** Where the phase chose or had a gate: the trial log, and the steps of each trial. */
  log: TrialLog | undefined;
  trialSteps: Step[][];
  resetTrialSteps: Step[][];
  /** The last phase's predictions on all validation rows. */
  validation: RankedPrediction[];
  lossByPosition: LossByPosition | null;
  costs: EvaluationCost[];
}

export interface RunResults extends RunRecord {
  folder: RunFolder;
  plan: ChainPlan;
  /** The phases evaluated so far. */
  phases: PhaseResults[];
}

/** One recipe's results: a run, or several that differ only in their training seed. */
export interface Experiment {
  name: string;
  /** Never empty. */
  runs: RunResults[];
  /** Runs that are planned, but have fewer phases evaluated than `runs`. */
  awaited: number;
}

export async function readPhase(folder: RunFolder, planned: PlannedPhase): Promise<PhaseResults> {
  const { name } = planned;
  const files = folder.results(name);
  const training = isTrained(planned) ? planned.training : null;
  const json = async <Value>(path: string): Promise<Value | null> =>
    existsSync(path) ? ((await readJson(path)) as Value) : null;
  return {
    planned,
    record: await readPhaseRecord(folder.training(name)),
    heldOut: await readPredictions(files.predictions),
    forward: await readPredictions(files.walkForward),
    online: await readPredictions(files.online),
    within: await readPredictions(files.within),
    steps: await readSteps(folder.training(name)),
    resetSteps: await readSteps(folder.training(name, true)),
    resetTrialSteps: await stepsOfTrials(folder.training(name, true), isTrained(planned) ? planned.reset : null),
    log: training?.selection && (await readTrialLog(folder.training(name), training.id)),
    trialSteps: await stepsOfTrials(folder.training(name), training),
    validation: await readPredictions(files.validation),
    lossByPosition: await json(files.lossByPosition),
    costs: await readCosts(folder, name),
  };
}

/** Undefined until the run has a plan. */
export async function readRun(folder: RunFolder): Promise<RunResults | undefined> {
  const record = await readRunRecord(folder);
  if (!record?.plan) return undefined;
  const evaluated = record.plan.phases.filter(({ name }) => existsSync(folder.results(name).predictions));
  return {
    ...record,
    plan: record.plan,
    folder,
    phases: await Promise.all(evaluated.map((planned) => readPhase(folder, planned))),
  };
}

/** One experiment for each variant that has results. */
export async function readSweep({ folder, record }: Sweep): Promise<Experiment[]> {
  const experiments: Experiment[] = [];
  for (const variant of variantsOf(record)) {
    const members = record.runs.filter((member) => member.variant === variant);
    const begun: RunResults[] = [];
    for (const member of members) {
      const run = await readRun(folder.run(member));
      if (run && run.phases.length > 0 && followsSweep(run.recipe, member)) begun.push(run);
    }
    const furthest = Math.max(...begun.map(({ phases }) => phases.length));
    const runs = begun.filter(({ phases }) => phases.length === furthest);
    if (runs.length > 0)
      experiments.push({ name: variant || record.name, runs, awaited: members.length - runs.length });
  }
  return experiments;
}

/** How many phases start from the untrained model: the first, and each that only refused phases come before. */
function untrainedStarts({ phases }: Pick<RunResults, "phases">): number {
  return phases.findIndex(({ record }) => !record?.decision?.refusal) + 1 || phases.length;
}

export function chainOf({ runs }: { runs: Pick<RunResults, "plan" | "phases">[] }): Chain {
  const { plan, phases } = at(runs, 0);
  const { protocol } = taskKindNamed(plan.stream);
  const soFar = { ...plan, phases: phases.map(({ planned }) => planned) };
  const firstWithPrevious = Math.max(...runs.map(untrainedStarts));
  return {
    protocol,
    controls: CONTROLS,
    timeline: plan.timeline,
    phases: phases.map(({ planned }, position) => {
      const { name, period } = planned;
      const pool = <Answered extends Prediction>(
        pick: (phase: PhaseResults) => Answered[],
      ): (Answered & { run: number })[] =>
        // In place, since V8 gives such copies a shape each, and then reads their fields many times more slowly.
        runs.flatMap(({ phases }, run) => pick(at(phases, position)).map((row) => Object.assign(row, { run })));
      const heldOut = pool((phase) => phase.heldOut);
      const forward = pool((phase) => phase.forward);
      const verdictRows = protocol
        .verdictRows({ heldOut, forward }, protocol.judged(planned, soFar))
        // A gain over the untrained model says nothing of what a further phase adds.
        .filter(({ arm }) => arm !== previous.name || position >= firstWithPrevious);
      const [withNewText, withoutNewText] = partition(verdictRows, hasNewText);
      const counts = isTrained(planned) && plan.data.files[fileName(period, "train")]?.classCounts;
      return {
        name,
        period,
        majority: counts ? commonest(counts) : null,
        heldOut: heldOut.filter(hasNewText),
        forward: withNewText,
        forwardWithoutNewText: withoutNewText,
        online: pool(({ online }) => online).filter(hasNewText),
        within: pool(({ within }) => within).filter(hasNewText),
      };
    }),
  };
}
