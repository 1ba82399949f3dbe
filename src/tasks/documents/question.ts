// A period's questions, and which of them are set aside for validation.

import { partition, sortBy, sum, uniqBy } from "es-toolkit";
import { heldOutCue } from "../../core/cues.js";
import type { Statement } from "../../core/statements.js";
import { digest } from "../../support/files/hash.js";
import { draw } from "../../support/random.js";
import type { TaskSettings } from "../kind.js";
import { capped, isValidation } from "../sampling.js";

/** For each period, unless `data.eval` says otherwise. Each costs a sampled reply of every later state. */
const HELD_OUT_QUESTIONS = 50;
/** The fewest validation questions on which a phase may decide by reward. */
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

function inDrawnOrder(statements: Statement[], seed: number): Statement[] {
  const drawn = statements.map((statement) => ({ statement, rank: draw(seed, "cue", statement.id) }));
  return sortBy(drawn, ["rank"]).map(({ statement }) => statement);
}

/** Up to `most` held-out cues, on statements that are picked by hash. */
function cuesOn(statements: Statement[], most: number, seed: number): IdentifiedQuestion[] {
  const cues = new Map<string, IdentifiedQuestion>();
  for (const statement of inDrawnOrder(statements, seed)) {
    if (cues.size === most) break;
    const cue = heldOutCue(statement, seed);
    const question = cue && identified({ ...cue, document: statement.document });
    if (question && !cues.has(question.id)) cues.set(question.id, question);
  }
  return [...cues.values()];
}

/** How many questions each side is to have, where gainchain makes them. */
function wantedBy({ data }: TaskSettings): Record<keyof QuestionSides, number> {
  const { eval: heldOut = HELD_OUT_QUESTIONS, validation: share } = data;
  const validation = share ? Math.max(FEWEST_SET_ASIDE, Math.ceil((heldOut * share) / (1 - share))) : 0;
  return { eval: heldOut, validation };
}

/** Takes questions in the order in which their statements were drawn. At most half are set aside. */
export function madeSides(questions: Question[], settings: TaskSettings): QuestionSides {
  const wanted = wantedBy(settings);
  const distinct = uniqBy(questions.map(identified), ({ id }) => id);
  const setAside = Math.min(wanted.validation, Math.floor(distinct.length / 2));
  return { validation: distinct.slice(0, setAside), eval: distinct.slice(setAside, setAside + wanted.eval) };
}

/** Held-out cues for both sides, where nobody wrote questions. */
export function cueSides(statements: Statement[], settings: TaskSettings): QuestionSides {
  const most = 2 * Math.max(...Object.values(wantedBy(settings)));
  return madeSides(cuesOn(statements, most, settings.seed), settings);
}

/** Twice as many as there are to be questions, since the checks reject much of what a writer writes. */
export function statementsToAskOn(statements: Statement[], settings: TaskSettings): Statement[] {
  return inDrawnOrder(statements, settings.seed).slice(0, 2 * sum(Object.values(wantedBy(settings))));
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
