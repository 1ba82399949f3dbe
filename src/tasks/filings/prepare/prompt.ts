// A filing's prompt: its settings, its default wording for each target, and its placeholders.
import { z } from "zod";
import type { Message } from "../../../core/chat/messages.js";
import type { TextTokenizer } from "../../../core/chat/tokenizer.js";
import { ABSTAIN } from "../../scoring/scorer.js";
import type { DataSettings } from "../settings.js";
import { type Question, targetOf } from "../targets.js";
import type { UsableFiling } from "./collect.js";

const FIELDS = ["text", "company", "ticker", "cik", "form", "filingDate", "horizon", "item"] as const;
const PLACEHOLDER = /\{(\w+)\}/g;

const IDENTIFYING = { company: "withheld", ticker: "withheld", cik: "withheld", filingDate: "withheld" };
/** Such as "Company: {company}". */
const IDENTIFYING_LINE = new RegExp(`^[^{}\\n]*: *\\{(?:${Object.keys(IDENTIFYING).join("|")})\\} *(?:\\n+|$)`, "gm");

const template = z.string().check(({ value, issues }) => {
  for (const [placeholder, field] of value.matchAll(PLACEHOLDER)) {
    if (FIELDS.some((known) => known === field)) continue;
    const message = `must not have ${placeholder}; the fields are ${FIELDS.map((known) => `{${known}}`).join(", ")}`;
    issues.push({ code: "custom", input: value, message });
  }
});

export const promptSettings = z.strictObject({
  system: template
    .default(
      "You are a financial analyst. You read a company's annual report and judge where its stock goes next. " +
        "Reply with one word: up or down.",
    )
    .describe(
      "The system message; empty for none. It may use the same fields as `user`. Left out, both are worded for the target.",
    ),
  user: template
    .default(
      "Company: {company}\nFiling date: {filingDate}\n\n[START OF FILING]\n{text}\n[END OF FILING]\n\n" +
        "Will the stock be up or down {horizon} days after this filing? Reply with one word.",
    )
    .describe(
      "The user message, with any of {text}, {company}, {ticker}, {cik}, {form}, {filingDate}, {horizon} and {item}.",
    ),
  template: z
    .string()
    .min(1)
    .optional()
    .describe(
      "A Jinja chat template, or a file that has one, in place of the model's own. It serves stages too, and is handed " +
        "on in checkpoints. A model with neither is asked as Question: and Answer:.",
    ),
  anonymous: z
    .boolean()
    .default(false)
    .describe("Leaves the company and date out, and masks its name, ticker and years in the text."),
});

export type PromptSettings = z.output<typeof promptSettings>;

function choiceOf(classes: string[]): string {
  return new Intl.ListFormat("en-GB", { type: "disjunction" }).format(classes);
}

function defaultPrompt(
  { brief, asks }: Question,
  classes: string[],
  itemByItem: boolean,
): Record<"system" | "user", string> {
  const reply = `Reply with one ${classes.some((label) => /\s/.test(label)) ? "label" : "word"}`;
  const lead = "You are a financial analyst. You read";
  const facts = "Company: {company}\nFiling date: {filingDate}";
  const question = `${asks(choiceOf(classes))} ${reply}`;
  if (!itemByItem) {
    return {
      system: `${lead} a company's annual report and ${brief}. ${reply}: ${choiceOf(classes)}.`,
      user: `${facts}\n\n[START OF FILING]\n{text}\n[END OF FILING]\n\n${question}.`,
    };
  }
  const abstain = `or ${ABSTAIN} if the item gives no grounds for ${classes.length === 2 ? "either" : "any"}`;
  return {
    system: `${lead} one item of a company's annual report and ${brief}. ${reply}: ${classes.join(", ")}, ${abstain}.`,
    user: `${facts}\n\n[START OF ITEM {item}]\n{text}\n[END OF ITEM {item}]\n\n${question}: ${choiceOf([...classes, ABSTAIN])}.`,
  };
}

/** Messages that were left at their defaults become ones that fit the target, and an item if items are asked about. */
export function promptOfTarget(prompt: PromptSettings, data: DataSettings, classes: string[]): PromptSettings {
  const { question } = targetOf(data);
  if (!question) return prompt;
  const unset = promptSettings.parse({});
  const defaults = defaultPrompt(question, classes, data.itemByItem);
  const message = (key: "system" | "user"): string => (prompt[key] === unset[key] ? defaults[key] : prompt[key]);
  return { ...prompt, system: message("system"), user: message("user") };
}

type Described = Pick<UsableFiling, "company" | "ticker" | "cik" | "form" | "filingDate">;

export function companyName(filing: Described): string {
  return filing.company ?? filing.ticker ?? filing.cik ?? "unknown";
}

/** Fills the placeholders in one pass, so that braces in a filing are never taken for a placeholder. */
export function promptFor(
  prompt: PromptSettings,
  filing: Described & { horizon: number; item?: string | undefined },
  text: string,
  tokenizer: TextTokenizer,
): Message[] {
  const values = {
    ...filing,
    company: companyName(filing),
    horizon: String(filing.horizon),
    text,
    ...(prompt.anonymous && IDENTIFYING),
  };
  const filling = (_: string, field: (typeof FIELDS)[number]) => tokenizer.asPlainText(values[field] ?? "unknown");
  const fill = (message: string): string =>
    (prompt.anonymous ? message.replace(IDENTIFYING_LINE, "") : message).replace(PLACEHOLDER, filling);
  const user: Message = { role: "user", content: fill(prompt.user) };
  return prompt.system ? [{ role: "system", content: fill(prompt.system) }, user] : [user];
}

const LEGAL_FORM =
  /(?:[\s,]+(?:&\s*)?(?:inc|incorporated|corp|corporation|co|company|ltd|limited|plc|llc|l\.?p|n\.?v|s\.?a)\.?)+$/i;
/** EDGAR's names end in a state, as in "ACME CORP /DE/". */
const STATE = /\s*[/\\]\s*\w{2,3}\s*[/\\]?$/;
const YEAR_NOT_AMOUNT = /(?<![\d$.,])(?:19|20)\d\d(?![\d%]|[.,]\d)/g;
/** A regular expression is built from the name, and a table's cell may be of any length. */
const NAME_CHARS = 200;

function asWord(pattern: string, flags: string): RegExp {
  return new RegExp(`(?<![\\p{L}\\p{N}])(?:${pattern})(?![\\p{L}\\p{N}])`, `gu${flags}`);
}

/** `prompt.anonymous` hides the filing's identity from a model that may remember it. In 2016's, 2015 becomes YEAR-1. */
export function anonymise(text: string, { company, ticker, filingDate }: Described): string {
  const words = (company ?? "")
    .slice(0, NAME_CHARS)
    .replace(STATE, "")
    .replace(LEGAL_FORM, "")
    .replace(/^the\s+/i, "")
    .match(/[\p{L}\p{N}]+/gu);
  let hidden = words ? text.replace(asWord(words.join("(?:[^\\p{L}\\p{N}]{0,3}|\\sand\\s)"), "i"), "COMPANY") : text;
  // A single letter is more often a word or a label than the ticker.
  if (ticker && ticker.length > 1 && ticker.length <= NAME_CHARS)
    hidden = hidden.replace(asWord(ticker.replace(/\W/g, "\\W"), ""), "TICKER");
  return hidden.replace(YEAR_NOT_AMOUNT, (year) => {
    const distance = Number(year) - Number(filingDate.slice(0, 4));
    return `YEAR${distance > 0 ? "+" : ""}${distance || ""}`;
  });
}
