// Where everything is in a run folder. docs/run-folder.md describes the format.

import { join, resolve } from "node:path";
import { Ledger } from "../ownership/ledger.js";
import { EVENTS_FILE } from "../ownership/recognise.js";

export const FORMAT_VERSION = 1;

export const SWEEP_FILE = "sweep.json";

/** The folder of one training: a phase's, or its reset control's. */
export class TrainingFolder {
  /** The exact state that the training hands on, unless it hands on `model` itself. */
  readonly exact: string;
  readonly model: string;
  /** Written after a `model` that was made from `exact`. */
  readonly wholeRecord: string;
  readonly adapter: string;
  /** A copy of the memory for people to read. The record holds the one that is used. */
  readonly memory: string;
  readonly steps: string;
  readonly events: string;
  readonly states: string;
  /** What the phase's candidates have scored so far. */
  readonly trials: string;
  /** Written last: the training is finished if and only if this is there. */
  readonly record: string;

  constructor(
    readonly root: string,
    readonly ledger: Ledger,
  ) {
    this.exact = join(root, "exact");
    this.wholeRecord = join(root, "model.json");
    this.model = join(root, "model");
    this.adapter = join(root, "adapter");
    this.memory = join(root, "memory.txt");
    this.steps = join(root, "steps.jsonl");
    this.events = join(root, EVENTS_FILE);
    this.states = join(root, "states");
    this.trials = join(root, "candidates.json");
    this.record = join(root, "phase.json");
  }

  /** The folder of one of `count` trials, for its steps and states. A single trial uses this folder itself. */
  trial(index: number, count: number): TrainingFolder {
    return count > 1 ? new TrainingFolder(join(this.root, "candidates", String(index + 1)), this.ledger) : this;
  }
}

/** Where a report goes: a run's own folder, a sweep's, or one for a comparison. */
export class ReportFolder {
  readonly lock: string;
  /** Each chart as SVG and CSV. */
  readonly charts: string;
  readonly files: Record<"page" | "json" | "csv" | "svg" | "events" | "comparison", string>;
  readonly ledger: Ledger;

  constructor(
    readonly root: string,
    charts = "charts",
  ) {
    this.ledger = new Ledger(root, "report");
    this.lock = join(root, "report.lock");
    this.charts = join(root, charts);
    this.files = {
      page: join(root, "report.html"),
      json: join(root, "gain.json"),
      csv: join(root, "gain.csv"),
      svg: join(root, "gain.svg"),
      events: join(root, EVENTS_FILE),
      comparison: join(root, "comparison.json"),
    };
  }
}

export class RunFolder {
  readonly root: string;
  readonly record: string;
  readonly imports: string;
  readonly lock: string;
  readonly activity: string;
  readonly progress: string;
  readonly kernelLog: string;
  readonly jsonl: string;
  readonly phases: string;
  readonly answers: string;
  readonly report: ReportFolder;
  readonly ledger: Ledger;
  readonly slurm: { recipe: string; script: string; jobId: string; log: string; ledger: Ledger };

  constructor(path: string) {
    const inside = (name: string): string => join(this.root, name);
    this.root = resolve(path);
    this.ledger = new Ledger(this.root, "run");
    this.record = inside("run.json");
    this.imports = inside("imports.json");
    this.lock = inside("run.lock");
    this.activity = inside("activity.json");
    this.progress = inside("progress.jsonl");
    this.kernelLog = inside("kernel.log");
    this.jsonl = inside("jsonl");
    this.phases = inside("phases");
    this.answers = inside("answers");
    this.report = new ReportFolder(this.root);
    const slurm = (name: string): string => join(this.root, "slurm", name);
    this.slurm = {
      recipe: slurm("recipe.json"),
      script: slurm("job.sh"),
      jobId: slurm("job-id"),
      log: slurm("job.log"),
      ledger: new Ledger(this.root, "slurm"),
    };
  }

  /** From now on, nothing at these real paths is removed or overwritten. */
  protect(reads: ReadonlySet<string>): void {
    for (const { ledger } of [this, this.report]) ledger.reads = reads;
  }

  training(phase: string, reset = false): TrainingFolder {
    return new TrainingFolder(join(this.phases, phase, reset ? "reset" : ""), this.ledger);
  }

  results(
    phase: string,
  ): Record<"predictions" | "walkForward" | "online" | "within" | "validation" | "lossByPosition" | "cost", string> {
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
