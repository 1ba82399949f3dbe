import { attempt } from "es-toolkit";
import { z } from "zod";
import { labelList } from "../scoring/scorer.js";
import { paths } from "../sources.js";
import { PERIOD_KINDS } from "./dates.js";
import { ANNUAL_FORMS, normaliseForm } from "./filing.js";
import { itemName } from "./items/item-numbers.js";
import { DATE_ORDERS } from "./tables/parse-date.js";
import { DECIMAL_MARKS } from "./tables/parse-number.js";

const cap = z.int().positive();
const column = (holds: string) => z.string().min(1).optional().describe(`The column that holds ${holds}.`);

const AN_ITEM = { error: "must be an item, such as 1A or 7, or II-2 for Part II of a 10-Q" };
/** "7", "Item 1A", "II-2" or "Part 2, Item 2". Captures the part in Roman or in digits, then the item. */
const ITEM =
  /^(?:(?:[Pp]art ?)?(II?|ii?)[-.,]? ?|[Pp]art ?([12]),? ?(?=[Ii]))?(?:[Ii]tem ?)?((?:[1-9]|1[0-6])[A-Da-d]?)$/;
const item = z
  .union([z.int().min(1, AN_ITEM).max(16, AN_ITEM), z.string().regex(ITEM, AN_ITEM)], AN_ITEM)
  .transform((spelling) => {
    const [, roman, part = roman, number = ""] = String(spelling).match(ITEM) ?? [];
    return itemName(part, number);
  });

const isEncoding = (label: string): boolean => !attempt(() => new TextDecoder(label))[0];
const isTimeZone = (timeZone: string): boolean => !attempt(() => new Intl.DateTimeFormat("en", { timeZone }))[0];

