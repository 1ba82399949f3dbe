// What trackers are sent. The run folder stays the record: every command sends all of it, and a tracker skips
// the points that it already has.

import { basename } from "node:path";
import { chunk, flattenObject, pick, pickBy, uniq } from "es-toolkit";
import type { Step } from "../../core/learner.js";
import { type ChainPlan, isTrained } from "../../core/plan.js";
import { type Comparison, skillOf } from "../../gain/stats/compare.js";
import { firstTrackedAt } from "../../store/run/records.js";
import type { RunFolder } from "../../store/run/run-folder.js";
import { readSteps } from "../../store/run/step-log.js";
import { digest } from "../../support/files/hash.js";
import type { Job } from "../../support/job.js";
import { type Gain, judgedIn, type PhaseGain } from "../gain.js";
import type { TrackerName } from "../settings.js";
import { type Client, openClient } from "./client.js";

const POINTS_A_MESSAGE = 100;
/** MLflow's limit on a parameter. */
const MOST_CHARACTERS = 500;

const TRAINING_FIELDS = ["step", "loss", "learningRate", "gradNorm", "reward", "teacherReward", "kl"] as const;
const STEP_FIELDS = [...TRAINING_FIELDS, "validationLoss", "validationReward"] as const;

type Point = Record<string, number | null | undefined>;

/** MLflow refuses other characters in a key. */
function keyOf(...parts: string[]): string {
  return parts.map((part) => part.replace(/[^\w.-]+/g, "_").replace(/^\.+|_$/g, "")).join("/");
}

function withInterval(name: string, comparison: Comparison | null): Point {
  return {
    [name]: comparison?.gain,
    [`${name}.low`]: comparison?.interval[0],
    [`${name}.high`]: comparison?.interval[1],
  };
}

function numbersIn(series: string, point: Point): Point {
  const finite = Object.entries(pickBy(point, Number.isFinite));
  return Object.fromEntries(finite.map(([key, value]) => [`${keyOf(series)}/${key}`, value]));
}

export class Tracking {
  private constructor(
    private readonly clients: Client[],
    private readonly plan: ChainPlan,
  ) {}

  static async open(
    folder: RunFolder,
    recipe: { name: string; trackers?: TrackerName[] | undefined },
    plan: ChainPlan,
    job: Job,
  ): Promise<Tracking> {
    const names = uniq(recipe.trackers ?? []);
    if (names.length === 0) return new Tracking([], plan);
    const stored = await Promise.all(plan.phases.map(({ name }) => readSteps(folder.training(name))));
    const clients = names.map((name) => openClient(name, job));
    const tracking = new Tracking(clients, plan);
    const settings = Object.entries(flattenObject(JSON.parse(JSON.stringify(recipe)))).map(([key, value]) => [
      keyOf(key),
      String(value).slice(0, MOST_CHARACTERS),
    ]);
    // A changed chain is another run, since a tracker can't take back a point.
    const phases = plan.phases.map((phase) => (isTrained(phase) ? phase.training.id : phase.checkpoint.digest));
    const id = digest([await firstTrackedAt(folder), phases, plan.data.sha256]).slice(0, 20);
    tracking.send({
      id,
      name: uniq([recipe.name, basename(folder.root)]).join("/"),
      settings: Object.fromEntries(settings),
    });
    for (const [position, { name }] of plan.phases.entries()) tracking.steps(name, stored[position] ?? []);
    return tracking;
  }

  steps(phase: string, steps: Step[]): void {
    const points = steps.map((step) => ({ ...pick(step, STEP_FIELDS), tokensPerSecond: step.tokens / step.seconds }));
    this.log(phase, "step", points);
  }

  phase({ name, cells }: PhaseGain): void {
    const gains = cells.map((cell) => withInterval(keyOf(cell.control, cell.evalSet), skillOf(cell)));
    const phase = 1 + this.plan.phases.findIndex((planned) => planned.name === name);
    this.log("gain", "phase", [Object.assign({ phase }, ...gains)]);
  }

  verdict(gain: Gain): void {
    const judged = judgedIn(gain);
    const values = numbersIn("verdict", withInterval("gain", judged && skillOf(judged)));
    this.send({ verdict: gain.verdict.headline, values });
  }

  async close(): Promise<void> {
    await Promise.all(this.clients.map((client) => client.close()));
  }

  private log(series: string, axis: string, points: Point[]): void {
    for (const batch of chunk(points, POINTS_A_MESSAGE))
      this.send({ axis: `${keyOf(series)}/${axis}`, points: batch.map((point) => numbersIn(series, point)) });
  }

  private send(message: object): void {
    for (const client of this.clients) client.send(message);
  }
}
