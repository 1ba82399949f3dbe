// The unit in which documents are studied and retrieved.

import type { Provenance, TextLine } from "./rows.js";

export type { Provenance };

/** A line of a period's `statements` file: one sentence, list item or table row, in `content_split`. */
export interface Statement extends Omit<TextLine, keyof Provenance>, Provenance {
  id: string;
  /** The nearest heading above it, unless that is the title. */
  section?: string;
}
