// Between a filing's body and the texts of its items.
import { uniq } from "es-toolkit";
import type { Body } from "../filing.js";
import { headingAt, rankOf, textStart } from "./headings.js";

/** Where Form 10-KSB has what Form 10-K has under these numbers. It has nothing like the others from 6 on. */
const ON_SMALL_BUSINESS_FORM: Record<string, string> = {
  ...{ "7": "6", "8": "7", "9": "8", "9A": "8A", "9B": "8B" },
  ...{ "10": "9", "11": "10", "12": "11", "13": "12", "14": "14", "15": "13" },
};

export function inItemOrder(items: string[]): string[] {
  return items.toSorted((a, b) => rankOf(a) - rankOf(b));
}

/** For a source that gives each item apart. One that lacks its heading gets one. */
export function joinSections(sections: Record<string, string>): Body {
  const body: Body = { text: "", items: {} };
  for (const item of inItemOrder(Object.keys(sections))) {
    const given = sections[item]?.trim() ?? "";
    if (!given) continue;
    const word = given.match(/^(?:part\s+[IV]+\W*)?items?/i)?.[0];
    const heading = word ? headingAt(given, word.length) : undefined;
    const added = word ? "" : `Item ${item}.\n`;
    const start = heading ? textStart(given, heading.end) : added.length;
    const offset = body.text ? body.text.length + 2 : 0;
    body.text += `${body.text ? "\n\n" : ""}${added}${given}`;
    if (offset + start < body.text.length) body.items[item] = [offset, offset + start, body.text.length];
  }
  return body;
}

/** Each item's text, without its heading. */
export function sectionsOf({ text, items, itemText = text }: Body): Record<string, string> {
  return Object.fromEntries(Object.entries(items).map(([item, [, start, end]]) => [item, itemText.slice(start, end)]));
}

/** The filing's own number for what Form 10-K calls `item`. */
export function ownNumber(item: string, form: string | null): string | undefined {
  return form?.startsWith("10-KSB") && rankOf(item) >= rankOf("6") ? ON_SMALL_BUSINESS_FORM[item] : item;
}

/** The wanted items under their headings, in the order asked for. Without any wanted, the whole text. */
export function pickSections(
  { text, items, itemText = text }: Body,
  wanted: string[] | undefined,
  form: string | null,
): string {
  if (!wanted) return text;
  const picked = wanted.flatMap((item) => {
    const span = items[ownNumber(item, form) ?? ""];
    return span ? itemText.slice(span[0], span[2]) : [];
  });
  // Items under a joint heading share their text.
  return uniq(picked).join("\n\n");
}
