import { z } from "zod";
import { PERIOD_KINDS } from "../filings/dates.js";
import type { TaskSettings } from "../kind.js";
import { paths } from "../sources.js";

const settings = z.strictObject({
  files: paths.describe("Markdown, text, HTML, PDF or JSONL: a file, a folder, a glob or a list of them."),
  period: z.enum(PERIOD_KINDS).default("year").describe("Written as 2015, 2015-Q1 or 2015-03."),
  questions: paths
    .optional()
    .describe("JSONL or CSV with `document`, `question`, `answer` and optionally `aliases`. Never trained on."),
});

const filesAlone = z
  .string()
  .min(1)
  .transform((files) => settings.parse({ files }));

export const documentsSettings = z
  .union([settings, filesAlone])
  .optional()
  .describe("Dated documents to learn, in place of filings. A path alone stands for `files`.");

/** Without `documents`, its documents are filings, by `data.target: recall`. */
export type DocumentsRecipe = TaskSettings & { documents?: z.output<typeof settings> | undefined };

/** The section of the recipe that has `period` and `questions`. */
export function sectionOf({ documents, data }: DocumentsRecipe) {
  const { period, questions } = documents ?? data;
  return { key: documents ? "documents" : "data", period, questions };
}
