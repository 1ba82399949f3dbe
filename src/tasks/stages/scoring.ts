// Settles how a stage is scored, and each row's right answer in that scorer's terms.

import { group } from "d3-array";
import { uniq } from "es-toolkit";
import { saidIn } from "../../core/chat/messages.js";
import { SCORERS, type Scoring } from "../../core/scoring.js";
import { BadFileError } from "../../support/errors.js";
import type { UserModule } from "../../support/user-code/module.js";
import { shown } from "../../support/words.js";
import type { DataSettings } from "../filings/settings.js";
import { choiceIn, labelIn, normalised } from "../scoring/matching.js";
import { numberLabelOf } from "../scoring/number-results.js";
import { lastNumberIn } from "../scoring/numbers.js";
import type { Chat } from "./layouts.js";
import type { StageRow } from "./read.js";
import type { StageSettings } from "./settings.js";

const LETTERS = [..."ABCDEFGHIJKLMNOPQRSTUVWXYZ"];

function answerOf(row: StageRow): string[] {
  return "messages" in row ? [saidIn(row.messages.at(-1)?.content ?? "")] : [];
}

/** The classes that the rows' answers have, where the recipe lists none. */
function labelsIn(answers: string[], scorer: "label" | "choice"): string[] {
  if (scorer === "label")
    return [...group(answers, normalised).values()].map(([first = ""]) => first.replace(/\.$/, "")).sort();
  const positions = uniq(answers.map((answer) => LETTERS.indexOf(choiceIn(answer, LETTERS) ?? "B")));
  return LETTERS.slice(0, 1 + Math.max(...positions));
}

export function scoringFor(
  stage: StageSettings,
  rows: Record<"train" | "eval", StageRow[]>,
  module: UserModule | undefined,
  { numberRule, formatAside }: DataSettings,
): Scoring {
  const hasText = (side: StageRow[]): boolean => side.some((row) => "text" in row);
  const scorer = module
    ? "own"
    : (SCORERS.find((name) => name === stage.scorer) ?? (hasText(rows.eval) ? "loss" : "exact"));
  const answers = [...rows.train, ...rows.eval].flatMap(answerOf);
  const listed = scorer === "choice" ? stage.labels?.map((letter) => letter.toUpperCase()) : stage.labels;
  const labels = scorer === "label" || scorer === "choice" ? uniq(listed ?? labelsIn(answers, scorer)) : null;
  return {
    scorer,
    labels,
    ...(module && { module }),
    ...(stage.schema && { schema: stage.schema }),
    ...(scorer === "number" && numberRule === "result" && { findsResult: true }),
    // A schema holds both sides to the format already.
    ...(["exact", "f1", "number"].includes(scorer) && formatAside && !stage.schema && { formatAside: true }),
    plainText: hasText(rows.train),
  };
}

/** The other right answers that a row lists, for the contains scorer. */
export function aliasesOf(row: Extract<StageRow, Chat>): string[] | undefined {
  const { aliases } = row.extra;
  if (aliases === undefined || aliases === null) return undefined;
  const listed = [aliases].flat();
  if (listed.every((alias) => typeof alias === "string" || typeof alias === "number")) return listed.map(String);
  throw new BadFileError(row.file, row.place, `its aliases are ${shown(aliases)}, but must be a list of texts`);
}

/** `answer` is the text of the row's last turn. */
export function labelFor({ scorer, labels, findsResult }: Scoring, answer: string, { file, place }: StageRow): string {
  const said = saidIn(answer);
  const read: Partial<Record<Scoring["scorer"], () => string | number | null>> = {
    label: () => labelIn(said, labels ?? []),
    choice: () => choiceIn(said, labels ?? []),
    number: () => (findsResult ? numberLabelOf(said) : (lastNumberIn(said)?.value ?? null)),
  };
  const label = read[scorer] ? read[scorer]() : said;
  if (label !== null) return String(label);
  const numbers = findsResult && lastNumberIn(said) ? "several numbers" : "no number";
  const fault = `its answer ${shown(said)} has ${labels ? `none of ${shown(labels)}` : numbers}`;
  throw new BadFileError(file, place, `${fault}, so the ${scorer} scorer could never find it right`);
}
