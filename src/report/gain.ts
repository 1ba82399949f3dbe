import { isAbsolute, relative } from "node:path";
import { sumBy } from "es-toolkit";
import type { Conversion } from "../core/learner.js";
import { isEmpty } from "../core/memory.js";
import { isTrained, ownsCheckpoint, type PlannedPhase } from "../core/plan.js";
import { type Cell, type PeriodEntry, periodEntry } from "../core/up-fields.js";
import { CONTROLS } from "../evaluate/controls/registry.js";
import { fastWeightsOff } from "../evaluate/controls/states.js";
import { heldOutPeriods } from "../evaluate/schedule.js";
import type { Chain, PhaseRows } from "../gain/chain.js";
import { cellsOf, type RelationGain, relationGains } from "../gain/measures/cells.js";
import {
  type Added,
  type AgainstControl,
  addedByPhase,
  gainsOver,
  type Retained,
  retainedStages,
} from "../gain/measures/changes.js";
import {
  gainByPosition,
  type OnlineGain,
  onlineGain,
  type StepGain,
  type StretchGain,
  stepGains,
} from "../gain/measures/curves.js";
import { cutNotes, type EpisodeGain, episodeGains } from "../gain/measures/episodes.js";
import type { InstanceGain } from "../gain/measures/instances.js";
import { type ItemUse, itemUses } from "../gain/measures/items.js";
import { type Transfers, transfersOf } from "../gain/measures/transfer.js";
import { ofArm } from "../gain/pairs.js";
import { hasNewText } from "../gain/prediction.js";
import type { IntervalOptions } from "../gain/stats/interval.js";
import { type CopiedText, copiedTextNote, copiedTextOf } from "../gain/verdict/copied-text.js";
import { collapseNotes } from "../gain/verdict/notes.js";
import { driftNote } from "../gain/verdict/protocols.js";
import { type Verdict, verdictOf } from "../gain/verdict/verdict.js";
import { forwardPairs, type WalkForward, walkForwardOf } from "../gain/verdict/walk-forward.js";
import type { MethodSettings } from "../learn/registry.js";
import { FORMAT_VERSION } from "../store/run/run-folder.js";
import { at } from "../support/lists.js";
import { counted } from "../support/words.js";
import { type Choice, choiceOf, unlearnedNotes, vetoNotes } from "./choices.js";
import { type KnowledgeEntry, knowledgeEntryOf } from "./knowledge.js";
import type { Experiment, PhaseResults, RunResults } from "./read.js";

const INCLUDES_COPIED_TEXT =
  "These losses include text that is copied from earlier filings, so the gain may be from remembering it. To have the verdict rest on new text, run again with --set data.copiedText=apart.";
const PAST_MAY_BE_COPIED =
  "A later filing may repeat a held-out filing's new text, so a phase's gain on its past periods may be from remembering it.";

export interface PhaseGain extends Choice {
  name: string;
  method: PlannedPhase<MethodSettings>["method"];
  period: string;
  /** Relative to the folder of gain.json, or a Hub id. Null once pruned. With several seeds, the first seed's. */
  checkpoint: string | null;
  /** The path of the phase's memory as text, if it has a memory. */
  memory: string | null;
  conversion: Conversion | null;
  /** The phase's gain over the state before it, on all held-out rows. */
  added: Added | null;
  cells: Cell[];
  /** The cells pooled over past, current and future periods. */
  relations: RelationGain[];
  within: StepGain[];
  /** Each item's use on the held-out rows, where a filing's items vote. */
  items: ItemUse[];
  /** In environments: the pass rates on held-out cases, by the length of their chains. */
  episodes?: EpisodeGain[];
  /** Periods on which the phase can't be evaluated, its checkpoint having been pruned. */
  unavailable: string[];
}

interface WalkForwardEntry extends WalkForward {
  periods: PeriodEntry<WalkForward["periods"][number]>[];
}

