// The evaluation schedule: which state answers which sets. A run carries it out, and `plan --time` adds it up.

import { range } from "es-toolkit";
import {
  type ChainPlan,
  isTrained,
  type Measure,
  type PlannedPhase,
  type Selection,
  type TrainedPhase,
  trainsFastWeights,
} from "../core/plan.js";
import type { CaseSet } from "../core/task.js";
import { relationOf } from "../gain/chain.js";
import type { Arm } from "../gain/prediction.js";
import { FEWEST_ROWS } from "../gain/selection.js";
import type { EvaluationCost } from "../store/run/results.js";
import type { EvaluationContext } from "./context.js";
import type { ControlDescriptor } from "./controls/control.js";
import { enabledControls } from "./controls/registry.js";
import type { EvaluateSettings } from "./settings.js";

export type ScheduleContext = Pick<EvaluationContext, "plan" | "task" | "recipe">;

/** One arm's answers to some sets. */
export interface Evaluation {
  arm: Arm;
  /** With a `moment`, the learner answers while it trains, since that state is never saved. */
  predicts: ControlDescriptor["predicts"] | { moment: string };
  sets: CaseSet[];
  /** What its cost is counted as. By default its arm. */
  purpose?: EvaluationCost["purpose"];
  /** The results that its predictions are part of. Undefined if they aren't kept. */
  results?: "predictions" | "walkForward" | "validation" | "validationLoss" | "within" | "online";
  /** Of an evaluation within a phase. */
  step?: number;
}

/** What the schedule depends on that is certain only once the phase has been trained. */
interface PhaseOutcome {
  steps: number;
  hasFastWeights: boolean;
}

const TRAINED = { arm: "stateful", predicts: { state: "trained" } } as const;
const STATELESS = { arm: "stateless", predicts: { state: "stateless" } } as const;

export const ONLINE_MOMENT = "online";

/** Controls are asked in this order of their states, which loads each checkpoint as seldom as possible. */
const LOAD_ORDER = ["stateless", "trained", "reset", "previous"];

/** Up to this many periods, the whole matrix is cheap and fits on a page. */
export const FULL_MATRIX_PERIODS = 12;

/**
 * The band holds the cells that forward transfer and plasticity need, and the last phase those for backward transfer.
 * Adding a period never sends an earlier phase back to more than one new cell.
 */
export function heldOutPeriods(
  phase: PlannedPhase,
  { evalSets, timeline, phases }: Pick<ChainPlan, "evalSets" | "timeline" | "phases">,
  { matrix, periods }: Pick<EvaluateSettings, "matrix" | "periods">,
): string[] {
  if (matrix === "full" || periods || phase.name === phases.at(-1)?.name) return evalSets;
  const columns = new Map(timeline.map((period, column) => [period, column]));
  const row = columns.get(phase.period) ?? 0;
  return evalSets.filter((period) => {
    const column = columns.get(period);
    const isProbe = column === undefined;
    return isProbe || Math.abs(column - row) <= 1 || Math.max(column, row) < FULL_MATRIX_PERIODS;
  });
}

function heldOutSets(periods: string[]): CaseSet[] {
  return periods.map((period) => ({ period, kind: "eval" }));
}

/** All that is prepared of the periods that `phase` answers without having seen them. */
function unseenSets(phase: PlannedPhase, { task, plan }: ScheduleContext): CaseSet[] {
  return task.protocol
    .unseen(phase, plan)
    .flatMap((period) => (["eval", "forward"] as const).map((kind) => ({ period, kind })))
    .filter((set) => task.summary(set));
}

export function onlineSets({ period, training }: TrainedPhase): CaseSet[] {
  return training.identity.online ? [{ period, kind: "online" }] : [];
}

export function validationSet(period: string, by: Measure): CaseSet {
  return { period, kind: "validation", byLoss: by === "loss" };
}

/** The rows whose loss shows that a period was learned, where its few rewards or validation rows may not. */
function learningSets(period: string, by: Measure, { task }: Pick<ScheduleContext, "task">): CaseSet[] {
  const validation = validationSet(period, "loss");
  const { environment, questions } = task.scoring(validation);
  if (environment) return [];
  // To learn documents is to know their very statements.
  if (questions) return [{ period, kind: "statements", byLoss: true }];
  if ((task.summary(validation)?.filings ?? 0) < FEWEST_ROWS.loss) return [{ period, kind: "train", byLoss: true }];
  return by === "reward" ? [validation] : [];
}

/** What a gate asks besides the validation rows. */
export function gateSets(
  period: string,
  { by, require, probes = [] }: Selection,
  context: Pick<ScheduleContext, "task">,
): Record<"probes" | "losses", CaseSet[]> {
  return {
    probes: heldOutSets(probes.map(({ name }) => name)),
    losses: require === "gain" ? learningSets(period, by, context) : [],
  };
}

/** For `evaluate.every`: the held-out rows of the phase's period and the next. */
export function setsWithin(phase: PlannedPhase, { evalSets, timeline }: ChainPlan): CaseSet[] {
  const first = (relation: string): string[] =>
    evalSets.filter((period) => relationOf(period, phase.period, timeline) === relation).slice(0, 1);
  return heldOutSets([...first("current"), ...first("future")]);
}

