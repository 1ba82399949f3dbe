// The filings of a growing chain, as its periods took them.

import { ascending } from "d3-array";
import { omit, pick } from "es-toolkit";
import type { Outdated } from "../../../core/manifest.js";
import type { Batch, Item } from "../../../store/run/intake.js";
import { digest } from "../../../support/files/hash.js";
import type { Intake } from "../../intake/intake.js";
import type { TaskSettings } from "../../kind.js";
import { sideOf } from "../../sampling.js";
import { periodKindOf, periodOf } from "../dates.js";
import { readBodyText } from "../read/cache-file.js";
import type { Collection, UsableFiling } from "./collect.js";
import { dropsOverlap, isAmong, keysOf } from "./overlap.js";
import { takenPeriodOf } from "./period-split.js";

type Facts = Omit<UsableFiling, "body">;

/** The settings that decide which filings are usable, and their labels. */
const READ_WITH = ["target", "forms", "classes", "labels", "horizon", "entry", "benchmark", "pricesAdjusted"] as const;

function itemOf(filing: UsableFiling): Item<Facts> {
  const { id, filingDate: date, body, label, value } = filing;
  // A class by rank shifts whenever another filing comes, which corrects nothing.
  const version = digest([body.hash, date, value === undefined ? label : null]);
  return { id, date, version, facts: omit(filing, ["body"]), text: () => readBodyText(body) };
}

function lackOf({ period, items }: Batch<Facts>, earlier: Batch<Facts>[], { data, seed }: TaskSettings) {
  const periodAt = (date: string): string => periodOf(date, periodKindOf(period));
  const isTrained = ({ id }: Item): boolean => sideOf(id, data, seed) === "train";
  if (!items.some(({ id, date }) => sideOf(id, data, seed) === "heldOut" && periodAt(date) === period))
    return "has no held-out filing";
  const training = items.filter(isTrained);
  if (training.length === 0) return "has no training filing";
  const hasLabel =
    training.some(({ facts }) => periodAt(facts.labelDate) <= period) ||
    earlier.some((batch) => batch.items.some((item) => isTrained(item) && periodAt(item.facts.labelDate) === period));
  return hasLabel ? undefined : "has no training label that is known by its end";
}

/**
 * A late or corrected training filing has `takenIn`. A held-out one trains nothing, so it joins the period of its date:
 * a later state would know its future.
 */
export function takenFilings(collection: Collection, intake: Intake, recipe: TaskSettings): Collection {
  const { data, seed } = recipe;
  const offered = new Map(collection.examples.map((filing) => [filing.id, { filing, item: itemOf(filing) }]));
  const { batches, warnings } = intake.take({
    items: [...offered.values()].map(({ item }) => item),
    periodKind: data.period,
    settings: pick(data, READ_WITH),
    noun: "filing",
    lack: (batch, earlier) => lackOf(batch, earlier, recipe),
  });

  function filingOf({ id, version, facts, kept }: Item<Facts>): UsableFiling {
    const source = offered.get(id);
    if (!kept && source) return source.filing;
    if (!kept) throw new Error(`${id} is neither kept nor in the sources.`);
    // Refreshed prices still reach the predictions.
    const refreshed = source?.item.version === version && pick(source.filing, ["return", "trade"]);
    return { ...facts, ...refreshed, body: { cacheFile: kept.file, ...omit(kept, ["file"]) } };
  }

  const periods = new Set(batches.map(({ period }) => period));
  const learned: UsableFiling[] = [];
  const latest = new Map<string, UsableFiling>();
  const heldOut = new Map<string, UsableFiling>();
  const outdated: Record<string, Outdated> = {};
  for (const { period, items } of batches) {
    for (const item of items) {
      const ownPeriod = periodOf(item.date, data.period);
      if (sideOf(item.id, data, seed) === "heldOut") {
        // A correction of its date can't leave a finished period without held-out filings.
        if (periods.has(ownPeriod)) heldOut.set(`${ownPeriod} ${item.id}`, filingOf(item));
        continue;
      }
      const filing = { ...filingOf(item), ...(ownPeriod < period && { takenIn: period }) };
      const former = latest.get(item.id);
      const formerPeriod = former && takenPeriodOf(former, "labelDate", data);
      if (former && formerPeriod && formerPeriod >= period) former.labelWithdrawn = true;
      else if (formerPeriod) {
        const earlier = outdated[period] ?? {};
        outdated[period] = { ...earlier, [formerPeriod]: [...(earlier[formerPeriod] ?? []), item.id] };
      }
      latest.set(item.id, filing);
      learned.push(filing);
    }
  }
  const seen = keysOf(dropsOverlap(data) ? learned : []);
  const examples = [...learned, ...[...heldOut.values()].filter((filing) => !isAmong(seen, filing))].sort(
    (a, b) =>
      ascending(takenPeriodOf(a, "filingDate", data), takenPeriodOf(b, "filingDate", data)) ||
      ascending(a.filingDate, b.filingDate) ||
      ascending(a.id, b.id),
  );
  return { ...collection, examples, outdated, warnings: [...collection.warnings, ...warnings] };
}
