// The unit in which documents are studied and retrieved.

import type { TextLine } from "./rows.js";

/** Where a piece of text comes from. */
export interface Provenance {
  /** The document's id. */
  document: string;
  title: string;
  /** YYYY-MM-DD. */
  date: string;
}

/** A line of a period's `statements` file: one sentence, list item or table row, in `content_split`. */
export interface Statement extends TextLine, Provenance {
  id: string;
  /** The nearest heading above it, unless that is the title. */
  section?: string;
}
