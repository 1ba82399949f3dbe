// Filings that would be scored as unseen, though the model is trained on their text.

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

/** Where a model reads only an excerpt, two filings that repeat it are the same to it. */
export async function excerptKeysOf(body: BodyPlace, form: string | null, data: DataSettings): Promise<string[]> {
  const { question } = targetOf(data);
  // A question about a shared opening still has an answer of its own, whereas a text's answer is the opening itself.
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

/** Against the whole training side, whatever the caps and phases, so that changing those moves no held-out filing. */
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
  return filings.map((filing) =>
    !filing.dropped && isAmong(known[sideOf(filing.id, data, seed)], filing)
      ? { ...filing, dropped: SEEN_TEXT }
      : filing,
  );
}