/** The multiples of `every` before the last step, whose answers are those of the saved state. */
export function stepsWithin(lastStep: number, every = Infinity): number[] {
  return range(Math.max(0, Math.ceil(lastStep / every) - 1)).map((index) => (index + 1) * every);
}

/** Names a learner's state in messages, and in the keys of its stored answers. */
export function momentAt(step: number, blend = 1): string {
  return `at step ${step}${blend < 1 ? ` with blend ${blend}` : ""}`;
}

/** All that any phase will need of the stateless model. It is asked first, so that it is loaded once. */
export function statelessSets(context: ScheduleContext): CaseSet[] {
  const { evalSets, phases } = context.plan;
  return [
    ...heldOutSets(evalSets),
    ...phases.flatMap((phase) => unseenSets(phase, context)),
    ...phases.filter(isTrained).flatMap(onlineSets),
  ];
}

/** Classes and documents are judged set by set, since only some of a phase's sets may have them. */
function controlsOf(phase: PlannedPhase, outcome: PhaseOutcome, settings: EvaluateSettings): ControlDescriptor[] {
  const usesFastWeights = outcome.hasFastWeights && settings.fastWeights;
  const has = { classes: true, documents: true, training: isTrained(phase), "fast weights": usesFastWeights };
  const rank = ({ predicts }: ControlDescriptor): number =>
    "state" in predicts ? LOAD_ORDER.indexOf(predicts.state) : LOAD_ORDER.length;
  return enabledControls(settings)
    .filter(({ needs }) => needs.every((need) => has[need]))
    .sort((a, b) => rank(a) - rank(b));
}

/** Loss along held-out texts, with fast weights on and off. */
function lossByPosition(phase: PlannedPhase, { task }: ScheduleContext): Evaluation[] {
  const set: CaseSet = { period: phase.period, kind: "eval-corpus", byLoss: true };
  if (!isTrained(phase) || !trainsFastWeights(phase.training.identity.setup) || !task.summary(set)) return [];
  return [{ ...TRAINED, sets: [set], purpose: "loss-by-position" }];
}

/** The chain's last state on all validation rows, by which a comparison ranks runs. */
function ranking(phase: PlannedPhase, { plan, task }: ScheduleContext): Evaluation[] {
  if (phase !== plan.phases.at(-1)) return [];
  const setsBy = (measure: Measure): CaseSet[] =>
    plan.timeline.map((period) => validationSet(period, measure)).filter((set) => task.summary(set));
  return [
    { ...TRAINED, sets: setsBy("reward"), purpose: "ranking", results: "validation" },
    { ...TRAINED, sets: setsBy("loss"), purpose: "ranking", results: "validationLoss" },
  ];
}

function withinPhase(phase: PlannedPhase, steps: number, { plan, recipe }: ScheduleContext): Evaluation[] {
  const { every } = recipe.evaluate;
  if (!every || !isTrained(phase)) return [];
  const common = { arm: "stateful", sets: setsWithin(phase, plan), purpose: "within", results: "within" } as const;
  return [
    { ...common, step: 0, predicts: { state: "previous" } },
    ...stepsWithin(steps, every).map((step) => ({ ...common, step, predicts: { moment: momentAt(step) } })),
    { ...common, step: steps, predicts: { state: "trained" } },
  ];
}

function online(phase: PlannedPhase): Evaluation[] {
  const sets = isTrained(phase) ? onlineSets(phase) : [];
  if (sets.length === 0) return [];
  return [
    { arm: "stateful", predicts: { moment: ONLINE_MOMENT }, sets, purpose: "online", results: "online" },
    { ...STATELESS, sets, results: "online" },
  ];
}

/** All of a phase's evaluations, in order. */
export function scheduleOf(phase: PlannedPhase, outcome: PhaseOutcome, context: ScheduleContext): Evaluation[] {
  const { plan, task, recipe } = context;
  const heldOut = heldOutSets(heldOutPeriods(phase, plan, recipe.evaluate));
  const unseen = unseenSets(phase, context);
  const controls = controlsOf(phase, outcome, recipe.evaluate).flatMap(
    ({ name: arm, predicts, answersVerdictRows, needs }): Evaluation[] => {
      const answers = (set: CaseSet): boolean => !needs.includes("documents") || Boolean(task.scoring(set).questions);
      return [
        { arm, predicts, sets: answersVerdictRows ? unseen.filter(answers) : [], results: "walkForward" },
        { arm, predicts, sets: heldOut.filter(answers), results: "predictions" },
      ];
    },
  );
  return [
    // The verdict's rows come first, so that their cost counts as that of using the chain.
    { ...TRAINED, sets: heldOutSets(task.protocol.judged(phase, plan)), purpose: "answering" },
    { ...TRAINED, sets: unseen, purpose: "answering", results: "walkForward" },
    { ...TRAINED, sets: heldOut, results: "predictions" },
    ...lossByPosition(phase, context),
    ...controls,
    ...ranking(phase, context),
    ...withinPhase(phase, outcome.steps, context),
    ...online(phase),
  ];
}
