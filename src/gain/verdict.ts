// What a chain's results allow one to say.
import { count, counted, listed, percent, signed, withInterval } from "../support/words.js";
import { type Chain, relationOf } from "./chain.js";
import { type Comparison, compareSkill, groupsOf, type Inference, skillOf } from "./compare.js";
import { type Drift, driftsOf } from "./drift.js";
import { sideOf } from "./interval.js";
import { onlinePairs } from "./online.js";
import { against, byPeriod } from "./pairs.js";
import { transfersOf } from "./transfer.js";
import type { WalkForward } from "./walk-forward.js";

/** A model has collapsed on a period when this share of at least this many answers is one label. */
const COLLAPSE = { share: 0.95, rows: 10 };
const MOST_NAMED = 4;

export const VERDICT_ON = { filings: "unseen periods", stages: "the stages learned" };

/** `format` and `prior` say that accuracy rose, but by nothing else that the rows can show. */
export type Finding = "gain" | "loss" | "none" | "format" | "prior" | "unknown";

/** A cell against the stateless model whose interval excludes zero even allowing for all the others. */
export interface Standout extends Pick<Comparison, "gain" | "interval"> {
  phase: string;
  evalSet: string;
}

export interface Verdict {
  finding: Finding;
  headline: string;
  notes: string[];
  /** What the intervals here allow for: the variants tried, and the cells of each. */
  variants: number;
  cells: number;
  standouts: Standout[];
  drifts: Drift[];
}

function findingOf(unseen: WalkForward, skill: Comparison): Finding {
  if (sideOf(skill.interval) !== 0) return skill.gain > 0 ? "gain" : "loss";
  const { format, prior } = unseen.sources;
  const rose = [unseen, unseen.balanced, unseen.formatFree].some((measure) => measure && measure.interval[0] > 0);
  if (!rose || Math.max(format, prior) <= 0) return "none";
  return format > prior ? "format" : "prior";
}

function headlineOf(finding: Finding, skill: Comparison, rows: number, { stream }: Chain): string {
  const lead = finding === "gain" ? "Gain" : finding === "loss" ? "Loss" : "No gain";
  const power =
    skill.detectable < 1
      ? `can show about ${skill.detectable.toFixed(2)}`
      : `${rows === 1 ? "is" : "are"} too few to show any`;
  return `${lead} on ${VERDICT_ON[stream]}: ${withInterval(skill.gain, skill.interval)}; ${counted(rows, "row")} ${power}`;
}

function sourcesNote(finding: Finding, { gain, sources: { format, prior, text } }: WalkForward): string {
  const parts = `${signed(format)} from the answer's format, ${signed(prior)} from the label prior and ${signed(text)} from the text`;
  const lead =
    finding === "format" || finding === "prior"
      ? "Accuracy rises, but the rows show no more than format and label prior. Its gain"
      : "The gain in plain accuracy";
  return `${lead} is ${signed(gain)}: ${parts}.`;
}

function collapseNotes({ periods }: WalkForward): string[] {
  return (["metrics", "controlMetrics"] as const).flatMap((side) => {
    const who = side === "metrics" ? "The chain" : "The stateless model";
    const where = (holds: (period: (typeof periods)[number]) => boolean): string =>
      listed(periods.filter((period) => period.n >= COLLAPSE.rows && holds(period)).map(({ evalSet }) => evalSet));
    const collapsed = (["up", "down"] as const).flatMap((label) => {
      const shareOf = (up: number): number => (label === "up" ? up : 1 - up);
      const own = where(({ [side]: { upShare, unparsed }, upShare: labels }) => {
        const isOneAnswer = upShare !== null && unparsed < 0.5 && shareOf(upShare) >= COLLAPSE.share;
        return isOneAnswer && shareOf(Number(labels)) < COLLAPSE.share;
      });
      return own
        ? `${who} has collapsed to one answer on ${own}: at least ${percent(COLLAPSE.share)} are "${label}".`
        : [];
    });
    const silent = where((period) => period[side].unparsed >= 0.5);
    return [...collapsed, ...(silent ? [`${who} mostly gives no answer that can be parsed on ${silent}.`] : [])];
  });
}

