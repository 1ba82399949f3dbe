// How much a chain knows of its documents, beside each control.

import { meanBy, sumBy } from "es-toolkit";
import { grouped } from "../../support/lists.js";
import type { Chain } from "../chain.js";
import { against, ofArm, rowKey } from "../pairs.js";
import type { Arm, Row } from "../prediction.js";
import { type Comparison, compareSkill } from "../stats/compare.js";
import { type Interval, type IntervalOptions, wilsonInterval } from "../stats/interval.js";

export interface Share {
  share: number;
  interval: Interval;
}

/** How the chain, or a control, did on some questions. */
export interface ArmScore {
  arm: Arm;
  questions: number;
  right: Share;
  /** The chain's gain over this control. Null for the chain itself. */
  gain: Comparison | null;
  /** Means for one answer. */
  tokens: { read: number; written: number };
  /** The replies that state something that no document read so far says. */
  unsupportedReplies: Share;
  /** The statements in all the replies, and how many of them no document says. */
  statements: { made: number; unsupported: number };
}

export interface Knowledge {
  /** The latest phase, whose state `read` and `periods` are about. */
  phase: string;
  /** On the questions of all the periods that it has read. The chain comes first, as `stateful`. */
  read: ArmScore[];
  periods: { period: string; isRead: boolean; scores: ArmScore[] }[];
  /** Each period as answered by the last state that hadn't read it, beside the stateless model. */
  guessed: ArmScore[];
}

/** Seeds answer the same questions, so they add nothing to the number of trials. */
function shareOf(rows: Row[], questions: number, measure: (row: Row) => number): Share {
  const share = meanBy(rows, measure);
  return { share, interval: wilsonInterval(share, questions) };
}

function scoresOf(rows: Row[], arms: Arm[], options: IntervalOptions): ArmScore[] {
  if (ofArm(rows, "stateful").length === 0) return [];
  return arms.flatMap((arm) => {
    const answered = ofArm(rows, arm);
    if (answered.length === 0) return [];
    const questions = new Set(answered.map(rowKey)).size;
    const unsupportedIn = ({ claims }: Row): number => claims?.unsupported.length ?? 0;
    return {
      arm,
      questions,
      right: shareOf(answered, questions, ({ reward }) => reward),
      gain: arm === "stateful" ? null : compareSkill(against(arm, rows), options),
      tokens: {
        read: meanBy(answered, ({ tokens }) => tokens?.read ?? 0),
        written: meanBy(answered, ({ tokens }) => tokens?.written ?? 0),
      },
      unsupportedReplies: shareOf(answered, questions, (row) => Number(unsupportedIn(row) > 0)),
      statements: {
        made: sumBy(answered, ({ claims }) => claims?.made ?? 0),
        unsupported: sumBy(answered, unsupportedIn),
      },
    };
  });
}

function rowsBeforeReading({ phases, timeline }: Chain): Row[] {
  const periodsRead = new Set<string>();
  const latest = new Map<string, Row[]>();
  for (const { period, heldOut } of phases) {
    periodsRead.add(period);
    for (const [evalSet, rows] of grouped(heldOut, (row) => row.evalSet)) {
      if (timeline.includes(evalSet) && !periodsRead.has(evalSet)) latest.set(evalSet, rows);
    }
  }
  return [...latest.values()].flat();
}

/** Undefined before any phase is evaluated. Gains on `read` are corrected for `options.tests`, as the verdict's is. */
export function knowledgeOf(chain: Chain, options: IntervalOptions): Knowledge | undefined {
  const last = chain.phases.at(-1);
  if (!last) return undefined;
  const arms = ["stateful", ...chain.controls.map(({ name }) => name)];
  const periodsRead = new Set(chain.phases.map(({ period }) => period));
  const byPeriod = grouped(last.heldOut, ({ evalSet }) => evalSet);
  const rowsRead = last.heldOut.filter(({ evalSet }) => periodsRead.has(evalSet));
  const uncorrected = { ...options, tests: 1 };
  return {
    phase: last.name,
    read: scoresOf(rowsRead, arms, options),
    periods: chain.timeline.flatMap((period) => {
      const scores = scoresOf(byPeriod.get(period) ?? [], arms, uncorrected);
      return scores.length > 0 ? { period, isRead: periodsRead.has(period), scores } : [];
    }),
    guessed: scoresOf(rowsBeforeReading(chain), ["stateful", "stateless"], uncorrected),
  };
}
