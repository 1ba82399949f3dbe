// A period's questions, and which of them are set aside for validation.

import { partition, sortBy, uniqBy } from "es-toolkit";
import { heldOutCue } from "../../core/cues.js";
import type { Statement } from "../../core/statements.js";
import { digest } from "../../support/files/hash.js";
import { draw } from "../../support/random.js";
import type { TaskSettings } from "../kind.js";
import { capped, isValidation } from "../sampling.js";

/** For each period, unless `data.eval` says otherwise. Each costs a sampled reply of every later state. */
const HELD_OUT_CUES = 50;
/** The fewest on which a phase may decide by reward. */
const FEWEST_SET_ASIDE = 8;

export interface Question {
  /** The document's id. */
  document: string;
  question: string;
  answer: string;
  aliases?: string[];
}

export type IdentifiedQuestion = Question & { id: string };

export type QuestionSides = Record<"eval" | "validation", IdentifiedQuestion[]>;

/** The id is made of the wording, so that adding or reordering questions moves no other to the other side. */
function identified(question: Question): IdentifiedQuestion {
  return { ...question, id: `${question.document}#${digest(question.question).slice(0, 8)}` };
}

/** Up to `most` held-out cues, on statements that are picked by hash. */
function cuesOn(statements: Statement[], most: number, seed: number): IdentifiedQuestion[] {
  const drawn = statements.map((statement) => ({ statement, rank: draw(seed, "cue", statement.id) }));
  const cues = new Map<string, IdentifiedQuestion>();
  for (const { statement } of sortBy(drawn, ["rank"])) {
    if (cues.size === most) break;
    const cue = heldOutCue(statement, seed);
    const question = cue && identified({ ...cue, document: statement.document });
    if (question && !cues.has(question.id)) cues.set(question.id, question);
  }
  return [...cues.values()];
}

/** Where nobody wrote questions. At most half are set aside. */
export function cueSides(statements: Statement[], { data, seed }: TaskSettings): QuestionSides {
  const { eval: heldOut = HELD_OUT_CUES, validation: share } = data;
  const wanted = share ? Math.max(FEWEST_SET_ASIDE, Math.ceil((heldOut * share) / (1 - share))) : 0;
  const cues = cuesOn(statements, 2 * Math.max(heldOut, wanted), seed);
  const setAside = Math.min(wanted, Math.floor(cues.length / 2));
  return { validation: cues.slice(0, setAside), eval: cues.slice(setAside, setAside + heldOut) };
}

/** Where too few are set aside to decide on, held-out cues make up the number, so that the verdict keeps the rest. */
export function questionSides(
  questions: Question[],
  statements: Statement[],
  { data, seed }: TaskSettings,
): QuestionSides {
  const distinct = sortBy(
    uniqBy(questions.map(identified), ({ id }) => id),
    ["id"],
  );
  const [setAside, heldOut] = partition(distinct, ({ id }) => isValidation(id, data.validation, seed));
  const lacking = data.validation ? FEWEST_SET_ASIDE - setAside.length : 0;
  return {
    validation: lacking > 0 ? [...setAside, ...cuesOn(statements, lacking, seed)] : setAside,
    eval: capped(heldOut, data.eval, seed),
  };
}
