// Some reports are laid out as the company likes, and have an index that gives each item's pages.
import { uniqBy } from "es-toolkit";
import type { Heading } from "./headings.js";
import { nameOf } from "./numbers.js";
import { pagesInRows } from "./pointer.js";

const ROW_CHARS = 1000;

export interface IndexRow {
  item: string;
  heading: string;
  /** In a pointer's words. */
  pages: string;
}

/** `listed` are the headings that stand in a table of contents or an index, and `found` the items that have their own. */
export function indexRows(text: string, listed: Heading[], found: string[]): IndexRow[] {
  const rows = listed.flatMap(({ items, start, end }, place) => {
    const rest = text.slice(end, Math.min(listed[place + 1]?.start ?? Infinity, end + ROW_CHARS));
    // The last row has no next one to end it, and ends with its lines that have pages.
    const lines = rest.split("\n");
    const over = lines.findIndex((line, index) => index > 1 && line.trim() && !pagesInRows(line));
    const own = lines.slice(0, place + 1 < listed.length || over < 0 ? undefined : over);
    const pages = pagesInRows(own.filter((line) => !/^\s*(signatures?|part )/i.test(line)).join("\n"));
    return pages ? items.map((item) => ({ item: nameOf(item), heading: `${text.slice(start, end)}\n`, pages })) : [];
  });
  const distinct = uniqBy(rows, ({ item }) => item);
  // A table of contents lists items that the text has, and gives only the page on which each begins.
  if (2 * found.length >= distinct.length) return [];
  const hasRanges = distinct.some(({ pages }) => /\d ?(?:[-–—,]|to |through )/.test(pages));
  return distinct.filter(({ item }) => !found.includes(item)).map((row) => (hasRanges ? row : { ...row, pages: "" }));
}
