// What a chain knows of its documents, in words.

import type { ArmScore, Knowledge, Share } from "../../gain/measures/knowledge.js";
import { gainText } from "../../gain/stats/format.js";
import { sideOf } from "../../gain/stats/interval.js";
import { at } from "../../support/lists.js";
import { count, counted, listed, percent } from "../../support/words.js";
import { armName, type KnowledgeEntry, periodName } from "../knowledge.js";
import { type Point, point } from "./summary.js";

/** Of more periods than this, the table has the first and the last few. */
const MOST_PERIODS = 12;

const QUESTIONS: Record<KnowledgeEntry["questions"], string> = {
  user: "They are yours, and were never trained on.",
  writer: "They are model-written, apart from the study material, and were never trained on.",
  cues: "They are held-out cues, made of the documents' own words, so they flatter: expect less on a person's questions.",
};

/** By the side of zero on which the interval of the chain's gain lies. */
const STANDINGS = [
  { side: 1, opening: "It is ahead of" },
  { side: -1, opening: "It is behind" },
  { side: 0, opening: "These questions can't tell it from" },
];

/** As "40% (17-69)", which is short enough for a column to each control. */
function shareText({ share, interval }: Share): string {
  return `${percent(share)} (${interval.map((end) => count(100 * end)).join("-")})`;
}

function controlName(arm: ArmScore["arm"]): string {
  return arm === "stateless" ? "the stateless model" : arm;
}

/** A column for the chain and for each control. The first row is the header. */
export function knowledgeTable({ read, periods }: Knowledge): string[][] {
  const scoreRow = (name: string, scores: ArmScore[]): string[] => [
    name,
    count(at(scores, 0).questions),
    ...read.map(({ arm }) => {
      const score = scores.find((other) => other.arm === arm);
      return score ? shareText(score.right) : "n/a";
    }),
  ];
  const periodRows = periods.map((period) => scoreRow(periodName(period), period.scores));
  const hidden = periods.length - MOST_PERIODS;
  if (hidden > 1) periodRows.splice(MOST_PERIODS / 2, hidden, [`${hidden} more in gain.json`]);
  return [
    ["Right answers", "questions", ...read.map(armName)],
    ...periodRows,
    scoreRow("All that it has read", read),
    ["Tokens read per answer", "", ...read.map(({ tokens }) => count(tokens.read))],
    ["Tokens written per answer", "", ...read.map(({ tokens }) => count(tokens.written))],
    ["Unsupported replies", "", ...read.map(({ unsupportedReplies }) => shareText(unsupportedReplies))],
  ];
}

/** For a chain that is known to beat the stateless model. It gives figures, and leaves rankings to the intervals. */
export function knowledgeTitle({ read, questions }: KnowledgeEntry): string {
  const rivals = read.filter(({ arm }) => ["stateless", "retrieval", "best-sentence"].includes(arm));
  const asked = questions === "cues" ? "held-out cues, which flatter," : "questions";
  const others = listed(rivals.map((rival) => `${controlName(rival.arm)} ${percent(rival.right.share)}`));
  return `The chain learned: it answers ${percent(at(read, 0).right.share)} of ${asked} on what it has read; ${others}`;
}

function standings(scores: ArmScore[]): string[] {
  return STANDINGS.flatMap(({ side, opening }) => {
    const controls = scores.flatMap(({ arm, gain }) =>
      gain && sideOf(gain.interval) === side ? `${controlName(arm)}, with a gain of ${gainText(gain)}` : [],
    );
    return controls.length > 0 ? `${opening} ${controls.join("; and ")}.` : [];
  });
}

function guessedPoint([chain, stateless]: ArmScore[]): Point[] {
  if (!chain || !stateless) return point("Only guessed", "No period was asked about before it was read.");
  return point(
    "Only guessed",
    `Before it had read a period, the chain answered ${shareText(chain.right)} of ${counted(chain.questions, "such question")}, and the stateless model ${shareText(stateless.right)}.`,
    "That much needs no reading of the period.",
  );
}

export function knowledgePoints({ read, guessed, questions, replyWords, judge }: KnowledgeEntry): Point[] {
  const { right, questions: asked, statements, unsupportedReplies } = at(read, 0);
  const rule = judge ? `${judge} finds the answer in` : "the answer stands in";
  return [
    ...point(
      "Result",
      `The chain answers ${shareText(right)} of ${counted(asked, "question")} on the documents that it has read.`,
      ...standings(read),
      !read.some(({ arm }) => arm === "retrieval") && "To compare it with retrieval, add that to evaluate.controls.",
    ),
    ...point(
      "Questions",
      QUESTIONS[questions],
      `A reply is right if ${rule} its first ${counted(replyWords, "word")}. In brackets are 95% intervals.`,
    ),
    ...point(
      "Unsupported",
      statements.made === 0
        ? "Its replies state nothing."
        : `${shareText(unsupportedReplies)} of its replies state something that no document says: ${count(statements.unsupported)} of ${counted(statements.made, "statement")}. The check compares words and figures, so a true paraphrase may count too.`,
    ),
    ...guessedPoint(guessed),
  ];
}

export function learningRatioText({ learning: { tokens, documentTokens } }: KnowledgeEntry): string | undefined {
  if (tokens === 0 || documentTokens === 0) return undefined;
  return `That is ${(tokens / documentTokens).toFixed(1)} tokens on the device for each of the documents' ${counted(documentTokens, "token")}.`;
}
