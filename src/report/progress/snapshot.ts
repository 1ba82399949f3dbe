// All that the page of a run in progress shows, read from its folder.

import { type ChainPlan, isTrained } from "../../core/plan.js";
import { samplesOf } from "../../evaluate/samples.js";
import { readPredictions } from "../../store/run/results.js";
import type { SampleAnswer, StatelessScore } from "../../store/run/stateless.js";
import { FileCache } from "../../support/files/file-cache.js";
import { type Drawn, drawInMemory } from "../charts/figure.js";
import { curvesOf, type PhaseSteps } from "./curves.js";
import type { RunFiles } from "./run-files.js";
import type { Status } from "./status.js";

export interface AnswerSamples {
  state: string;
  evalSet: string;
  samples: SampleAnswer[];
}

export interface Snapshot {
  curves: Drawn[];
  stateless: StatelessScore[];
  /** Of the latest phase that has been evaluated. */
  answers: AnswerSamples | undefined;
}

export class SnapshotReader {
  private readonly answers = new FileCache();
  private curves: Drawn[] = [];

  async read(files: RunFiles, { phases }: Status): Promise<Snapshot> {
    const plan = (await files.record())?.plan;
    if (!plan) return { curves: [], stateless: [], answers: undefined };
    const latest = phases.findLast(({ state }) => state === "done");
    const answers =
      latest &&
      (await this.answers.get(files.folder.results(latest.name).predictions, () =>
        answersOf(latest.name, plan, files),
      ));
    this.curves = await drawInMemory(curvesOf(await stepsOf(plan, files)), this.curves);
    return { curves: this.curves, stateless: await files.statelessScores(), answers };
  }
}

/** Of a phase with several candidates, the steps of the winner, or else of the latest. */
async function stepsOf(plan: ChainPlan, files: RunFiles): Promise<PhaseSteps[]> {
  const phases: PhaseSteps[] = [];
  for (const { name, training } of plan.phases.filter(isTrained)) {
    const folder = files.folder.training(name);
    const byTrial = await files.steps(folder, training);
    const winner = byTrial.length > 1 ? (await files.finished(folder, training))?.decision?.trial : undefined;
    phases.push({ name, steps: byTrial[winner ?? byTrial.findLastIndex(({ length }) => length > 0)] ?? [] });
  }
  return phases;
}

/** On the phase's own period, if that has held-out rows. */
async function answersOf(state: string, plan: ChainPlan, files: RunFiles): Promise<AnswerSamples | undefined> {
  const rows = (await readPredictions(files.folder.results(state).predictions)).filter(({ arm }) => arm === "stateful");
  const period = plan.phases.find(({ name }) => name === state)?.period;
  const evalSet = (rows.find((row) => row.evalSet === period) ?? rows[0])?.evalSet;
  if (evalSet === undefined) return undefined;
  const asked = rows.filter((row) => row.evalSet === evalSet);
  return { state, evalSet, samples: await samplesOf(asked, files.task(plan)) };
}
