import { z } from "zod";
import type { Message, TextTokenizer } from "../../core/tokenizer.js";
import type { UsableFiling } from "./collect.js";

const FIELDS = ["text", "company", "ticker", "cik", "form", "filingDate", "horizon", "item"] as const;
const PLACEHOLDER = /\{(\w+)\}/g;

const IDENTIFYING = { company: "withheld", ticker: "withheld", cik: "withheld", filingDate: "withheld" };
/** Such as "Company: {company}". */
const IDENTIFYING_LINE = new RegExp(`^[^{}\\n]*: *\\{(?:${Object.keys(IDENTIFYING).join("|")})\\} *(?:\\n+|$)`, "gm");

const template = z.string().check(({ value, issues }) => {
  for (const [written, field] of value.matchAll(PLACEHOLDER)) {
    if (FIELDS.some((known) => known === field)) continue;
    const message = `must not have ${written}; the fields are ${FIELDS.map((known) => `{${known}}`).join(", ")}`;
    issues.push({ code: "custom", input: value, message });
  }
});

export const promptSettings = z.strictObject({
  system: template
    .default(
      "You are a financial analyst. You read a company's annual report and judge where its stock goes next. " +
        "Reply with one word: up or down.",
    )
    .describe("The system message; empty for none. It may use the same fields as `user`."),
  user: template
    .default(
      "Company: {company}\nFiling date: {filingDate}\n\n[START OF FILING]\n{text}\n[END OF FILING]\n\n" +
        "Will the stock be up or down {horizon} days after this filing? Reply with one word.",
    )
    .describe(
      "The user message, with any of {text}, {company}, {ticker}, {cik}, {form}, {filingDate}, {horizon} and {item}.",
    ),
  anonymous: z
    .boolean()
    .default(false)
    .describe("Leaves the company and date out, and masks its name, ticker and years in the text."),
});

export type PromptSettings = z.output<typeof promptSettings>;

const ITEM_BY_ITEM = {
  system:
    "You are a financial analyst. You read one item of a company's annual report and judge where its stock goes next. " +
    "Reply with one word: up, down, or abstain if the item gives no grounds for either.",
  user:
    "Company: {company}\nFiling date: {filingDate}\n\n[START OF ITEM {item}]\n{text}\n[END OF ITEM {item}]\n\n" +
    "Will the stock be up or down {horizon} days after this filing? Reply with one word: up, down or abstain.",
};

/** Messages that were left at their defaults become ones that ask about an item and offer abstention. */
export function itemByItemPrompt(prompt: PromptSettings): PromptSettings {
  const usual = promptSettings.parse({});
  const own = (key: "system" | "user"): string => (prompt[key] === usual[key] ? ITEM_BY_ITEM[key] : prompt[key]);
  return { ...prompt, system: own("system"), user: own("user") };
}

export type Described = Pick<UsableFiling, "company" | "ticker" | "cik" | "form" | "filingDate">;

export function companyName(filing: Described): string {
  return filing.company ?? filing.ticker ?? filing.cik ?? "unknown";
}

/** In one pass, so that braces in a filing are never taken for a field. */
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
  const fill = (written: string): string =>
    (prompt.anonymous ? written.replace(IDENTIFYING_LINE, "") : written).replace(
      PLACEHOLDER,
      (_, field: (typeof FIELDS)[number]) => tokenizer.asPlainText(values[field] ?? "unknown"),
    );
  const user: Message = { role: "user", content: fill(prompt.user) };
  return prompt.system ? [{ role: "system", content: fill(prompt.system) }, user] : [user];
}
