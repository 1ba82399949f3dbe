// What a report on documents has besides: how much the chain knows, and what learning it took.

import { sumBy, uniq } from "es-toolkit";
import { fileName } from "../core/manifest.js";
import type { ChainPlan } from "../core/plan.js";
import { DEFAULT_REPLY_WORDS, type Scoring } from "../core/scoring.js";
import type { Chain } from "../gain/chain.js";
import { type ArmScore, type Knowledge, knowledgeOf } from "../gain/measures/knowledge.js";
import type { IntervalOptions } from "../gain/stats/interval.js";
import { at } from "../support/lists.js";
import { costLines } from "./cost.js";
import type { Experiment } from "./read.js";

export interface KnowledgeEntry extends Knowledge {
  /** Who made the questions. */
  questions: NonNullable<Scoring["questions"]>;
  /** How many of a reply's first words count. */
  replyWords: number;
  /** The model that judged the replies, where one did. */
  judge: string | null;
  /** The tokens that learning took on the device, and those of the documents read. */
  learning: { tokens: number; documentTokens: number };
}

/** Undefined unless the plan's task is to know documents. */
function documentScoringOf({ data }: Pick<ChainPlan, "data">): Scoring | undefined {
  const scorings = Object.values(data.scoring).filter(({ questions }) => questions);
  // Cues may stand in for a writer in only some periods, and they still flatter the whole.
  return scorings.find(({ questions }) => questions === "cues") ?? scorings[0];
}

export function knowledgeEntryOf(
  experiment: Experiment,
  chain: Chain,
  options: IntervalOptions,
): KnowledgeEntry | undefined {
  const { plan } = at(experiment.runs, 0);
  const { questions, replyWords = DEFAULT_REPLY_WORDS, judge } = documentScoringOf(plan) ?? {};
  const knowledge = questions && knowledgeOf(chain, options);
  if (!questions || !knowledge) return undefined;
  const learning = costLines(experiment, undefined).filter(({ purpose }) => purpose === "learning");
  const periodsRead = uniq(chain.phases.map(({ period }) => period));
  return {
    questions,
    replyWords,
    judge: judge?.model ?? null,
    ...knowledge,
    learning: {
      tokens: sumBy(learning, ({ tokens }) => tokens),
      documentTokens: sumBy(periodsRead, (period) => plan.data.files[fileName(period, "documents")]?.tokens ?? 0),
    },
  };
}

export function armName({ arm }: Pick<ArmScore, "arm">): string {
  return arm === "stateful" ? "chain" : arm;
}

export function periodName({ period, isRead }: Knowledge["periods"][number]): string {
  return isRead ? period : `${period} (unread)`;
}
