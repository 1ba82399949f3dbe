// What each format's reader gives, and how that becomes blocks.

import { stripVTControlCharacters } from "node:util";
import type { Block } from "../document.js";

export type Part = { kind: "text" | "code"; text: string } | { kind: "heading"; text: string; level: number };

export interface Content {
  parts: Part[];
  /** A title that the author set apart from the text, in front matter or a column. */
  statedTitle?: string | undefined;
  statedDate?: unknown;
  /** From the metadata of a page or a PDF, which programs often fill in. */
  metadataTitle?: string | undefined;
  publishedDate?: string | undefined;
  /** When a PDF was made, which may be long after it was written. */
  createdDate?: string | undefined;
}

const INVISIBLE = /[\u00ad\u200b\u200e\u200f\u2060\ufeff]/g;

export function plain(text: string): string {
  return stripVTControlCharacters(text)
    .replace(INVISIBLE, "")
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim()
    .normalize();
}

/** As "Region: Asia; Sales: 12". */
export function rowText(cells: string[], columns: string[]): string {
  return cells
    .flatMap((cell, index) => (cell && columns[index] ? `${columns[index]}: ${cell}` : cell || []))
    .join("; ");
}

export function blocksOf(parts: Part[]): Block[] {
  const blocks: Block[] = [];
  let section: string | undefined;
  for (const [index, { kind, text }] of parts.entries()) {
    if (kind === "heading") {
      const hasText = (parts[index + 1]?.kind ?? "heading") !== "heading";
      section = text;
      if (!hasText) blocks.push({ text, passagesOnly: true });
    } else {
      blocks.push({ ...(section && { section }), text, ...(kind === "code" && { passagesOnly: true }) });
    }
  }
  return blocks;
}
