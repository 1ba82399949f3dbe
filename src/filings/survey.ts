// Reads, identifies and labels all of a recipe's filings, and says of each why it can't be used, if it can't.
import { sweepCache } from "../support/cache.js";
import { BadFileError, InputError } from "../support/errors.js";
import type { Job } from "../support/job.js";
import { unique } from "../support/lists.js";
import { counted, shown } from "../support/words.js";
import { withFacts } from "./documents/document.js";
import { Duplicates } from "./duplicates.js";
import { factsInPath } from "./file-names.js";
import { type Facts, labelOf, type Stated, tickerKey } from "./filing.js";
import { FilingIndex } from "./index-table.js";
import { ownNumber } from "./items/sections.js";
import { type Outcome, outcomeOf } from "./outcome.js";
import { readPrices } from "./prices/read.js";
import { readFiles } from "./read.js";
import type { DataSettings } from "./settings.js";
import type { BodyPlace, Shelved } from "./shelf.js";
import { expandSources } from "./sources.js";
import { type OnBad, TABLE_EXTENSIONS, unlessBad } from "./tables/table.js";

const DOCUMENT_EXTENSIONS = ["txt", "htm", "html", "xhtml", "nc", "sgml"];
const ABSURD_RETURN = 5;

export interface Surveyed extends Facts, Pick<Shelved, "items" | "chars" | "place"> {
  id: string;
  path: string;
  body: BodyPlace;
  outcome: Outcome | null;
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

/** The row or document itself, then the index, and the file's name for what is still unknown. */
function identify({ stated, place }: Shelved, path: string, index: FilingIndex): Stated {
  const file = stated.file ?? (place === null ? path : undefined);
  const named = file ? factsInPath(file, stated.yearEnd) : {};
  const { id = null, cik = null } = named;
  return withFacts(index.complete(withFacts(stated, { id, cik }), file), named);
}

function whyUnusable(
  { form, filingDate }: Stated,
  { chars, items }: Shelved,
  { forms, sections }: DataSettings,
): string | null {
  if (form && forms !== "all" && !forms.includes(form)) return `form ${form} isn't in data.forms`;
  if (chars === 0) return "no text";
  if (!filingDate) return "no filing date";
  const hasAny = sections?.some((item) => items.split(" ").includes(ownNumber(item, form) || "-")) ?? true;
  return hasAny ? null : "none of the items in data.sections";
}

function doubtsAbout(
  stated: Stated,
  { items }: Shelved,
  outcome: Outcome | null,
  { sections = [] }: DataSettings,
): string[] {
  const absent = outcome
    ? sections.filter((item) => !items.split(" ").includes(ownNumber(item, stated.form) || "-"))
    : [];
  const change = outcome?.return ?? null;
  return [
    ...(stated.notes ?? []),
    ...absent.map((item) => `Item ${item} of data.sections wasn't found`),
    ...(change !== null && (change > ABSURD_RETURN || change < -2)
      ? ["the return is implausible. Returns are fractions: 0.05 is 5%"]
      : []),
    ...(change && outcome?.label !== labelOf(change) ? ["the label and the return disagree. The label is used"] : []),
  ];
}

export async function survey(settings: DataSettings, job: Job): Promise<Survey> {
  await sweepCache();
  const skipped: BadFileError[] = [];
  const onBad: OnBad = (error) => {
    if (!settings.skipBad)
      throw new InputError(`${error.message} To skip what can't be read, set data.skipBad to true.`);
    skipped.push(error);
  };
  const sources = await expandSources(settings.filings, [...DOCUMENT_EXTENSIONS, ...TABLE_EXTENSIONS], job);
  const { prices, files: priceFiles, warnings } = await readPrices(settings, onBad, job);
  if (!settings.prices && (settings.benchmark || settings.entry === "next-day")) {
    throw new InputError("data.benchmark and data.entry work on prices, and there are none. Set data.prices.");
  }
  if (settings.benchmark && !prices.has(tickerKey(settings.benchmark))) {
    throw new InputError(
      `data.benchmark is ${shown(settings.benchmark)}, but the prices have no such ticker. Add its closes.`,
    );
  }
  const indexFiles = await expandSources(settings.index, TABLE_EXTENSIONS, job);
  const index = new FilingIndex();
  for (const { path } of indexFiles) await unlessBad(onBad, () => index.add(path, settings, onBad));

  // Prices and indexes are often kept in the filings' folder.
  const others = new Set([...priceFiles, ...indexFiles].map(({ path }) => path));
  const filings: Surveyed[] = [];
  const [duplicates, dateOfId] = [new Duplicates(), new Map<string, string>()];
  const doubts = new Map<string, { count: number; first: string }>();
  for await (const { path, shelf, entries } of readFiles(
    sources.filter(({ path }) => !others.has(path)),
    settings,
    onBad,
    job,
  )) {
    for (const entry of entries) {
      const { place, items, chars, offset, size, hash } = entry;
      const stated = identify(entry, path, index);
      const { cik, ticker, company, form, filingDate } = stated;
      const owner = cik ?? ticker ?? company;
      const id =
        stated.id ??
        [owner, filingDate, form?.match(/^10-K[^/]*$/) ? null : form, owner && filingDate ? null : hash.slice(0, 12)]
          .filter(Boolean)
          .join("-");
      const earlier = dateOfId.get(id) ?? filingDate;
      if (filingDate && earlier !== filingDate) {
        onBad(
          new BadFileError(
            path,
            place,
            `its id, ${shown(id)}, is also that of a filing of ${earlier}. Give each its own`,
          ),
        );
        continue;
      }
      if (!filingDate && place !== null && chars > 0) {
        onBad(
          new BadFileError(
            path,
            place,
            "it has no filing date. Name its column in data.columns.filingDate, or give data.index",
          ),
        );
        continue;
      }
      if (filingDate) dateOfId.set(id, filingDate);
      const found = filingDate
        ? outcomeOf({ ...stated, filingDate }, settings.prices ? prices : undefined, settings)
        : null;
      const outcome = typeof found === "string" ? null : found;
      const unusable = whyUnusable(stated, entry, settings) ?? (typeof found === "string" ? found : null);
      const dropped = duplicates.isCopy(stated, hash, unusable === null) ? "duplicate" : unusable;
      filings.push({
        id,
        cik,
        ticker,
        company,
        form,
        filingDate,
        items,
        chars,
        path,
        place,
        outcome,
        dropped,
        body: { shelf, offset, size, hash },
      });
      for (const doubt of dropped === "duplicate"
        ? []
        : doubtsAbout(stated, entry, dropped ? null : outcome, settings)) {
        const { count = 0, first = place === null ? path : id } = doubts.get(doubt) ?? {};
        doubts.set(doubt, { count: count + 1, first });
      }
    }
  }
  for (const [doubt, { count, first }] of doubts)
    warnings.push(`In ${counted(count, "filing")}, such as ${first}, ${doubt}.`);
  const datasets = unique([...sources, ...priceFiles, ...indexFiles].flatMap(({ dataset }) => dataset ?? []));
  return { filings, skipped, datasets, warnings };
}
