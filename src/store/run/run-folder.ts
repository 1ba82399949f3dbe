// Where everything is in a run folder. docs/run-folder.md describes the format.

import { join, resolve } from "node:path";
import { Ledger } from "../ownership/ledger.js";
import { EVENTS_FILE, LATEST_LINK } from "../ownership/recognise.js";

export const FORMAT_VERSION = 1;

export const SWEEP_FILE = "sweep.json";

/** A subclass names its files in its fields. */
export abstract class Folder {
  constructor(readonly root: string) {}

  protected path(...names: string[]): string {
    return join(this.root, ...names);
  }
}

/** The folder of one training: a phase's, or its reset control's. */
export class TrainingFolder extends Folder {
  /** The exact state that the training hands on, unless it hands on `model` itself. */
  readonly exact = this.path("exact");
  readonly model = this.path("model");
  /** Written after a `model` that was made from `exact`. */
  readonly wholeRecord = this.path("model.json");
  readonly adapter = this.path("adapter");
  /** A copy of the memory for people to read. The record holds the one that is used. */
  readonly memory = this.path("memory.txt");
  readonly steps = this.path("steps.jsonl");
  readonly events = this.path(EVENTS_FILE);
  readonly states = this.path("states");
  /** What the phase's candidates have scored so far. */
  readonly trials = this.path("candidates.json");
  /** Written last: the training is finished if and only if this is there. */
  readonly record = this.path("phase.json");

  constructor(
    root: string,
    readonly ledger: Ledger,
  ) {
    super(root);
  }

  /** The folder of one of `count` trials, for its steps and states. A single trial uses this folder itself. */
  trial(index: number, count: number): TrainingFolder {
    return count > 1 ? new TrainingFolder(this.path("candidates", String(index + 1)), this.ledger) : this;
  }
}

/** Where a report goes: a run's own folder, a sweep's, or one for a comparison. */
export class ReportFolder extends Folder {
  readonly ledger = new Ledger(this.root, "report");
  readonly lock = this.path("report.lock");
  readonly files = {
    page: this.path("report.html"),
    json: this.path("gain.json"),
    csv: this.path("gain.csv"),
    svg: this.path("gain.svg"),
    events: this.path(EVENTS_FILE),
    comparison: this.path("comparison.json"),
  };
  /** Each chart as SVG and CSV. */
  readonly charts: string;

  constructor(root: string, charts = "charts") {
    super(root);
    this.charts = this.path(charts);
  }
}

export class RunFolder extends Folder {
  readonly ledger = new Ledger(this.root, "run");
  readonly record = this.path("run.json");
  /** A link to the latest accepted state. */
  readonly latest = this.path(LATEST_LINK);
  readonly pending = this.path("pending.json");
  readonly imports = this.path("imports.json");
  readonly lock = this.path("run.lock");
  readonly activity = this.path("activity.json");
  readonly progress = this.path("progress.jsonl");
  readonly stateless = this.path("stateless.json");
  readonly kernelLog = this.path("kernel.log");
  readonly jsonl = this.path("jsonl");
  readonly intake = this.path("intake");
  readonly phases = this.path("phases");
  readonly answers = this.path("answers");
  readonly report = new ReportFolder(this.root);
  readonly slurm = {
    ledger: new Ledger(this.root, "slurm"),
    recipe: this.path("slurm", "recipe.json"),
    script: this.path("slurm", "job.sh"),
    jobId: this.path("slurm", "job-id"),
    log: this.path("slurm", "job.log"),
  };

  constructor(path: string) {
    super(resolve(path));
  }

  /** From now on, nothing at these real paths is removed or overwritten. */
  protect(reads: ReadonlySet<string>): void {
    for (const { ledger } of [this, this.report]) ledger.reads = reads;
  }

  training(phase: string, reset = false): TrainingFolder {
    return new TrainingFolder(join(this.phases, phase, reset ? "reset" : ""), this.ledger);
  }

  results(phase: string) {
    const inside = (name: string): string => join(this.phases, phase, name);
    return {
      predictions: inside("predictions.jsonl"),
      walkForward: inside("walk-forward.jsonl"),
      online: inside("online.jsonl"),
      within: inside("within.jsonl"),
      validation: inside("validation.jsonl"),
      lossByPosition: inside("loss-by-position.json"),
      cost: inside("cost.json"),
    };
  }
}
