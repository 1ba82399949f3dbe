import { resolve } from "node:path";
import { uniq, uniqBy } from "es-toolkit";
import { DownloadFolder } from "../store/download-folder.js";
import { InputError } from "../support/errors.js";
import { announceWait, withLock } from "../support/files/lock.js";
import { type Events, eventsOf, type Job, type JobOptions, meter, throwIfStopped } from "../support/job.js";
import { cacheFolder } from "../support/places.js";
import { listed, shown } from "../support/words.js";
import { EdgarClient, userAgentOf } from "../tasks/filings/edgar/client.js";
import { downloadFiling } from "../tasks/filings/edgar/download.js";
import {
  type FilingQuery,
  type ListedFiling,
  listFilings,
  resolveCompanies,
} from "../tasks/filings/edgar/filing-history.js";
import { ANNUAL_FORMS, normaliseForm } from "../tasks/filings/filing.js";

/** A crash loses at most this many rows of the index, which the next call restores from the files. */
const INDEX_EVERY = 50;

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
  if (years === undefined) return { from: "0000", to: "9999" };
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

async function listAll(names: string[], query: FilingQuery, edgar: EdgarClient, job: Job): Promise<ListedFiling[]> {
  const companies = await resolveCompanies(names, edgar);
  const report = meter(job, "Listing filings", "companies", companies.length);
  const filings: ListedFiling[] = [];
  const withoutFilings: string[] = [];
  for (const [index, company] of companies.entries()) {
    const ofCompany = await listFilings(company, query, edgar);
    if (ofCompany.length === 0) withoutFilings.push(company.ticker ?? `CIK ${Number(company.cik)}`);
    filings.push(...ofCompany);
    report(index + 1);
  }
  if (withoutFilings.length > 0) {
    const why =
      "A foreign company files a 20-F or 40-F, and one that was reorganised has its earlier filings under another CIK.";
    const message = `EDGAR has no filing of those forms and years for ${listed(withoutFilings)}. ${why}`;
    if (filings.length === 0) throw new InputError(message);
    job.emit({ type: "warning", message });
  }
  // Companies that file together each list the same filing.
  return uniqBy(filings, ({ id }) => id);
}

async function downloadAll(
  filings: ListedFiling[],
  folder: DownloadFolder,
  edgar: EdgarClient,
  job: Job,
): Promise<Downloaded> {
  const present = filings.filter(({ id }) => folder.fileOf(id)).length;
  const report = meter(job, "Downloading", "filings", filings.length - present);
  const missing: Downloaded["missing"] = [];
  let done = 0;
  try {
    for (const filing of filings) {
      throwIfStopped(job);
      const { id, company } = filing;
      const isNew = !folder.fileOf(id);
      const reason = await downloadFiling(filing, folder, edgar);
      if (reason) {
        missing.push({ id, company, reason });
        job.emit({ type: "warning", message: `Passed over ${id} of ${shown(company)}: ${reason}.` });
      }
      if (!isNew) continue;
      report(++done);
      if (done % INDEX_EVERY === 0) await folder.saveIndex();
    }
  } finally {
    await folder.saveIndex();
  }
  return { folder: folder.root, fetched: done - missing.length, present, missing };
}

/** Downloads companies' filings from EDGAR, by ticker or CIK. Called again, it fetches only what the folder lacks. */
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
