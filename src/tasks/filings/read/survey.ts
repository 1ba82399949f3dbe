// Reads, identifies and labels all of a recipe's filings, and says of each why it can't be used, if it can't.

import { basename } from "node:path";
import { differenceBy, uniq } from "es-toolkit";
import { DOWNLOAD_INDEX } from "../../../store/download-folder.js";
import { BadFileError, InputError } from "../../../support/errors.js";
import { sweepCache } from "../../../support/files/cache.js";
import type { Job } from "../../../support/job.js";
import { briefly, counted, listed, shown } from "../../../support/words.js";
import type { Intake } from "../../intake/intake.js";
import { sideOf } from "../../sampling.js";
import { expandSources, placeText, sourcesWithFiles, unreadWarnings } from "../../sources.js";
import { type Facts, factsOf, type StatedFacts } from "../filing.js";
import { needsPrices, type PriceOutcome } from "../outcome.js";
import { excerptKeysOf, withoutSeen } from "../prepare/overlap.js";
import { classInPeriod } from "../prepare/quantiles.js";
import { readPrices } from "../prices/read-prices.js";
import type { Prices } from "../prices/security-master.js";
import type { DataSettings } from "../settings.js";
import { extensionOf, TABLE_EXTENSIONS } from "../tables/open-table.js";
import { catchBadFile, type OnBad } from "../tables/table.js";
import { readSettingsOf, targetOf } from "../targets.js";
import { assess, identify, idOf } from "./assess.js";
import type { BodyPlace, CachedFiling } from "./cache-file.js";
import { Deduplicator, differences, type FilingRecord } from "./duplicates.js";
import { FilingIndex } from "./filing-index.js";
import { readFiles } from "./read-filings.js";

const DOCUMENT_EXTENSIONS = ["txt", "htm", "html", "xhtml", "nc", "sgml"];

export interface Surveyed extends Facts, Pick<CachedFiling, "items" | "pointers" | "chars" | "place"> {
  id: string;
  path: string;
  body: BodyPlace;
  /** Hashes of its whole text and of the excerpt that a model reads, for detecting overlap. */
  textKeys: string[];
  outcome: PriceOutcome | null;
  /** Why a run leaves it out. */
  dropped: string | null;
}

export interface Survey {
  /** In the order read. */
  filings: Surveyed[];
  /** What `data.skipBad` passed over. */
  skipped: BadFileError[];
  /** Hub data sets, as OWNER/NAME@COMMIT. */
  datasets: string[];
  warnings: string[];
}

function checkWindow(settings: DataSettings, prices: Prices | undefined): void {
  const { benchmark, target } = settings;
  if (!prices && targetOf(settings).needsPrices)
    throw new InputError(`data.target is ${target}, which needs each day's close. Set data.prices.`);
  if (!prices && needsPrices(settings)) {
    throw new InputError("data.benchmark and data.entry work on prices, and there are none. Set data.prices.");
  }
  if (benchmark && !prices?.has(benchmark)) {
    throw new InputError(`data.benchmark is ${shown(benchmark)}, but the prices have no such ticker. Add its closes.`);
  }
}

/** A document may well lack a date, and is dropped. A table's row without one, or a reused id, is a mistake. */
function faultOf({ id, filingDate }: Facts, entry: CachedFiling, dateOfId: Map<string, string>): string | null {
  if (!filingDate) {
    const remedy = "Name its column in data.columns.filingDate, or give data.index";
    return entry.place !== null && entry.chars > 0 ? `it has no filing date. ${remedy}` : null;
  }
  const earlier = (id && dateOfId.get(id)) ?? filingDate;
  if (earlier !== filingDate) return `its id, ${shown(id)}, is also that of a filing of ${earlier}. Give each its own`;
  if (id) dateOfId.set(id, filingDate);
  return null;
}

function recordOf(stated: StatedFacts, entry: CachedFiling, path: string, usable: boolean): FilingRecord {
  const { place, hash, textKey, chars } = entry;
  const extension = extensionOf(path);
  const rendering = TABLE_EXTENSIONS.includes(extension) ? "table" : extension.replace(/^x?html?$/, "html");
  return { stated, where: placeText(path, place), rendering, hash, textKey: chars > 0 ? textKey : undefined, usable };
}

/** Assigns each numeric outcome its class. */
function withClasses(filings: Surveyed[], settings: DataSettings, seed: number): Surveyed[] {
  const training = filings.flatMap(({ id, dropped, outcome }) =>
    !dropped && outcome?.value !== undefined && sideOf(id, settings, seed) === "train" ? outcome : [],
  );
  const classOf = classInPeriod(training, settings);
  return filings.map((filing) => {
    if (filing.outcome?.value === undefined) return filing;
    const label = classOf(filing.outcome);
    if (label) return { ...filing, outcome: { ...filing.outcome, label } };
    return { ...filing, outcome: null, dropped: filing.dropped ?? "no training filing to rank it against" };
  });
}

