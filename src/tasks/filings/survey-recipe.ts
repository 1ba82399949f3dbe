import type { Job } from "../../support/job.js";
import type { TaskDraft } from "../kind.js";
import { type Survey, survey } from "./read/survey.js";

/** Throws the recipe's problems if its filings can't be read. */
export async function surveyRecipe({ recipe, problems, intake }: TaskDraft, job: Job): Promise<Survey> {
  if (!recipe.data.filings && !problems.has(["data", "filings"]))
    problems.add(
      ["data", "filings"],
      "is missing. Give a file, a folder or a glob, or name documents or stages in its place.",
    );
  const surveyed = recipe.data.filings && (await problems.catching(["data"], () => survey(recipe, job, intake)));
  if (!surveyed) throw problems.error();
  return surveyed;
}
