// The two ways of reaching a verdict.

import { withInterval } from "../../support/words.js";
import { type ChainOrder, type Drift, hasLearned, type Protocol, relationOf } from "../chain.js";
import { driftsOf } from "../measures/changes.js";
import { type Change, transfersOf } from "../measures/transfer.js";
import type { Comparison } from "../stats/compare.js";
import { gainWithUnit, scoreText } from "../stats/format.js";
import { sideOf } from "../stats/interval.js";

type Phase = ChainOrder["phases"][number];

/** The periods for which `phase` is the last phase of the latest period that ended before them. */
function periodsAfter(phase: Phase, { phases, timeline, evalSets }: ChainOrder): string[] {
  const lastPhaseOf = new Map(phases.map((trained) => [trained.period, trained]));
  if (lastPhaseOf.get(phase.period) !== phase) return [];
  const later = timeline.slice(timeline.indexOf(phase.period) + 1);
  const nextTrained = later.findIndex((period) => lastPhaseOf.has(period));
  const answered = new Set(nextTrained < 0 ? later : later.slice(0, nextTrained + 1));
  return evalSets.filter((period) => answered.has(period));
}

function recoveryText({ evalSet, recovery }: Drift): string {
  if (!recovery) return "";
  const scores = `went from ${scoreText(recovery.controlReward, recovery)} to ${scoreText(recovery.reward, recovery)}`;
  const lead = sideOf(recovery.interval) > 0 ? "The chain recovered" : "No recovery shows beyond noise";
  return ` ${lead}: with ${recovery.phase}, its score on the held-out rows of ${evalSet} ${scores}.`;
}

export function driftNote(drift: Drift): string {
  const { phase, period, evalSet, before, after, interval } = drift;
  const scores = `${before.toFixed(2)} on ${period}, which it learned from, but ${after.toFixed(2)} on ${evalSet}`;
  return `Drift in ${evalSet}: ${phase} scores ${scores}, a change of ${withInterval(after - before, interval)}.${recoveryText(drift)}`;
}

function backwardNote(subject: string, { value, interval }: Change, unit?: Comparison["unit"]): string {
  const lead = sideOf(interval) < 0 ? "Forgetting: earlier" : "Earlier";
  return `${lead} ${subject} have changed by ${gainWithUnit({ gain: value, interval, unit })} since they were learned.`;
}

/** For periods in time: each is answered by the latest state that was complete before it began. */
export const WALK_FORWARD: Protocol = {
  key: "walkForward",
  wording: {
    skill: "Balanced accuracy, format aside",
    plain: "Plain accuracy",
    rows: "Walk-forward",
    verdictOn: "unseen periods",
    rowsFrom: "from periods that it had not yet seen",
    noRows: "no phase has been evaluated on a period that it hasn't seen",
    sharedRow: "shared unseen row",
    period: "Period",
    method:
      "Each period is answered by the latest state that hasn't seen it, against the same model with no memory, with a paired 95% interval.",
    counting:
      "The measure is balanced accuracy within each period, and an answer that can't be parsed counts as the likeliest label. " +
      "So neither the answer's format nor a period's commonest label earns anything.",
    caveat: "not causal",
  },
  judged: periodsAfter,
  unseen: periodsAfter,
  verdictRows: ({ forward }) => forward,
  changes(chain, options) {
    const drifts = driftsOf(chain, options).filter(({ interval }) => sideOf(interval) < 0);
    return { drifts, notes: drifts.map(driftNote) };
  },
};

/** For separate skills: the latest state answers the held-out rows of all that it has learned. */
export const LEARNED: Protocol = {
  key: "learned",
  wording: {
    skill: "Reward, balanced if by label",
    plain: "Plain reward",
    rows: "Stages learned",
    verdictOn: "the stages learned",
    rowsFrom: "held out from the stages that it learned",
    noRows: "no stage that it learned has been evaluated",
    sharedRow: "shared held-out row",
    period: "Stage",
    method:
      "The latest state on the held-out rows of the stages that it has reached, against the same model with no memory, with a paired 95% interval.",
    counting:
      "Where answers are labels, it is in balanced accuracy, and one that can't be parsed counts as the likeliest label. " +
      "With the exact, f1 and number scorers, a reply that has the right answer in another form counts as right.",
    caveat: "",
  },
  judged: (phase, { phases, evalSets, timeline }) =>
    phase === phases.at(-1) ? evalSets.filter((period) => hasLearned(relationOf(period, phase.period, timeline))) : [],
  unseen: () => [],
  verdictRows: ({ heldOut }, judged) => heldOut.filter(({ evalSet }) => judged.includes(evalSet)),
  changes(chain, options) {
    const { skill, loss } = transfersOf(chain, options);
    const isAllLoss = chain.phases.every(({ period, heldOut }) =>
      heldOut.every((row) => row.evalSet !== period || row.loss !== undefined),
    );
    const notes = [
      ...(skill.backward && !isAllLoss ? [backwardNote("stages", skill.backward)] : []),
      ...(loss?.backward ? [backwardNote(isAllLoss ? "stages" : "stages of text", loss.backward, "nats")] : []),
    ];
    return { drifts: [], notes };
  },
};

/** For documents: the latest state answers the questions on all that it has read. */
export const READ: Protocol = {
  ...LEARNED,
  wording: {
    skill: "Share of questions answered",
    plain: "Share of questions answered",
    rows: "Periods read",
    verdictOn: "the periods read",
    rowsFrom: "on the documents that it has read",
    noRows: "no question is on a period that it has read",
    sharedRow: "shared question",
    period: "Period",
    method:
      "The latest state on the questions of the periods that it has read, against the same model with no memory, with a paired 95% interval.",
    counting: "A reply is right if its first words hold the answer. No question is trained on.",
    caveat: "",
  },
  changes(chain, options) {
    const { backward } = transfersOf(chain, options).skill;
    return { drifts: [], notes: backward ? [backwardNote("periods", backward)] : [] };
  },
};