/** The seed decides the split, from whose training side the boundaries between classes come. */
export async function survey(recipe: { data: DataSettings; seed: number }, job: Job, intake?: Intake): Promise<Survey> {
  const { data, seed } = recipe;
  const settings = intake?.options.skipsBad ? { ...data, skipBad: true } : data;
  await sweepCache();
  const skipped: BadFileError[] = [];
  const onBad: OnBad = (error) => {
    if (settings.skipBad) skipped.push(error);
    else throw new InputError(`${error.message} To skip what can't be read, set data.skipBad to true.`);
  };
  const unread: Record<"filings" | "index" | "prices", string[]> = { filings: [], index: [], prices: [] };
  const priced = settings.prices
    ? await readPrices(settings, onBad, job, (path) => unread.prices.push(path))
    : undefined;
  checkWindow(settings, priced?.prices);
  const extensions = [...DOCUMENT_EXTENSIONS, ...TABLE_EXTENSIONS];
  const named = intake?.hasHistory ? await sourcesWithFiles(settings.filings ?? [], extensions, job) : settings.filings;
  const filingFiles = await expandSources(named, extensions, job, (path) => unread.filings.push(path));
  const indexFiles = [
    ...(await expandSources(settings.index, TABLE_EXTENSIONS, job, (path) => unread.index.push(path))),
    ...filingFiles.filter(({ path }) => basename(path) === DOWNLOAD_INDEX),
  ];
  const index = new FilingIndex(settings.idConflicts, priced?.prices);
  for (const { path } of indexFiles) await catchBadFile(onBad, () => index.add(path, readSettingsOf(settings), onBad));

  // Prices and indexes are often kept in the filings' folder.
  const others = [...(priced?.files ?? []), ...indexFiles];
  const sources = differenceBy(filingFiles, [...others, ...(intake?.options.changing ?? [])], ({ path }) => path);

  const filings: Surveyed[] = [];
  const duplicates = new Deduplicator();
  const dateOfId = new Map<string, string>();
  const unlike: string[] = [];
  const doubted = new Map<string, { count: number; first: string }>();
  for await (const { path, cacheFile, entries } of readFiles(sources, settings, onBad, job)) {
    for (const entry of entries) {
      const { place, items, pointers, chars, offset, size, hash } = entry;
      const stated = identify(entry, path, index, priced?.prices);
      const fault = faultOf(stated, entry, dateOfId);
      if (fault) {
        onBad(new BadFileError(path, place, fault));
        continue;
      }
      const id = idOf(stated, hash);
      const body = { cacheFile, offset, size, hash };
      const { outcome, unusable, doubts } = assess(stated, entry, priced?.prices, settings);
      const copy = recordOf(stated, entry, path, unusable === null);
      const original = duplicates.originalOf(copy);
      const differing = original ? differences(original, copy) : [];
      const isConflict = original?.usable && original.rendering === copy.rendering && differing.length > 0;
      if (isConflict && settings.idConflicts === "refuse") {
        const conflict = `it is the same filing, ${shown(id)}, as ${original.where}, but differs in its ${listed(differing)}`;
        onBad(new BadFileError(path, place, `${conflict}. Remove one, or give each an id of its own`));
        continue;
      }
      if (original && differing.length > 0)
        unlike.push(`${copy.where}, whose ${listed(differing)} isn't that of ${original.where}`);
      const dropped = original ? "duplicate" : unusable;
      const textKeys = dropped ? [] : [entry.textKey, ...(await excerptKeysOf(body, stated.form, settings))];
      filings.push({ ...factsOf(stated), id, items, pointers, chars, path, place, outcome, dropped, body, textKeys });
      for (const doubt of original ? [] : doubts) {
        const { count = 0, first = place === null ? path : id } = doubted.get(doubt) ?? {};
        doubted.set(doubt, { count: count + 1, first });
      }
    }
  }
  const doubts = [...doubted].map(
    ([doubt, { count, first }]) => `In ${counted(count, "filing")}, such as ${first}, ${doubt}.`,
  );
  if (unlike.length > 0)
    doubts.push(`Of copies of one filing that differ, the first is kept. Left out: ${briefly(unlike)}.`);
  const inUse = new Set([...sources, ...others].map(({ path }) => path));
  const passedOver = Object.entries(unread).flatMap(([key, paths]) => {
    const unused = paths.filter((path) => !inUse.has(path));
    return unreadWarnings(`data.${key}`, unused);
  });
  const datasets = uniq([...sources, ...others].flatMap(({ dataset }) => dataset ?? []));
  return {
    filings: withClasses(withoutSeen(filings, settings, seed), settings, seed),
    skipped,
    datasets,
    warnings: [...passedOver, ...(priced?.warnings ?? []), ...doubts],
  };
}
