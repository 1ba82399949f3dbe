// The time that a whole chain still needs, from the speeds that it has shown so far.

import { median, sum, sumBy, uniqBy } from "es-toolkit";
import { type ChainPlan, isTrained, type TrainedPhase, trainingsOf } from "../../core/plan.js";
import type { CaseSet } from "../../core/task.js";
import { evaluateSettings } from "../../evaluate/settings.js";
import type { RunFiles } from "../../report/progress/run-files.js";
import type { PhaseStatus, TimeLeft } from "../../report/progress/status.js";
import type { Activity } from "../../store/run/activity.js";
import type { RunRecord } from "../../store/run/records.js";
import { type AnswerLoad, workloadOf } from "./workload.js";

/** Planned tokens of evaluation. */
interface Answering {
  /** The stateless model's, by held-out set. */
  heldOut: Map<string, number>;
  stateless: number;
  /** By phase: while it trains, and after. */
  phases: Map<string, { during: number; after: number }>;
}

/** Worked out once for each plan that is read, since a long chain's schedule is large. */
const answeringByPlan = new WeakMap<ChainPlan, Answering>();

function answeringOf(plan: ChainPlan, { recipe }: RunRecord, files: RunFiles): Answering {
  const context = {
    plan,
    task: files.task(plan),
    recipe: { ...recipe, evaluate: evaluateSettings.parse(recipe.evaluate) },
  };
  // An episode's prompt isn't known before it is played, so each counts as one token.
  const tokensOf = (set: CaseSet): number =>
    context.task.summary(set)?.tokens || (context.task.summary(set)?.rows ?? 0);
  const tokensIn = (loads: AnswerLoad[]): number => sumBy(loads, ({ set }) => tokensOf(set));
  const { stateless, trainings } = workloadOf(context);
  const phases: Answering["phases"] = new Map();
  for (const { phase, during, after } of trainings) {
    const chained = phases.get(phase) ?? { during: 0, after: 0 };
    phases.set(phase, { during: chained.during + tokensIn(during), after: chained.after + tokensIn(after) });
  }
  const heldOut = new Map(context.plan.evalSets.map((period) => [period, tokensOf({ period, kind: "eval" })]));
  return { heldOut, stateless: tokensIn(stateless), phases };
}

interface RunSoFar {
  files: RunFiles;
  phases: PhaseStatus[];
  /** Each method's latest speed. */
  secondsPerToken: Map<string, number>;
  /** While it runs. */
  activity: Activity | undefined;
}

/** Device seconds for each planned token: of all evaluation once a phase is done, and till then of the stateless model's. */
async function answeringSpeed({ files, phases }: RunSoFar, answering: Answering): Promise<number> {
  const done = phases.filter(({ state }) => state === "done");
  if (done.length === 0) {
    const scores = await files.statelessScores();
    const tokens = sumBy(scores, ({ evalSet }) => answering.heldOut.get(evalSet) ?? 0);
    return sumBy(scores, ({ deviceSeconds }) => deviceSeconds) / tokens;
  }
  const costs = (await Promise.all(done.map((phase) => files.costs(phase)))).flat();
  const tokens = answering.stateless + sumBy(done, ({ name }) => answering.phases.get(name)?.after ?? 0);
  const distinct = uniqBy(costs, ({ key }) => key);
  return sumBy(distinct, ({ deviceSeconds }) => deviceSeconds) / tokens;
}

/** The seconds of a phase's steps so far, with its reset control's. */
async function secondsTrained(phase: TrainedPhase, files: RunFiles): Promise<number> {
  const logs = trainingsOf(phase).map(({ training, reset }) =>
    files.steps(files.folder.training(phase.name, reset), training),
  );
  return sumBy((await Promise.all(logs)).flat(2), ({ seconds }) => seconds);
}

async function secondsOfReset(phase: TrainedPhase, { files, secondsPerToken }: RunSoFar): Promise<number> {
  const training = trainingsOf(phase).find(({ reset }) => reset)?.training;
  const folder = files.folder.training(phase.name, true);
  if (!training || (await files.finished(folder, training))) return 0;
  const spent = sumBy((await files.steps(folder, training)).flat(), ({ seconds }) => seconds);
  return Math.max(0, training.tokens * (secondsPerToken.get(phase.method) ?? 0) - spent);
}

export async function timeLeftOf(record: RunRecord | undefined, run: RunSoFar): Promise<TimeLeft> {
  if (!record?.plan) return { seconds: 0, unknownUntil: "the data is prepared" };
  const { files, activity } = run;
  const answering = answeringByPlan.get(record.plan) ?? answeringOf(record.plan, record, files);
  answeringByPlan.set(record.plan, answering);
  const planned = new Map(record.plan.phases.filter(isTrained).map((phase) => [phase.name, phase]));
  const speed = (await answeringSpeed(run, answering)) / (record.hardware?.processes ?? 1);
  function secondsToAnswer(name: string): number {
    const { during = 0, after = 0 } = answering.phases.get(name) ?? {};
    return Number.isFinite(speed) ? speed * (during + after) : 0;
  }

  // Of each phase that this process began: its wall time outside of training steps.
  const starts = activity?.trainingStarts ?? [];
  const spent = new Map<string, number>();
  for (const [position, { phase: name, time }] of starts.entries()) {
    const phase = planned.get(name);
    const wallSeconds = ((starts[position + 1]?.time ?? activity?.time ?? time) - time) / 1000;
    if (phase) spent.set(name, Math.max(0, wallSeconds - (await secondsTrained(phase, files))));
  }
  // Loading, saving and reporting are what a finished phase took beyond its steps and answers.
  const overheads = [...spent].slice(0, -1).map(([name, seconds]) => Math.max(0, seconds - secondsToAnswer(name)));
  const overhead = overheads.length > 0 ? median(overheads) : 0;

  const remaining = run.phases.filter(({ state }) => state !== "done");
  const parts: number[] = [];
  for (const { name, secondsLeft } of remaining) {
    const phase = planned.get(name);
    const besidesSteps = Math.max(0, secondsToAnswer(name) + overhead - (spent.get(name) ?? 0));
    parts.push((secondsLeft ?? 0) + besidesSteps + (phase ? await secondsOfReset(phase, run) : 0));
  }
  const seconds = Math.max(sum(parts), activity?.progress?.secondsLeft ?? 0);
  const untimed = remaining.find(({ name, secondsLeft }) => secondsLeft === null || !planned.has(name));
  if (untimed)
    return {
      seconds,
      unknownUntil: `${untimed.name} has ${planned.has(untimed.name) ? "taken a step" : "been evaluated"}`,
    };
  return {
    seconds,
    unknownUntil: Number.isFinite(speed) || remaining.length === 0 ? null : "a phase has been evaluated",
  };
}
