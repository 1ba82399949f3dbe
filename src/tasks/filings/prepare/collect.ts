// Sorts a survey into the filings that a run can use and a record of the rest.

import { ascending, group } from "d3-array";
import type { Dropped, Manifest } from "../../../core/manifest.js";
import { counted } from "../../../support/words.js";
import { type Facts, factsOf } from "../filing.js";
import { type PriceOutcome, SPLIT, UNTRADABLE } from "../outcome.js";
import type { BodyPlace } from "../read/cache-file.js";
import type { Survey } from "../read/survey.js";
import { SEEN_TEXT } from "./overlap.js";

const SKIPPED_SHOWN = 5;
export const REMEDIES: Record<string, string> = {
  "no filing date": "Put dates in their files' names, as in AAPL_2020-10-30.htm, or in a table given as data.index.",
  [SPLIT]: "Give adjusted closes or, if these are, set data.pricesAdjusted to true.",
  [UNTRADABLE]: "Give data.prices or, to accept a move that nobody could trade, set data.entry to filing-day.",
  [SEEN_TEXT]: "To measure recall, set data.allowOverlap to true.",
  "no ticker": "Put tickers in their files' names, or give a table of CIKs and tickers as data.index.",
};

export interface UsableFiling extends Facts, PriceOutcome {
  id: string;
  filingDate: string;
  body: BodyPlace;
  textKeys: string[];
  /** For one that came late or corrects another: the period that took it. */
  takenIn?: string;
  /** Set where a correction came before any period had learned its label. */
  labelWithdrawn?: true;
}

export interface Collection extends Pick<Survey, "datasets" | "warnings">, Pick<Manifest, "outdated"> {
  /** By date, then id, whatever the order of the files. */
  examples: UsableFiling[];
  dropped: Dropped[];
  skipped: Dropped[];
}

/** The survey's warnings, with counts of what it skipped and dropped. */
export function warningsOf({ filings, skipped, warnings }: Survey): string[] {
  const dropped = [...group(filings, (filing) => filing.dropped)].flatMap(([why, alike]) =>
    why ? `Dropped ${counted(alike.length, "filing")}: ${why}. ${REMEDIES[why] ?? ""}`.trim() : [],
  );
  const listed = skipped.slice(0, SKIPPED_SHOWN).map(({ message }) => `\n  ${message}`);
  const more = skipped.length > SKIPPED_SHOWN ? "\n  and more" : "";
  const passed = `Skipped ${skipped.length} that can't be read, files or rows (data.skipBad):${listed.join("")}${more}`;
  return [...(skipped.length > 0 ? [passed] : []), ...dropped, ...warnings];
}

export function collectionOf(surveyed: Survey): Collection {
  const examples: UsableFiling[] = [];
  const dropped: Dropped[] = [];
  for (const filing of surveyed.filings) {
    const { id, filingDate, body, textKeys, outcome, dropped: reason, path, place } = filing;
    if (reason) dropped.push({ id, filingDate, reason, file: path, place });
    else if (outcome && filingDate) examples.push({ ...factsOf(filing), filingDate, body, textKeys, ...outcome });
  }
  examples.sort((a, b) => ascending(a.filingDate, b.filingDate) || ascending(a.id, b.id));
  const skipped = surveyed.skipped.map(({ path, place, fault }) => ({
    id: null,
    filingDate: null,
    reason: fault,
    file: path,
    place,
  }));
  return { examples, dropped, skipped, datasets: surveyed.datasets, warnings: warningsOf(surveyed) };
}
