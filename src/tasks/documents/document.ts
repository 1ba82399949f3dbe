// A document as it is read, whatever file it came from.

/** A paragraph, a list item or a table row, as plain text. */
export interface Block {
  /** The nearest heading above it, unless that is the title. */
  section?: string;
  text: string;
  /** Set on code, and on a heading with no text directly under it. They are in passages, and make no statement. */
  passagesOnly?: true;
}

export interface Document {
  /** The file's path relative to its folder, or a row's id. A changelog's release adds its version, after a "#". */
  id: string;
  title: string;
  /** YYYY-MM-DD. */
  date: string;
  /** Set where no day is known. `date` is then the first day of this span. */
  datedTo?: "year" | "quarter" | "month";
  blocks: Block[];
}
