// How long a run would take, from a few steps and answers on the real engine.

import { omit, sum } from "es-toolkit";
import { hasDocuments } from "../../core/manifest.js";
import { PLACE_KEYS } from "../../core/periods.js";
import { type Training, trainsWeights, trialsOf } from "../../core/plan.js";
import { type State, stateOfModel } from "../../core/state.js";
import { readModelConfig } from "../../engines/checkpoint/model-config.js";
import { type EngineInfo, NotFiniteError } from "../../engines/contract.js";
import { samplingFor } from "../../evaluate/answer.js";
import type { EvaluationContext } from "../../evaluate/context.js";
import type { StateRole } from "../../evaluate/controls/control.js";
import { enabledControls } from "../../evaluate/controls/registry.js";
import { type MethodSettings, methodOf } from "../../learn/registry.js";
import { StoppedError } from "../../support/errors.js";
import { digest } from "../../support/files/hash.js";
import { throwIfStopped } from "../../support/job.js";
import { LIMITS } from "../../support/limits.js";
import { bytes, duration, listed } from "../../support/words.js";
import { type Pace, paceOf, secondsToAnswer, timed, tokensIn } from "./measure.js";
import { type AnswerLoad, workloadOf } from "./workload.js";

interface PhaseTime {
  phase: string;
  reset: boolean;
  /** Of all its candidates, with saving and loading. Null if it couldn't be timed. */
  training: number | null;
  /** Its answers to validation rows, online, and within the phase. */
  validation: number;
  /** With the controls that have no training of their own. */
  evaluation: number;
}

/** In seconds, for a run from its start. */
export interface Timing {
  /** What was timed, on this machine. */
  engine: EngineInfo;
  /** Starting the engine and loading the model. */
  start: number;
  stateless: number;
  phases: PhaseTime[];
  total: number;
  /** What the figures leave out or may overstate, each as a sentence. */
  caveats: string[];
}

/** Lengths within about a fifth of each other share a measurement. */
const lengthBucket = (tokens: number): number => Math.round(4 * Math.log2(1 + tokens));
const memoryBucket = ({ memory }: State): number => lengthBucket(JSON.stringify(memory).length);

/** These change what is learned, but not the work of a token or a step. */
const FREE_SETTINGS = [...PLACE_KEYS, "name", "learningRate", "epochs", "steps", "blend"];

class Timer {
  private readonly secondsPerToken = new Map<string, number>();
  private readonly paces = new Map<string, Pace | null>();
  /** For each caveat, the phases that it is about. */
  readonly caveats = new Map<string, Set<string>>();

  constructor(private readonly context: EvaluationContext) {}

  note(caveat: string, phase: string): void {
    this.caveats.set(caveat, (this.caveats.get(caveat) ?? new Set<string>()).add(phase));
  }

  /** The seconds that these answers take. */
  async answers(loads: AnswerLoad[], states: Record<StateRole, State>): Promise<number> {
    const { task, recipe, plan, job } = this.context;
    let seconds = 0;
    for (const { timedOn, set } of loads) {
      const state = states[timedOn];
      const scoring = task.scoring(set);
      const summary = task.summary(set);
      if (scoring.environment) this.note("Episodes aren't played, so there is no time for answering", set.period);
      if (!summary?.rows || scoring.environment) continue;
      const model = timedOn === "stateless" ? plan.baseline : plan.model;
      const lengths = [memoryBucket(state), lengthBucket(summary.tokens / summary.rows)];
      const { prefix } = await readModelConfig((await state.checkpoint.locate?.()) ?? "");
      const key = digest([model.digest, state.checkpoint.ttt, prefix, samplingFor(scoring, recipe), lengths]);
      if (!this.secondsPerToken.has(key)) {
        job.emit({ type: "info", message: `Timing the answers of ${state.label} on ${set.period}` });
        this.secondsPerToken.set(key, await secondsToAnswer(state, set, this.context));
      }
      seconds += (this.secondsPerToken.get(key) ?? 0) * tokensIn(set, this.context);
    }
    return seconds;
  }

