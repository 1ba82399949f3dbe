// Converts between a filing's body and the texts of its items.
import { mapValues, uniqBy } from "es-toolkit";
import { type Body, isQuarterly } from "../filing.js";
import { followPointers } from "./follow-pointers.js";
import { headingAt, textStart } from "./headings.js";
import { inItemOrder, itemNumberOf, PART_II } from "./item-numbers.js";

/** Builds a body from a source that gives each item separately, and adds any missing heading. */
export function joinSections(sections: Record<string, string>, stated: string | null): Body {
  const form = stated ?? (Object.keys(sections).some((item) => item.startsWith(PART_II)) ? "10-Q" : null);
  const body: Body = { text: "", items: {} };
  for (const item of inItemOrder(Object.keys(sections), form)) {
    const section = sections[item]?.trim() ?? "";
    if (!section) continue;
    const word = section.match(/^(?:part\s+[IV]+\W*)?items?/i)?.[0];
    const heading = word ? headingAt(section, word.length, isQuarterly(form)) : undefined;
    const added = word ? "" : `Item ${item.replace(PART_II, "")}.\n`;
    const start = heading ? textStart(section, heading.end) : added.length;
    const offset = body.text ? body.text.length + 2 : 0;
    body.text += `${body.text ? "\n\n" : ""}${added}${section}`;
    if (offset + start < body.text.length) body.items[item] = [offset, offset + start, body.text.length];
  }
  return followPointers(body, form);
}

function itemsOf({ text, items, itemText = text, followed }: Body): NonNullable<Body["followed"]> {
  const inText = mapValues(items, ([heading, start, end]) => ({
    heading: itemText.slice(heading, start),
    text: itemText.slice(start, end),
  }));
  return { ...inText, ...followed };
}

/** Each item's text, without its heading. */
export function sectionsOf(body: Body): Record<string, string> {
  return mapValues(itemsOf(body), ({ text }) => text);
}

/** The wanted items that the filing has, each under its heading, in the order asked for. */
export function pickItems(body: Body, wanted: string[], form: string | null): { item: string; text: string }[] {
  const items = itemsOf(body);
  const picked = wanted.flatMap((item) => {
    const number = itemNumberOf(item, form) ?? "";
    const section = items[number];
    return section ? { item, ...section, isFollowed: Boolean(body.followed?.[number]) } : [];
  });
  // Items under a joint heading share their text, and so does one that points to another. It is given once.
  const shared = new Set(picked.flatMap(({ text, isFollowed }) => (isFollowed ? text : [])));
  const distinct = uniqBy(picked, ({ heading, text }) => (shared.has(text) ? text : heading + text));
  return distinct.map(({ item, heading, text }) => ({ item, text: heading + text }));
}

/** The wanted items joined or, without `wanted`, the whole text. */
export function pickSections(body: Body, wanted: string[] | undefined, form: string | null): string {
  if (!wanted) return body.text;
  const texts = pickItems(body, wanted, form).map(({ text }) => text);
  return texts.join("\n\n");
}
