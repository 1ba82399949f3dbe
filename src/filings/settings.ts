import { z } from "zod";

const path = z.string().min(1);
const cap = z.int().positive();

export const dataSettings = z.strictObject({
  filings: z
    .union([path, z.array(path).min(1)], { error: "must be a file, a folder, a glob or a list of them" })
    .describe("JSONL files of filings, plain or gzipped: a file, a folder, a glob or a list of them."),
  prices: path.optional().describe("A date,ticker,close file. Not needed where filings carry `return` or `label`."),
  period: z.enum(["year", "quarter", "month"]).default("year").describe("Written as 2015, 2015-Q1 or 2015-03."),
  heldOut: z.number().gt(0).lt(1).default(0.3).describe("Share of each period kept for evaluation, chosen by hash."),
  train: cap.optional().describe("Most training filings per period."),
  eval: cap.optional().describe("Most held-out filings per period."),
  maxTokens: z
    .int()
    .min(8)
    .optional()
    .describe("Per row, prompt and answer included. By default 16,384, or the model's context if that is less."),
  maxChars: cap.optional().describe("Most characters of a filing's text in a prompt."),
  corpusText: z
    .enum(["full", "excerpt"])
    .default("full")
    .describe("What TTT phases read: each filing's whole body, or its first maxChars characters."),
  corpusLabels: z
    .enum(["none", "after", "before"])
    .default("none")
    .describe("Whether the TTT corpus gives each filing's company, date and label, and on which side of its text."),
  shuffleLabels: z
    .boolean()
    .default(false)
    .describe("A placebo: shuffles labels within each period and side, so that the text can't predict them."),
});

export type DataSettings = z.output<typeof dataSettings>;
