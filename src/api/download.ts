import { resolve } from "node:path";
import { sortBy, uniq, uniqBy } from "es-toolkit";
import { DownloadFolder } from "../store/download-folder.js";
import { InputError } from "../support/errors.js";
import { announceWait, withLock } from "../support/files/lock.js";
import { type Events, eventsOf, type Job, type JobOptions, meter, throwIfStopped } from "../support/job.js";
import { grouped } from "../support/lists.js";
import { cacheFolder } from "../support/places.js";
import { listed, shown } from "../support/words.js";
import { EdgarClient, userAgentOf } from "../tasks/filings/edgar/client.js";
import { downloadFiling, hasWhole, indexFiling } from "../tasks/filings/edgar/download.js";
import {
  type CompanyHistory,
  type FilingQuery,
  type ListedFiling,
  readHistory,
  resolveCompanies,
} from "../tasks/filings/edgar/filing-history.js";
import { ANNUAL_FORMS, normaliseForm } from "../tasks/filings/filing.js";

/** A crash loses at most this many rows of the index, which the next call restores from the files. */
const INDEX_EVERY = 50;
const ALL_YEARS = { from: "0000", to: "9999" };
const EARLIER_CIK =
  "A company that was reorganised has its earlier filings under another CIK. Find that on sec.gov, and add it as TICKER=CIK.";

export interface DownloadOptions extends JobOptions {
  /** By default `edgar`. */
  out?: string;
  /** Your name and email address, which the SEC requires. By default GAINCHAIN_EDGAR_CONTACT. */
  contact?: string;
  /** Of filing, as `2020`, `2015-2020` or `2015-`. By default all. */
  years?: string | number;
  /** By default the 10-K and its variants, less amendments. */
  forms?: string[];
}

export interface Downloaded {
  folder: string;
  /** The numbers of filings that this call fetched, and that were there already. */
  fetched: number;
  present: number;
  /** Listed by EDGAR, but not to be had. */
  missing: { id: string; company: string; reason: string }[];
}

function daysOf(years: DownloadOptions["years"]): Pick<FilingQuery, "from" | "to"> {
  if (years === undefined) return ALL_YEARS;
  const [, first, dash, last = dash ? "9999" : first] =
    String(years)
      .trim()
      .match(/^(\d{4}) *(?:(\p{Pd}|\.\.) *(\d{4})?)?$/u) ?? [];
  if (!first || !last || last < first)
    throw new InputError(
      `years is ${shown(years)}. Write it as 2020, 2015-2020 or 2015-, with the earlier year first.`,
    );
  return { from: `${first}-01-01`, to: `${last}-12-31` };
}

/** The day before which a company may have filed under another CIK, if the query asks for earlier days. */
function lateStartOf({ firstDay, succeededOn }: CompanyHistory, { from }: FilingQuery): string | undefined {
  if (succeededOn && succeededOn > from) return succeededOn;
  const startsLate = from !== ALL_YEARS.from && firstDay && firstDay.slice(0, 4) > from.slice(0, 4);
  return startsLate ? firstDay : undefined;
}

function warnOfGaps(histories: CompanyHistory[], query: FilingQuery, job: Job): void {
  const withoutFilings: string[] = [];
  const lateStarts: string[] = [];
  for (const [name, sameTicker] of grouped(histories, ({ cik, ticker }) => ticker ?? `CIK ${Number(cik)}`)) {
    const [earliest] = sortBy(sameTicker, ["firstDay"]);
    const lateStart = earliest && lateStartOf(earliest, query);
    if (sameTicker.every(({ filings }) => filings.length === 0)) withoutFilings.push(name);
    else if (lateStart) lateStarts.push(`${name} before ${lateStart}`);
  }
  if (withoutFilings.length > 0) {
    const message = `EDGAR has no filing of those forms and years for ${listed(withoutFilings)}. A foreign company files a 20-F or 40-F. ${EARLIER_CIK}`;
    if (histories.every(({ filings }) => filings.length === 0)) throw new InputError(message);
    job.emit({ type: "warning", message });
  }
  if (lateStarts.length > 0)
    job.emit({ type: "warning", message: `EDGAR has no reports for ${listed(lateStarts)}. ${EARLIER_CIK}` });
}

async function listAll(names: string[], query: FilingQuery, edgar: EdgarClient, job: Job): Promise<ListedFiling[]> {
  const companies = await resolveCompanies(names, edgar);
  const report = meter(job, "Listing filings", "companies", companies.length);
  const histories: CompanyHistory[] = [];
  for (const company of companies) report(histories.push(await readHistory(company, query, edgar)));
  warnOfGaps(histories, query, job);
  const filings = histories.flatMap((history) => history.filings);
  // Companies that file together each list the same filing.
  return uniqBy(filings, ({ id }) => id);
}

/** The filings that the folder lacks, or has cut. The others are indexed. */
async function lackedBy(folder: DownloadFolder, filings: ListedFiling[], job: Job): Promise<ListedFiling[]> {
  const report = meter(job, "Checking the folder", "filings", filings.length);
  const lacked: ListedFiling[] = [];
  for (const [index, filing] of filings.entries()) {
    throwIfStopped(job);
    if (await hasWhole(filing, folder)) await indexFiling(filing, folder);
    else lacked.push(filing);
    report(index + 1);
  }
  return lacked;
}

async function downloadAll(
  filings: ListedFiling[],
  folder: DownloadFolder,
  edgar: EdgarClient,
  job: Job,
): Promise<Downloaded> {
  const lacked = await lackedBy(folder, filings, job);
  const report = meter(job, "Downloading", "filings", lacked.length);
  const missing: Downloaded["missing"] = [];
  try {
    for (const [index, filing] of lacked.entries()) {
      throwIfStopped(job);
      const { id, company } = filing;
      const reason = await downloadFiling(filing, folder, edgar);
      if (reason) {
        missing.push({ id, company, reason });
        job.emit({ type: "warning", message: `Passed over ${id} of ${shown(company)}: ${reason}.` });
      }
      report(index + 1);
      if ((index + 1) % INDEX_EVERY === 0) await folder.saveIndex();
    }
  } finally {
    await folder.saveIndex();
  }
  const fetched = lacked.length - missing.length;
  return { folder: folder.root, fetched, present: filings.length - lacked.length, missing };
}

/** Downloads companies' filings from EDGAR, by ticker, CIK or `TICKER=CIK`. Called again, it fetches only what the folder lacks. */
export function download(companies: (string | number)[], options: DownloadOptions = {}): Events<Downloaded> {
  return eventsOf(options, async (job) => {
    const names = uniq(companies.flatMap((entry) => String(entry).split(/[\s,;"]+/)).filter(Boolean));
    if (names.length === 0) throw new InputError("Name at least one company, by its ticker or its CIK.");
    const forms = options.forms?.flatMap((list) => list.split(",")).map(normaliseForm) ?? [...ANNUAL_FORMS];
    const query = { forms, ...daysOf(options.years) };
    const edgar = new EdgarClient(userAgentOf(options.contact ?? process.env.GAINCHAIN_EDGAR_CONTACT), job);
    // The SEC's limit is on all of an address's requests together.
    return withLock(cacheFolder("edgar.lock"), job, announceWait(job, "downloading from EDGAR"), async () => {
      const folder = await DownloadFolder.open(resolve(options.out ?? "edgar"));
      return downloadAll(await listAll(names, query, edgar, job), folder, edgar, job);
    });
  });
}
