// The files of a run in progress. One reader can be asked again and again, and reads only what has changed.

import { memoize } from "es-toolkit";
import type { Step } from "../../core/learner.js";
import { type ChainPlan, type PlannedPhase, type Training, trialsOf } from "../../core/plan.js";
import { GrowingLog } from "../../store/logs.js";
import { type PhaseRecord, type RunRecord, readPhaseRecord, readRunRecord } from "../../store/run/records.js";
import { type EvaluationCost, readCosts } from "../../store/run/results.js";
import type { RunFolder, TrainingFolder } from "../../store/run/run-folder.js";
import { readStatelessScores, type StatelessScore } from "../../store/run/stateless.js";
import { FileCache } from "../../support/files/file-cache.js";
import { JsonlTask } from "../../tasks/jsonl-task.js";

export class RunFiles {
  private readonly cache = new FileCache();
  private readonly logAt = memoize((path: string) => new GrowingLog<Step>(path, "step"));

  constructor(readonly folder: RunFolder) {}

  record(): Promise<RunRecord | undefined> {
    return this.cache.get(this.folder.record, () => readRunRecord(this.folder));
  }

  /** The record of `training`, if it is finished. */
  async finished(folder: TrainingFolder, training: Training): Promise<PhaseRecord | undefined> {
    const record = await this.cache.get(folder.record, () => readPhaseRecord(folder));
    return record?.id === training.id ? record : undefined;
  }

  /** The steps of each trial. */
  steps(folder: TrainingFolder, training: Training): Promise<Step[][]> {
    const trials = trialsOf(training);
    const paths = trials.map((_, index) => folder.trial(index, trials.length).steps);
    return Promise.all(paths.map((path) => this.cache.get(path, () => this.logAt(path).read())));
  }

  /** For reading the prepared cases. It is never asked to judge, and so needs no job of its own. */
  task(plan: ChainPlan): JsonlTask {
    return new JsonlTask(plan, this.folder.jsonl, { emit() {}, signal: AbortSignal.abort() });
  }

  costs({ name }: Pick<PlannedPhase, "name">): Promise<EvaluationCost[]> {
    return this.cache.get(this.folder.results(name).cost, () => readCosts(this.folder, name));
  }

  statelessScores(): Promise<StatelessScore[]> {
    return this.cache.get(this.folder.stateless, () => readStatelessScores(this.folder));
  }
}
