// The events and reports of a running chain, at a cost that doesn't grow with the chain's length.

import { ownsCheckpoint, type PlannedPhase } from "../core/plan.js";
import { FULL_MATRIX_PERIODS } from "../evaluate/schedule.js";
import { addedByPhase } from "../gain/measures/changes.js";
import type { Job } from "../support/job.js";
import { at } from "../support/lists.js";
import { type PhaseGain, phaseGainOf } from "./gain.js";
import { chainOf, type PhaseResults, type RunResults, readPhase } from "./read.js";
import { type Report, reportRun } from "./report.js";
import { reportSettings } from "./settings.js";

/** Past its first phases, a chain spends no more than about this share of its time on reports. */
const REPORT_SHARE = 0.05;

export class LiveReport {
  private previous: PhaseResults | undefined;
  private owner: PhaseResults | undefined;
  private phasesSeen = 0;
  private nextReportAt = 0;
  private lastGain: PhaseGain | undefined;

  constructor(
    private readonly run: Pick<RunResults, "folder" | "plan" | "recipe">,
    private readonly job: Job<{ type: "phase"; gain: PhaseGain }>,
  ) {}

  /** Call for each phase in order, once it is evaluated. `finish` emits the event of the phase that ends the run. */
  async add(phase: PlannedPhase, { isNew, endsRun }: { isNew: boolean; endsRun: boolean }): Promise<void> {
    const gain = await this.gainOf(phase);
    if (endsRun) {
      this.lastGain = gain;
      return;
    }
    if (isNew) await this.writeIfDue();
    this.job.emit({ type: "phase", gain });
  }

  /** Call once the run's time is recorded, since the report gives it. */
  async finish(): Promise<Report> {
    const report = await reportRun(this.run.folder, this.job);
    if (this.lastGain) this.job.emit({ type: "phase", gain: this.lastGain });
    return report;
  }

  private async gainOf(planned: PlannedPhase): Promise<PhaseGain> {
    const { folder, recipe } = this.run;
    const results = await readPhase(folder, planned);
    const chain = chainOf({ runs: [{ ...this.run, phases: [...(this.previous ? [this.previous] : []), results] }] });
    const options = { clusterBy: reportSettings.parse(recipe.report).clusterBy };
    this.previous = results;
    if (ownsCheckpoint(planned, results.record)) this.owner = results;
    const added = addedByPhase(chain, options, ++this.phasesSeen).at(-1) ?? null;
    const rows = at(chain.phases, chain.phases.length - 1);
    return phaseGainOf({ results, rows, owner: this.owner, added }, this.run, options, folder.root);
  }

  /** A report reads every phase, so a long chain of short phases doesn't write one after each. */
  private async writeIfDue(): Promise<void> {
    const startedAt = performance.now();
    if (this.phasesSeen > FULL_MATRIX_PERIODS && startedAt < this.nextReportAt) return;
    await reportRun(this.run.folder, this.job);
    this.nextReportAt = startedAt + (performance.now() - startedAt) / REPORT_SHARE;
  }
}
