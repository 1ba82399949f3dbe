// Who makes the questions on a recipe's documents: the user, or else nobody, which leaves held-out cues.

import type { Dropped } from "../../core/manifest.js";
import type { Scoring } from "../../core/scoring.js";
import type { Job } from "../../support/job.js";
import { grouped } from "../../support/lists.js";
import type { TaskRequest } from "../kind.js";
import type { Collection, PeriodText } from "./collection.js";
import { cueSides, type QuestionSides, questionSides } from "./question.js";
import { type DocumentsRecipe, sectionOf } from "./settings.js";
import { readQuestions } from "./user-questions.js";

export interface QuestionSource {
  madeBy: NonNullable<Scoring["questions"]>;
  sidesOf(text: PeriodText): Promise<QuestionSides>;
  dropped: Dropped[];
  warnings: string[];
}

/** Throws the recipe's problems if the user's questions can't be used. */
export async function openQuestions(
  { entries }: Collection,
  { recipe, problems }: TaskRequest<DocumentsRecipe>,
  job: Job,
): Promise<QuestionSource> {
  const { key, questions: files } = sectionOf(recipe);
  if (!files) {
    const warning = `There is no ${key}.questions, so the states are measured on held-out cues. These use the documents' own words, and so flatter the result.`;
    return {
      madeBy: "cues",
      sidesOf: async ({ statements }) => cueSides(statements, recipe),
      dropped: [],
      warnings: [warning],
    };
  }
  const read = await problems.catching([key, "questions"], () => readQuestions(files, entries, job));
  if (!read) throw problems.error();
  const byDocument = grouped(read.questions, ({ document }) => document);
  async function sidesOf({ documents, statements }: PeriodText): Promise<QuestionSides> {
    const questions = documents.flatMap(({ id }) => byDocument.get(id) ?? []);
    return questionSides(questions, statements, recipe);
  }
  return { madeBy: "user", sidesOf, dropped: read.dropped, warnings: read.warnings };
}
