// Carries out the evaluation schedule: turns stored answers into predictions, computing those that are missing.

import { memoize, uniqBy } from "es-toolkit";
import { fileName } from "../core/manifest.js";
import { isTrained, type PlannedPhase, type Training } from "../core/plan.js";
import type { State } from "../core/state.js";
import type { PreparedTask } from "../core/task.js";
import type { Prediction } from "../gain/prediction.js";
import { type EvaluationCost, writeResults } from "../store/run/results.js";
import { at } from "../support/lists.js";
import type { EvaluationContext } from "./context.js";
import type { Predictor } from "./controls/control.js";
import { transientState } from "./during-training.js";
import { measureLossByPosition } from "./position-loss.js";
import { statelessRecorder } from "./samples.js";
import { type Evaluation, scheduleOf, statelessSets } from "./schedule.js";
import { predictorOf } from "./stored-answers.js";

/** The states around one phase. */
export interface PhaseStates {
  phase: PlannedPhase;
  /** Where the phase tried several trainings, the one that won. */
  chosen?: Training | undefined;
  stateless: State;
  previous: State;
  trained: State;
  /** Between `previous` and `trained`. */
  steps: number;
  /** Trains the phase again from the base model, unless that is already done. */
  reset(): Promise<State>;
}

async function predictorFor(
  { arm, predicts }: Evaluation,
  states: PhaseStates,
  context: EvaluationContext,
): Promise<Predictor> {
  const { phase } = states;
  if ("predictor" in predicts) return predicts.predictor(phase, context);
  if ("moment" in predicts) {
    if (!isTrained(phase)) throw new Error(`${phase.name} isn't trained, so it has no state ${predicts.moment}.`);
    return predictorOf(transientState(phase.name, states.chosen ?? phase.training, predicts.moment), context);
  }
  const state = predicts.state === "reset" ? await states.reset() : states[predicts.state];
  const editPrompt = predicts.promptEditor?.(phase, context);
  const label = editPrompt || predicts.memory ? `${state.label} (${arm})` : state.label;
  const memory = { ...state.memory, ...predicts.memory?.(phase, context) };
  return predictorOf({ ...state, label, memory }, context, { fastWeights: predicts.fastWeights, editPrompt });
}

function withAnswerLoss(scored: Prediction[], byLoss: Prediction[]) {
  const lossOf = new Map(byLoss.map(({ evalSet, id, loss }) => [`${evalSet} ${id}`, loss]));
  return scored.map((row) => ({ ...row, answerLoss: lossOf.get(`${row.evalSet} ${row.id}`) }));
}

export class Evaluator {
  /** By stored answers and set, so that a user's scorer, which may be slow, judges each answer once. */
  private readonly judged = new Map<string, Prediction[]>();
  /** Since the last phase's results were written. The first phase's include the stateless model's. */
  private readonly costs: EvaluationCost[] = [];

  constructor(private readonly task: PreparedTask) {}

  async evaluateStateless(stateless: State, context: EvaluationContext): Promise<void> {
    const predictor = predictorOf(stateless, context);
    const record = await statelessRecorder(context);
    for (const set of uniqBy(statelessSets(context), ({ period, kind }) => fileName(period, kind))) {
      const costsBefore = this.costs.length;
      const predictions = await this.predict(predictor, { arm: "stateless", sets: [set] });
      if (set.kind === "eval") await record(set.period, predictions, this.costs[costsBefore]?.deviceSeconds ?? 0);
    }
  }

  /** Writes the phase's results, and says whether they are new. */
  async evaluatePhase(states: PhaseStates, context: EvaluationContext): Promise<boolean> {
    const { folder, job } = context;
    const { phase, trained, steps } = states;
    const schedule = scheduleOf(phase, { steps, hasFastWeights: trained.checkpoint.ttt !== null }, context);
    // A control makes its predictor once, since that may train a model.
    const predictors = memoize((evaluation: Evaluation) => predictorFor(evaluation, states, context), {
      getCacheKey: ({ predicts }) => predicts,
    });
    const answered = new Map<Evaluation, Prediction[]>();
    let isOnlineLost = false;
    for (const evaluation of schedule) {
      const { purpose, sets, results } = evaluation;
      if (purpose === "loss-by-position") {
        for (const cost of await measureLossByPosition(phase.name, trained, at(sets, 0), context)) this.addCost(cost);
      } else if (results !== "online" || !isOnlineLost) {
        const predictions = await this.predict(await predictors(evaluation), evaluation);
        answered.set(evaluation, predictions);
        isOnlineLost ||= purpose === "online" && predictions.length === 0;
      }
    }

    const partsOf = (kind: Evaluation["results"]) => [...answered].filter(([{ results }]) => results === kind);
    const rowsOf = (kind: Evaluation["results"]) => partsOf(kind).flatMap(([, predictions]) => predictions);
    if (partsOf("within").some(([, predictions]) => predictions.length === 0)) {
      const message = `${phase.name} took some of its steps before evaluate.every or these rows asked for answers, so its curve lacks them.`;
      job.emit({ type: "warning", message });
    }
    if (isOnlineLost) {
      const message = `The online answers of ${phase.name} were lost, so gain@t lacks them. To get them back, delete ${folder.training(phase.name).root} and run again.`;
      job.emit({ type: "warning", message });
    }
    const rows = {
      predictions: await this.task.withClaims(rowsOf("predictions"), phase.period),
      walkForward: rowsOf("walkForward"),
      online: rowsOf("online"),
      within: partsOf("within").flatMap(([{ step = 0 }, predictions]) => predictions.map((row) => ({ ...row, step }))),
      validation: withAnswerLoss(rowsOf("validation"), rowsOf("validationLoss")),
    };
    return writeResults(folder, phase.name, rows, this.costs.splice(0));
  }

  /** One arm's predictions, on each of the sets for which they can be had. */
  private async predict(
    predictor: Predictor,
    { arm, sets, purpose = arm }: Omit<Evaluation, "predicts">,
  ): Promise<Prediction[]> {
    const bySet: Prediction[][] = [];
    for (const set of sets) {
      const answered = await predictor(set);
      if (!answered) continue;
      const { key, tokens, deviceSeconds, answers } = answered;
      const name = `${key} ${set.period} ${set.kind}`;
      const predictions = this.judged.get(name) ?? (await this.task.predictions(set, answers, arm));
      this.judged.set(name, predictions);
      bySet.push(predictions.map((prediction) => ({ ...prediction, arm })));
      this.addCost({ key, purpose, tokens, deviceSeconds });
    }
    return bySet.flat();
  }

  private addCost(cost: EvaluationCost): void {
    if (!this.costs.some(({ key, purpose }) => key === cost.key && purpose === cost.purpose)) this.costs.push(cost);
  }
}
