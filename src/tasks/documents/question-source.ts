// Who makes the questions on a recipe's documents: the user, or else a writer, or else nobody, which leaves held-out cues.

import { compact } from "es-toolkit";
import type { Dropped } from "../../core/manifest.js";
import type { Scoring } from "../../core/scoring.js";
import type { Job } from "../../support/job.js";
import { grouped } from "../../support/lists.js";
import { briefly, count, counted, percent } from "../../support/words.js";
import type { TaskRequest } from "../kind.js";
import type { Collection } from "./collection.js";
import type { PeriodText } from "./news.js";
import {
  cueSides,
  madeSides,
  type Question,
  type QuestionSides,
  questionSides,
  statementsToAskOn,
} from "./question.js";
import { type DocumentsRecipe, sectionOf } from "./settings.js";
import { takenQuestions } from "./taken.js";
import { readQuestions } from "./user-questions.js";
import { checkedQuestions, questionAssignment } from "./written-questions.js";

type MadeQuestions = QuestionSides & { madeBy: NonNullable<Scoring["questions"]> };

interface QuestionSource {
  sidesOf(period: string, text: PeriodText): Promise<MadeQuestions>;
  dropped: Dropped[];
  /** Complete once every period has its questions. */
  warnings(): string[];
}

/** Held-out cues stand in where the writer hasn't been asked yet, or wrote nothing that passes the checks. */
function writerSource(write: NonNullable<TaskRequest["write"]>, recipe: DocumentsRecipe, job: Job): QuestionSource {
  const unwritten: string[] = [];
  const unusable: string[] = [];
  async function sidesOf(period: string, { statements }: PeriodText): Promise<MadeQuestions> {
    const asked = statementsToAskOn(statements, recipe);
    if (asked.length === 0) return { madeBy: "writer", eval: [], validation: [] };
    const written = await write(questionAssignment(period, asked, recipe.seed));
    if (written) {
      const { questions, rejected } = checkedQuestions(asked, written.replies);
      const message =
        `The writer has ${counted(questions.length, "held-out question")} for ${period}, from ${count(written.tokens)} tokens. ` +
        `Checks against the source rejected ${percent(rejected)} of its replies`;
      job.emit({ type: "info", message });
      if (questions.length > 0) return { madeBy: "writer", ...madeSides(questions, recipe) };
    }
    (written ? unusable : unwritten).push(period);
    return { madeBy: "cues", ...cueSides(statements, recipe) };
  }
  function warnings(): string[] {
    return compact([
      unwritten.length > 0 &&
        `The writer writes the questions for ${briefly(unwritten)} when the run starts. Held-out cues stand in for them here.`,
      unusable.length > 0 &&
        `The writer wrote no usable question for ${briefly(unusable)}, so held-out cues stand in, which flatter the result. Name a larger writer, or raise writer.maxTokens.`,
    ]);
  }
  return { sidesOf, dropped: [], warnings };
}

/** Throws the recipe's problems if the user's questions can't be used. */
export async function openQuestions(
  { entries }: Collection,
  { recipe, problems, write, intake }: TaskRequest<DocumentsRecipe>,
  job: Job,
): Promise<QuestionSource> {
  const { key, questions: files } = sectionOf(recipe);
  if (!files && write) return writerSource(write, recipe, job);
  if (!files) {
    const warning = `There is no ${key}.questions, so the states are measured on held-out cues. These use the documents' own words, and so flatter the result.`;
    return {
      sidesOf: async (_, { statements }) => ({ madeBy: "cues", ...cueSides(statements, recipe) }),
      dropped: [],
      warnings: () => [warning],
    };
  }
  const read = await problems.catching([key, "questions"], () => readQuestions(files, entries, job));
  if (!read) throw problems.error();
  const byDocument = grouped(read.questions, ({ document }) => document);
  const taken = intake && takenQuestions(intake.batches, read.questions);
  async function sidesOf(period: string, { documents, statements }: PeriodText): Promise<MadeQuestions> {
    const { current = documents.flatMap(({ id }) => byDocument.get(id) ?? []), recorded = current } =
      taken?.get(period) ?? {};
    const isRead = new Set(documents.map(({ id }) => id));
    const sidesFrom = (questions: readonly Question[]) =>
      questionSides(
        questions.filter(({ document }) => isRead.has(document)),
        statements,
        recipe,
      );
    // Validation rows are part of a phase's identity, so later edits reach only the held-out side.
    return { madeBy: "user", eval: sidesFrom(current).eval, validation: sidesFrom(recorded).validation };
  }
  return { sidesOf, dropped: read.dropped, warnings: () => read.warnings };
}