  /** `state` is `parent` unless it was really trained. */
  async pace(label: string, planned: Training, parent: State): Promise<{ pace: Pace | null; state: State }> {
    const { job } = this.context;
    const settings = planned.settings as MethodSettings;
    const method = await methodOf(settings, planned.module, job);
    const reflects = "reflector" in settings && (method.needs !== "text" || method.writesItsRows?.(settings));
    const untimed = (caveat: string) => {
      this.note(caveat, label);
      return { pace: null, state: parent };
    };
    if ([planned.period, ...planned.replayed].some((period) => this.context.task.environment(period)))
      return untimed("Episodes aren't played, so there is no time for the training of");
    if (reflects && settings.reflector.endpoint)
      return untimed("The endpoint isn't called, so there is no time for the training of");
    if (reflects && planned.budget > 0)
      this.note("Prompts get longer, and so slower, as the memory grows after the first steps of", label);
    if (method.onlyIndexes) this.note("Questions are timed without the statements that are retrieved after", label);
    if (planned.identity.kl) this.note("The KL penalty and its anchors are left out of", label);
    if (planned.writer) this.note("The writer isn't asked, so its time is left out of", label);
    const { estimate, identity, tokens, rows, budget } = planned;
    const writes = estimate.checkpointBytes + estimate.stateBytes <= LIMITS.timedWriteBytes;
    if (!writes)
      this.note(`Writing more than ${bytes(LIMITS.timedWriteBytes)} isn't tried, so saving is left out of`, label);

    const tokensPerRow = (tokens * Math.ceil(rows / identity.schedule.batchSize)) / identity.schedule.steps / rows;
    const work = [omit<Record<string, unknown>, string>(settings, FREE_SETTINGS), identity.setup];
    const key = digest([work, lengthBucket(tokensPerRow), memoryBucket(parent), budget > 0 && planned.id]);
    const cached = this.paces.get(key);
    if (cached !== undefined) return { pace: cached, state: parent };

    job.emit({ type: "info", message: `Timing the steps of ${label}` });
    const limit = reflects ? [AbortSignal.timeout(LIMITS.timedReflectionSeconds * 1000)] : [];
    // Messages and warnings about these few steps would be taken for the phase's.
    const quiet = { ...this.context, job: { emit() {}, signal: AbortSignal.any([job.signal, ...limit]) } };
    const measured = await paceOf({ label, planned, parent, writes }, quiet).catch((error) => {
      throwIfStopped(job);
      if (error instanceof NotFiniteError) return untimed("The first steps diverged, so there is no time for");
      if (!(error instanceof StoppedError)) throw error;
      return untimed(`Two steps took over ${duration(LIMITS.timedReflectionSeconds)}, so there is no time for`);
    });
    this.paces.set(key, measured.pace);
    return measured;
  }
}

function secondsOf({ tokens, identity: { schedule }, settings }: Training, pace: Pace): number {
  const saves = Math.ceil(schedule.steps / settings.saveEvery);
  const changes = Math.floor(schedule.steps / (schedule.changesEvery ?? Infinity));
  return pace.start + changes * pace.change + tokens * pace.token + schedule.steps * pace.step + saves * pace.save;
}

/** Trains and writes in `context.folder`, which must be one to throw away. */
export async function timeRun(context: EvaluationContext): Promise<Timing> {
  const { plan, recipe, session, job } = context;
  const timer = new Timer(context);
  const workload = workloadOf(context);
  const base = stateOfModel(plan.model, "the base model", job);
  const stateless = stateOfModel(plan.baseline, "the stateless model", job);
  // Downloads are no part of the time.
  for (const { checkpoint } of [base, stateless]) await checkpoint.locate?.();
  const [start, { engine }] = await timed(() => session.load(stateless));
  const untrained = { stateless, previous: base, trained: base, reset: base };
  const statelessTime = await timer.answers(workload.stateless, untrained);
  session.forgetLoaded();
  const [load] = await timed(() => session.load(base));

  let previous = base;
  const phases: PhaseTime[] = [];
  for (const { phase, training, reset, during, after } of workload.trainings) {
    const label = reset ? `${phase} (reset)` : phase;
    const incoming = reset ? base : previous;
    const trials = trialsOf(training);
    let trained = incoming;
    let handOver = 0;
    const parts: (number | null)[] = [];
    for (const trial of trials) {
      const { pace, state } = await timer.pace(label, trial, incoming);
      if (state !== incoming) trained = state;
      parts.push(pace && secondsOf(trial, pace));
      handOver = Math.max(handOver, pace?.handOver ?? 0);
      if (trial.validating?.patience) timer.note("Early stopping may shorten", label);
    }
    if (trials.length > 1) timer.note("A hopeless candidate is dropped early, which may shorten", label);
    // Each candidate loads the incoming weights, and so does the winner. A reset loads the base, and its successor the chain's.
    const loads = trainsWeights(training.identity.setup) ? (trials.length > 1 ? trials.length : 0) + 2 * +reset : 0;
    const states = { stateless, previous: incoming, trained, reset: trained };
    phases.push({
      phase,
      reset,
      training: parts.includes(null) ? null : sum(parts.map(Number)) + handOver + loads * load,
      validation: await timer.answers(during, states),
      evaluation: await timer.answers(after, states),
    });
    if (!reset) previous = trained;
  }
  const caveats = [...timer.caveats].map(([caveat, names]) => `${caveat} ${listed([...names])}.`);
  for (const { name, predicts, needs } of enabledControls(recipe.evaluate)) {
    if (needs.includes("documents") && !hasDocuments(plan.data)) continue;
    if ("predictor" in predicts) caveats.push(`The ${name} control is left out.`);
    else if (predicts.promptEditor || predicts.memory)
      caveats.push(`The ${name} control is timed without what it adds to the prompts.`);
  }
  if (Object.values(plan.data.scoring).some(({ module }) => module))
    caveats.push("Your own scorer's time is left out of evaluation.");
  const phaseTimes = phases.map(({ training, validation, evaluation }) => (training ?? 0) + validation + evaluation);
  const total = sum([start, statelessTime, ...phaseTimes]);
  return { engine: engine.info, start, stateless: statelessTime, phases, total, caveats };
}