function standoutNote(standouts: Standout[], cells: number, { stream, phases }: Chain): string {
  if (standouts.length === 0)
    return `Allowing for their number, none of the ${counted(cells, "held-out cell")} differs from the stateless model.`;
  const named = standouts.slice(0, MOST_NAMED).map(({ phase, evalSet, gain }) => {
    const isCurrent = stream === "filings" && phases.some(({ name, period }) => name === phase && period === evalSet);
    return `${phase} on ${evalSet} (${signed(gain)}${isCurrent ? ", not causal" : ""})`;
  });
  const more = standouts.length > MOST_NAMED ? [`${standouts.length - MOST_NAMED} more`] : [];
  const verb = standouts.length === 1 ? "differs" : "differ";
  return `Allowing for their number, ${standouts.length} of ${count(cells)} held-out cells ${verb} from the stateless model: ${listed([...named, ...more])}.`;
}

function driftNote({ phase, period, evalSet, before, after, interval }: Drift): string {
  const scores = `${before.toFixed(2)} on ${period}, which it learned from, but ${after.toFixed(2)} on ${evalSet}`;
  return `Drift in ${evalSet}: ${phase} scores ${scores}, a change of ${withInterval(after - before, interval)}.`;
}

/** What the headline leaves out: forgetting between stages, the probes, and online answers. */
function asides(chain: Chain, inference: Inference): string[] {
  const { stream, timeline, phases } = chain;
  const backward = stream === "stages" ? transfersOf(chain, inference).skill.backward : null;
  const probes = phases
    .slice(-1)
    .flatMap(({ period, heldOut }) =>
      [...byPeriod(against("stateless", heldOut))].filter(
        ([evalSet]) => relationOf(evalSet, period, timeline) === "probe",
      ),
    );
  const online = onlinePairs(chain);
  const measured = [
    ...probes.map(
      ([name, pairs]) => [`On the probe ${name}, the latest state's gain`, compareSkill(pairs, inference)] as const,
    ),
    [`Online, over ${counted(online.length, "row")}, the gain`, compareSkill(online, inference)] as const,
  ];
  return [
    ...(backward
      ? [
          `${sideOf(backward.interval) < 0 ? "Forgetting: earlier" : "Earlier"} stages have changed by ${withInterval(backward.value, backward.interval)} since they were learned.`,
        ]
      : []),
    ...measured.flatMap(([subject, skill]) =>
      skill ? `${subject} is ${withInterval(skill.gain, skill.interval)}.` : [],
    ),
  ];
}

function seedsNote({ skillByRun }: WalkForward): string[] {
  if (skillByRun.length < 2) return [];
  const spread = `${signed(Math.min(...skillByRun))} to ${signed(Math.max(...skillByRun))}`;
  return [
    `Pooled over ${skillByRun.length} training seeds, whose own gains run from ${spread}. The intervals include that spread.`,
  ];
}

/**
 * A false gain can be claimed by the headline, 2.5% of the time, or by some cell, as often. So a chain that has learned
 * nothing is said to have in at most one run of twenty. `unseen` must already allow for the variants.
 */
export function verdictOf(chain: Chain, unseen: WalkForward | null, inference: Inference): Verdict {
  const variants = inference.tests ?? 1;
  const all = chain.phases.flatMap(({ name, heldOut }) =>
    [...byPeriod(against("stateless", heldOut))]
      .filter(([, pairs]) => groupsOf(pairs, true).length > 0)
      .map(([evalSet, pairs]) => ({ phase: name, evalSet, pairs })),
  );
  const standouts = all.flatMap(({ pairs, ...names }) => {
    const skill = compareSkill(pairs, { ...inference, tests: variants * all.length });
    return skill && sideOf(skill.interval) !== 0 ? { ...names, gain: skill.gain, interval: skill.interval } : [];
  });
  const drifts = driftsOf(chain, inference).filter(({ interval }) => sideOf(interval) < 0);
  const general = [
    ...drifts.map(driftNote),
    ...asides(chain, inference),
    ...(all.length > 0 ? [standoutNote(standouts, all.length, chain)] : []),
    ...(variants > 1 ? [`The intervals here are widened for the ${variants} variants that were tried.`] : []),
  ];
  const found = { variants, cells: all.length, standouts, drifts };
  const skill = unseen && skillOf(unseen);
  if (!unseen || !skill) {
    const why = unseen
      ? `each ${chain.stream === "filings" ? "unseen period" : "stage"} has one label only`
      : "no phase has been evaluated on a period that it hasn't seen";
    return { finding: "unknown", headline: `No verdict: ${why}`, notes: general, ...found };
  }
  const finding = findingOf(unseen, skill);
  const notes = [
    ...(unseen.labelled ? [sourcesNote(finding, unseen)] : []),
    ...collapseNotes(unseen),
    ...seedsNote(unseen),
    ...general,
  ];
  return { finding, headline: headlineOf(finding, skill, unseen.n, chain), notes, ...found };
}
