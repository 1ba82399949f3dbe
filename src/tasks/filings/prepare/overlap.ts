// Detects train/test overlap: filings that would be scored as unseen, though the model is trained on their text.

import { sideOf } from "../../sampling.js";
import { pickSections } from "../items/sections.js";
import { type BodyPlace, readBody, textKeyOf } from "../read/cache-file.js";
import type { DataSettings } from "../settings.js";
import { targetOf } from "../targets.js";
import { firstChars } from "./truncate.js";

export const SEEN_TEXT = "held out or set aside, but its text is that of a filing that is learned from";

export function dropsOverlap({ overlap, allowOverlap }: DataSettings): boolean {
  return overlap === "drop" && !allowOverlap;
}

/** The text key of the excerpt that the model reads, if it reads one: two filings that share it count as duplicates. */
export async function excerptKeysOf(body: BodyPlace, form: string | null, data: DataSettings): Promise<string[]> {
  const { question } = targetOf(data);
  // Filings that share an opening still have different labels, whereas for `text` the opening is itself the answer.
  const maxChars = question ? undefined : data.maxChars;
  const isExcerpt = (data.sections || maxChars) && (question || data.corpusText === "excerpt");
  if (!isExcerpt || !dropsOverlap(data)) return [];
  return [textKeyOf(firstChars(pickSections(await readBody(body), data.sections, form), maxChars))];
}

export function keysOf(filings: { textKeys: string[] }[]): Set<string> {
  return new Set(filings.flatMap(({ textKeys }) => textKeys));
}

export function isAmong(known: Set<string>, { textKeys }: { textKeys: string[] }): boolean {
  return textKeys.some((key) => known.has(key));
}

/** Drops filings that overlap the whole training side, ignoring caps and phases, so that those move no held-out filing. */
export function withoutSeen<Filing extends { id: string; textKeys: string[]; dropped: string | null }>(
  filings: Filing[],
  data: DataSettings,
  seed: number,
): Filing[] {
  if (!dropsOverlap(data)) return filings;
  const usable = filings.filter(({ dropped }) => !dropped);
  const trained = keysOf(usable.filter(({ id }) => sideOf(id, data, seed) === "train"));
  const known = {
    train: new Set<string>(),
    validation: trained,
    heldOut: keysOf(usable.filter(({ id }) => sideOf(id, data, seed) !== "heldOut")),
  };
  const isSeen = (filing: Filing): boolean => isAmong(known[sideOf(filing.id, data, seed)], filing);
  return filings.map((filing) => (!filing.dropped && isSeen(filing) ? { ...filing, dropped: SEEN_TEXT } : filing));
}
