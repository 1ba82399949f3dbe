// What a chain's results allow one to say.
import { uniq } from "es-toolkit";
import { count, counted, listed, percent, signed, withInterval } from "../support/words.js";
import { type Chain, type Drift, relationOf } from "./chain.js";
import { type Comparison, compareSkill, groupsOf, skillOf } from "./compare.js";
import type { Inference } from "./inference.js";
import { sideOf } from "./interval.js";
import { ofLabel } from "./labels.js";
import { onlinePairs } from "./online.js";
import { against, byPeriod } from "./pairs.js";
import type { WalkForward } from "./walk-forward.js";

/** A model has collapsed on a period when this share of at least this many answers is one label. */
const COLLAPSE = { share: 0.95, rows: 10 };
const MOST_NAMED = 4;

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

function headlineOf(finding: Finding, skill: Comparison, rows: number, { protocol }: Chain): string {
  const lead = finding === "gain" ? "Gain" : finding === "loss" ? "Loss" : "No gain";
  const power =
    skill.detectable < 1
      ? `can show about ${skill.detectable.toFixed(2)}`
      : `${rows === 1 ? "is" : "are"} too few to show any`;
  return `${lead} on ${protocol.wording.verdictOn}: ${withInterval(skill.gain, skill.interval)}; ${counted(rows, "row")} ${power}`;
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
    const classes = uniq(periods.flatMap(({ labelShares }) => Object.keys(labelShares ?? {})));
    const collapsed = classes.flatMap((label) => {
      const own = where(({ [side]: { answerShares, unparsed }, labelShares }) => {
        const isOneAnswer = unparsed < 0.5 && ofLabel(answerShares ?? {}, label) >= COLLAPSE.share;
        return isOneAnswer && ofLabel(labelShares ?? {}, label) < COLLAPSE.share;
      });
      return own
        ? `${who} has collapsed to one answer on ${own}: at least ${percent(COLLAPSE.share)} are "${label}".`
        : [];
    });
    const silent = where((period) => period[side].unparsed >= 0.5);
    return [...collapsed, ...(silent ? [`${who} mostly gives no answer that can be parsed on ${silent}.`] : [])];
  });
}

function standoutNote(standouts: Standout[], cells: number, { protocol, phases }: Chain): string {
  if (standouts.length === 0)
    return `Allowing for their number, none of the ${counted(cells, "held-out cell")} differs from the stateless model.`;
  const { caveat } = protocol.wording;
  const named = standouts.slice(0, MOST_NAMED).map(({ phase, evalSet, gain }) => {
    const isCurrent = caveat && phases.some(({ name, period }) => name === phase && period === evalSet);
    return `${phase} on ${evalSet} (${signed(gain)}${isCurrent ? `, ${caveat}` : ""})`;
  });
  const more = standouts.length > MOST_NAMED ? [`${standouts.length - MOST_NAMED} more`] : [];
  const verb = standouts.length === 1 ? "differs" : "differ";
  return `Allowing for their number, ${standouts.length} of ${count(cells)} held-out cells ${verb} from the stateless model: ${listed([...named, ...more])}.`;
}

/** What the headline leaves out: the probes, and online answers. */
function asides(chain: Chain, inference: Inference): string[] {
  const { timeline, phases } = chain;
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
  const { drifts, notes: changes } = chain.protocol.changes(chain, inference);
  const general = [
    ...changes,
    ...asides(chain, inference),
    ...(all.length > 0 ? [standoutNote(standouts, all.length, chain)] : []),
    ...(variants > 1 ? [`The intervals here are widened for the ${variants} variants that were tried.`] : []),
  ];
  const found = { variants, cells: all.length, standouts, drifts };
  const skill = unseen && skillOf(unseen);
  if (!unseen || !skill) {
    const why = unseen
      ? `each of ${chain.protocol.wording.verdictOn.replace(/^(the )?/, "the ")} has one label only`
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