/** gain.json. It holds no times, so that equal runs write equal files. */
export interface Gain {
  formatVersion: number;
  /** False while a phase or a seed is still to be evaluated. */
  complete: boolean;
  /** How many training seeds are pooled. */
  runs: number;
  /** Why phases learned nothing. They are among the verdict's notes too, and are shown before all else. */
  shortfalls: string[];
  /** What else a reader must not miss, such as a refused phase or a collapse. These too are among the verdict's notes. */
  alerts: string[];
  verdict: Verdict;
  /** For documents. */
  knowledge?: KnowledgeEntry;
  /** The pooled intervals are corrected for the variants tried, as the verdict's are. */
  walkForward: WalkForwardEntry | null;
  /** With `target: text`, every other loss is on new text. This has the rest. */
  copiedText?: CopiedText;
  /** Replaces `walkForward` for stages: the latest state on the held-out rows of the stages that it has reached. */
  learned: WalkForwardEntry | null;
  /** How each earlier period or stage has fared since it was learned. */
  retained?: Retained[];
  /** Each phase that has fast weights, against itself with them off. */
  fastWeights?: AgainstControl[];
  online: OnlineGain | null;
  /** The verdict's rows, stretch by stretch, where `evaluate.positionTokens` asks for that. */
  byPosition?: StretchGain[];
  /** For a run of Continual Learning Bench, which has no phases. */
  benchmark?: InstanceGain;
  transfer: Transfers;
  phases: PhaseGain[];
}

/** The rows that the verdict rests on, whichever the protocol. */
export function judgedIn({ walkForward, learned }: Gain): WalkForward | null {
  return walkForward ?? learned;
}

interface PhaseInChain {
  results: PhaseResults;
  rows: PhaseRows;
  /** The latest phase up to this one that wrote a checkpoint. */
  owner: Pick<PhaseResults, "planned" | "record"> | undefined;
  added: Added | null;
}

export function phaseGainOf(
  { results, rows, owner, added }: PhaseInChain,
  { folder, plan, recipe }: Pick<RunResults, "folder" | "plan" | "recipe">,
  options: IntervalOptions,
  root: string,
): PhaseGain {
  const { planned, record } = results;
  const { name, period } = planned;
  const fromRoot = (path: string): string => (isAbsolute(path) ? relative(root, path) : path);
  const layout = { timeline: plan.timeline, controls: CONTROLS };
  const cells = cellsOf(rows, layout, options).map(periodEntry);
  const allCopied = results.heldOut.filter((row) => row.arm === "stateful" && !hasNewText(row));
  // A period whose held-out texts are all copied has no cell, though it was answered.
  const answered = new Set([...cells, ...allCopied].map(({ evalSet }) => evalSet));
  const episodes = episodeGains(rows.heldOut, options);
  let source = plan.model.source;
  if (owner)
    source = isTrained(owner.planned) ? folder.training(owner.planned.name).model : owner.planned.checkpoint.source;
  return {
    name,
    method: planned.method as PhaseGain["method"],
    period,
    checkpoint: owner?.record?.pruned ? null : fromRoot(source),
    memory: record && !isEmpty(record.memory) ? fromRoot(folder.training(name).memory) : null,
    ...choiceOf(results),
    conversion: record?.conversion ?? null,
    added,
    cells,
    relations: relationGains(rows, layout, options),
    within: stepGains(rows, options),
    items: itemUses(rows.heldOut),
    ...(episodes.length > 0 && { episodes }),
    unavailable: heldOutPeriods(planned, plan, recipe.evaluate).filter((evalSet) => !answered.has(evalSet)),
  };
}

/** Rows that were added or edited after a phase's checkpoint was pruned. */
function unansweredNotes({ phases }: Chain, runs: number): string[] {
  return phases.flatMap(({ name, forward }) => {
    const rows = (ofArm(forward, "stateless").length - ofArm(forward, "stateful").length) / runs;
    if (rows <= 0) return [];
    return `The verdict leaves out ${counted(Math.ceil(rows), "row")} that ${name} can't answer, since its checkpoint was pruned.`;
  });
}

