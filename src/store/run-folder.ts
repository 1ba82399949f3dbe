// Where everything is in a run folder. docs/run-folder.md describes the format.
import { join, resolve } from "node:path";

export const FORMAT_VERSION = 1;

const EVENTS_FILE = "events.out.tfevents.0.gainchain";

/** The folder of one training: a phase's, or its reset control's. */
export class TrainingFolder {
  readonly model: string;
  readonly adapter: string;
  readonly steps: string;
  readonly events: string;
  readonly states: string;
  /** Written last: the training is finished if and only if this is there. */
  readonly record: string;

  constructor(readonly root: string) {
    this.model = join(root, "model");
    this.adapter = join(root, "adapter");
    this.steps = join(root, "steps.jsonl");
    this.events = join(root, EVENTS_FILE);
    this.states = join(root, "states");
    this.record = join(root, "phase.json");
  }
}

export class RunFolder {
  readonly root: string;
  readonly record: string;
  readonly lock: string;
  readonly activity: string;
  readonly kernelLog: string;
  readonly jsonl: string;
  readonly phases: string;
  readonly answers: string;
  readonly gain: { json: string; csv: string; svg: string; events: string };
  readonly slurm: { recipe: string; script: string; jobId: string; log: string };

  constructor(path: string) {
    const inside = (name: string): string => join(this.root, name);
    this.root = resolve(path);
    this.record = inside("run.json");
    this.lock = inside("run.lock");
    this.activity = inside("activity.json");
    this.kernelLog = inside("kernel.log");
    this.jsonl = inside("jsonl");
    this.phases = inside("phases");
    this.answers = inside("answers");
    this.gain = {
      json: inside("gain.json"),
      csv: inside("gain.csv"),
      svg: inside("gain.svg"),
      events: inside(EVENTS_FILE),
    };
    const slurm = (name: string): string => join(this.root, "slurm", name);
    this.slurm = {
      recipe: slurm("recipe.json"),
      script: slurm("job.sh"),
      jobId: slurm("job-id"),
      log: slurm("job.log"),
    };
  }

  training(phase: string, reset = false): TrainingFolder {
    return new TrainingFolder(join(this.phases, phase, reset ? "reset" : ""));
  }

  predictions(phase: string): string {
    return join(this.phases, phase, "predictions.jsonl");
  }

  lossByPosition(phase: string): string {
    return join(this.phases, phase, "loss-by-position.json");
  }
}