export const dataSettings = z.strictObject({
  filings: paths
    .optional()
    .describe(
      "A file, a folder, a glob or hf://datasets/OWNER/NAME/PATH, or a list of them. Needed unless there are `documents` or `stages`.",
    ),
  index: paths.optional().describe("Tables that give dates and tickers by file name or id, or tickers by CIK."),
  prices: paths
    .optional()
    .describe("Like `filings`; a file may be written TICKER=PATH. Not needed where filings carry `return` or `label`."),
  // These four have no default here, so that a recipe without them is stored as it always was.
  target: z
    .enum(["direction", "relative", "volatility", "column", "text", "recall"])
    .optional()
    .describe("What is asked of a filing. By default direction."),
  questions: paths
    .optional()
    .describe("For recall: as `documents.questions`, where `document` is a filing's id or file name."),
  classes: z
    .int()
    .min(2)
    .max(3)
    .optional()
    .describe("For relative and volatility: 2 gives low and high, and 3 adds middle. By default 2."),
  labels: labelList
    .optional()
    .describe(
      "For column: its classes. Filings with any other label are dropped. By default those that the filings have.",
    ),
  forms: z
    .union([z.literal("all"), z.array(z.string().min(1).transform(normaliseForm)).min(1)], {
      error: "must be all, or a list such as [10-K, 10-K/A]",
    })
    .default([...ANNUAL_FORMS])
    .describe(
      "The forms that count, or all. By default the 10-K and its variants, less amendments. A filing whose form is unknown always counts.",
    ),
  sections: z
    .array(item)
    .min(1)
    .optional()
    .describe(
      "The items that a prompt has, in this order, such as [7, 1A]. II-2 is Item 2 of a 10-Q's Part II. By default the whole text.",
    ),
  itemByItem: z
    .boolean()
    .default(false)
    .describe("Asks about each of `sections` on its own, allowing abstain, and lets the items that answer vote."),
  horizon: z.int().min(1).max(3660).default(30).describe("Calendar days from a filing to the end of its window."),
  entry: z
    .enum(["tradable", "filing-day", "next-day", "after-acceptance"])
    .default("tradable")
    .describe(
      "The close that opens the window. `tradable` is the first after the filing was public, and also takes filings' own labels. `filing-day` is often before that.",
    ),
  pricesAdjusted: z
    .boolean()
    .default(false)
    .describe("Vouches that closes not marked as adjusted are. Otherwise a window with an apparent split is dropped."),
  benchmark: z.string().min(1).optional().describe("A ticker in the prices. Returns are then in excess of its own."),
  columns: z
    .strictObject({
      id: column("a filing's id"),
      file: column("a filing's file name, in an index"),
      cik: column("the CIK"),
      ticker: column("the ticker"),
      company: column("the company's name"),
      form: column("the form"),
      filingDate: column("the filing date"),
      text: column("the text"),
      return: column("the return, as a fraction or with a per cent sign"),
      label: column("up or down or, for the target column, the class"),
    })
    .prefault({})
    .describe("For tables of filings and indexes whose column names aren't the usual ones."),
  priceColumns: z
    .strictObject({ date: column("the date"), ticker: column("the ticker"), close: column("the close") })
    .prefault({})
    .describe("The same for prices."),
  priceTimeZone: z
    .string()
    .refine(isTimeZone, "must be a time zone, such as America/New_York or Europe/Berlin")
    .optional()
    .describe(
      "The zone in which the times of day in prices fall on their trading day. By default as their weekdays show.",
    ),
  dateOrder: z
    .enum(DATE_ORDERS)
    .optional()
    .describe("How to read 01/02/2020. By default as the file's other dates show."),
  decimal: z.enum(DECIMAL_MARKS).optional().describe("How to read 1,234. By default as the file's other numbers show."),
  encoding: z
    .string()
    .refine(isEncoding, "must be an encoding, such as utf-8, windows-1252 or utf-16le")
    .default("utf-8")
    .describe("Of tables, and of documents that don't state their own."),
  skipBad: z
    .boolean()
    .default(false)
    .describe("Skips and counts files and rows that can't be read, in place of stopping."),
  idConflicts: z
    .enum(["refuse", "allow"])
    .default("refuse")
    .describe(
      "For records with one id and different content. `allow` keeps the first filing, index row or price factor, and all of a stage's rows.",
    ),
  period: z.enum(PERIOD_KINDS).default("year").describe("Written as 2015, 2015-Q1 or 2015-03."),
  heldOut: z.number().gt(0).lt(1).default(0.3).describe("Share of each period kept for evaluation, chosen by hash."),
  validation: z
    .number()
    .gt(0)
    .lt(1)
    .optional()
    .describe(
      "Share of the training side that is set aside, by hash, for `choose`, `gate` and `patience`. By default none.",
    ),
  train: cap.optional().describe("Most training filings per period, or rows per stage."),
  eval: cap.optional().describe("Most held-out filings per period, or rows per stage."),
  allowOverlap: z
    .boolean()
    .default(false)
    .describe("Keeps held-out and validation rows or filings that are also trained on, to measure recall."),
  overlap: z
    .enum(["drop", "report"])
    .default("drop")
    .describe(
      "Without `allowOverlap`, those are left out and counted. `report` only warns of filings, and refuses a stage.",
    ),
  copiedText: z
    .enum(["apart", "included"])
    .default("apart")
    .describe("For `target: text`. `apart` rests the verdict and decisions on text that no earlier filing has."),
  numberRule: z
    .enum(["result", "last"])
    .default("result")
    .describe("Which of a reply's numbers the number scorer takes. `last` may take a year or a form's name."),
  formatAside: z
    .boolean()
    .default(true)
    .describe(
      "With the exact, f1 and number scorers, whether the verdict sets aside what only learning the format gains.",
    ),
  textBos: z
    .boolean()
    .default(true)
    .describe(
      "Whether a Llama's or Qwen's rows of plain text begin with BOS, if its tokenizer adds one, as others' do.",
    ),
  maxTokens: z
    .int()
    .min(8)
    .optional()
    .describe("Per row, prompt and answer included. By default 16,384, or the model's context if that is less."),
  maxChars: cap.optional().describe("Most characters of a filing's text in a prompt."),
  corpusText: z
    .enum(["full", "excerpt"])
    .default("full")
    .describe(
      "What TTT phases and the target text read: each filing's whole body, or what `sections` and `maxChars` leave of it.",
    ),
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

/** All the settings that decide what is read from a file of filings. */
export interface ReadSettings extends Pick<DataSettings, "columns" | "dateOrder" | "decimal" | "encoding" | "horizon"> {
  labelColumn: "directions" | "classes" | "ignored";
}
