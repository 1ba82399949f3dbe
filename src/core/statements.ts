// The unit in which documents are studied and retrieved.

import type { Provenance, TextLine } from "./rows.js";

/** A line of a period's `statements` file: one sentence, list item or table row, in `content_split`. */
export interface Statement extends Omit<TextLine, keyof Provenance>, Provenance {
  id: string;
  /** The nearest heading above it, unless that is the title. */
  section?: string;
}

/** A year, with any month or quarter before it, or a version. */
const TIME_IN_TITLE =
  /(?:\b(?:Q[1-4]|Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?) (?:\d\d?,? )?)?(?<![\w.-])(?:(?:19|20)\d\d(?:-\d\d){0,2}|v?\d+(?:\.\d+)+)(?![\w-])/;
const MONTH_AND_YEAR = new Intl.DateTimeFormat("en", { month: "long", year: "numeric", timeZone: "UTC" });

/** How people refer to a document. */
export interface Naming {
  /** The title's first part, less its time. */
  subject: string;
  /** The year or version that the title gives. It comes before the date, from which a fiscal year may differ. */
  edition: string | undefined;
  /** The edition, or else the date's month. */
  time: string;
  /** As "Apple, 2018". A short one is learned sooner than the whole title. */
  heading: string;
}

export function namingOf({ title, date }: Pick<Provenance, "title" | "date">): Naming {
  const edition = title.match(TIME_IN_TITLE)?.[0];
  const parts = title.replace(TIME_IN_TITLE, "").split(/[,:()]| [-–—|] /);
  const subject = parts.find((part) => /\p{L}/u.test(part))?.trim() ?? "";
  const time = edition ?? MONTH_AND_YEAR.format(new Date(date));
  return { subject, edition, time, heading: subject ? `${subject}, ${time}` : time };
}