function unjudgedNotes({ phases }: Chain): string[] {
  const replies = sumBy(phases.at(-1)?.heldOut ?? [], ({ unjudged = 0 }) => unjudged);
  if (replies === 0) return [];
  return [
    `${counted(replies, "verdict")} of the judge's on the latest phase and its controls can't be parsed. Those replies count as wrong.`,
  ];
}

/** `options.tests` is the number of variants tried. */
export function gainOf(experiment: Experiment, chain: Chain, options: IntervalOptions, root: string): Gain {
  const { runs, awaited } = experiment;
  const { plan, phases, recipe } = at(runs, 0);
  const uncorrected = { ...options, tests: 1 };
  const judged = walkForwardOf(chain, options);
  const verdict = verdictOf(chain, judged, options);
  const byPosition = gainByPosition(forwardPairs(chain), recipe.evaluate.positionTokens, uncorrected);
  const notesOf = (notesIn: (run: RunResults) => string[]): string[] =>
    runs.flatMap((run) =>
      notesIn(run).map((note) => (runs.length > 1 ? `With seed ${run.recipe.trainingSeed}, ` : "") + note),
    );
  const refusals = [
    ...notesOf((run) => run.phases.flatMap(({ record }) => record?.decision?.refusal ?? [])),
    ...notesOf(unlearnedNotes),
  ];
  const shortfalls = notesOf((run) => run.phases.flatMap(({ record }) => record?.shortfall ?? []));
  const added = addedByPhase(chain, options);
  const copiedText = copiedTextOf(chain, options);
  const copiedAlerts =
    recipe.data.target === "text" && recipe.data.copiedText !== "apart" ? [INCLUDES_COPIED_TEXT] : [];
  const copiedNotes = copiedText
    ? [copiedTextNote(copiedText), ...(phases.length > 1 ? [PAST_MAY_BE_COPIED] : [])]
    : copiedAlerts;
  const cuts = [
    ...cutNotes(chain.phases.at(-1)?.heldOut ?? []),
    ...unansweredNotes(chain, runs.length),
    ...unjudgedNotes(chain),
  ];
  const fastWeights = gainsOver(fastWeightsOff.name, chain, options);
  const knowledge = knowledgeEntryOf(experiment, chain, options);
  return {
    formatVersion: FORMAT_VERSION,
    complete: phases.length === plan.phases.length && awaited === 0,
    runs: runs.length,
    shortfalls,
    alerts: [
      ...copiedAlerts,
      ...refusals,
      ...(judged ? collapseNotes(judged) : []),
      ...verdict.drifts.map(driftNote),
      ...cuts,
    ],
    verdict: {
      ...verdict,
      notes: [...refusals, ...shortfalls, ...copiedNotes, ...verdict.notes, ...vetoNotes(at(runs, 0)), ...cuts],
    },
    ...(knowledge && { knowledge }),
    walkForward: null,
    learned: null,
    [chain.protocol.key]: judged && { ...judged, periods: judged.periods.map(periodEntry) },
    ...(copiedText && { copiedText }),
    retained: retainedStages(chain, options),
    ...(fastWeights.length > 0 && { fastWeights }),
    online: onlineGain(chain, uncorrected),
    ...(byPosition.length > 0 && { byPosition }),
    transfer: transfersOf(chain, uncorrected),
    phases: phases.map((results, position) => {
      const owner = phases.slice(0, position + 1).findLast(({ planned, record }) => ownsCheckpoint(planned, record));
      const phase = { results, rows: at(chain.phases, position), owner, added: added[position] ?? null };
      return phaseGainOf(phase, at(runs, 0), uncorrected, root);
    }),
  };
}
