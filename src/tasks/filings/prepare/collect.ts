// A survey as a run takes it: the filings that it can use, and an account of the rest.

import { ascending, group } from "d3-array";
import type { Dropped } from "../../../core/manifest.js";
import type { Job } from "../../../support/job.js";
import { counted } from "../../../support/words.js";
import { type Facts, factsOf } from "../filing.js";
import { type PriceOutcome, SPLIT, UNTRADABLE } from "../outcome.js";
import type { BodyPlace } from "../read/cache-file.js";
import { type Survey, survey } from "../read/survey.js";
import type { DataSettings } from "../settings.js";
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
}

export interface Collection extends Pick<Survey, "datasets" | "warnings"> {
  /** By date, then id, whatever the order of the files. */
  examples: UsableFiling[];
  dropped: Dropped[];
  skipped: Dropped[];
}

/** The survey's own warnings, and what it left out. */
export function warningsOf({ filings, skipped, warnings }: Survey): string[] {
  const dropped = [...group(filings, (filing) => filing.dropped)].flatMap(([why, all]) =>
    why ? `Dropped ${counted(all.length, "filing")}: ${why}. ${REMEDIES[why] ?? ""}`.trim() : [],
  );
  const listed = skipped.slice(0, SKIPPED_SHOWN).map(({ message }) => `\n  ${message}`);
  const more = skipped.length > SKIPPED_SHOWN ? "\n  and more" : "";
  const passed = `Skipped ${skipped.length} that can't be read, files or rows (data.skipBad):${listed.join("")}${more}`;
  return [...(skipped.length > 0 ? [passed] : []), ...dropped, ...warnings];
}

export async function collect(recipe: { data: DataSettings; seed: number }, job: Job): Promise<Collection> {
  return collectionOf(await survey(recipe, job));
}

export function collectionOf(found: Survey): Collection {
  const [examples, dropped]: [UsableFiling[], Dropped[]] = [[], []];
  for (const filing of found.filings) {
    const { id, filingDate, body, textKeys, outcome, dropped: reason, path, place } = filing;
    if (reason) dropped.push({ id, filingDate, reason, file: path, place });
    else if (outcome && filingDate) examples.push({ ...factsOf(filing), filingDate, body, textKeys, ...outcome });
  }
  examples.sort((a, b) => ascending(a.filingDate, b.filingDate) || ascending(a.id, b.id));
  const skipped = found.skipped.map(({ path, place, fault }) => ({
    id: null,
    filingDate: null,
    reason: fault,
    file: path,
    place,
  }));
  return { examples, dropped, skipped, datasets: found.datasets, warnings: warningsOf(found) };
}
