// Looks up companies and their filings in EDGAR's submissions API.

import { sortBy, uniqBy } from "es-toolkit";
import { z } from "zod";
import { GainchainError, InputError } from "../../../support/errors.js";
import { listed, shown } from "../../../support/words.js";
import { addDays } from "../dates.js";
import { ANNUAL_FORMS, normaliseForm, parseCik, tickerKey } from "../filing.js";
import { type EdgarClient, TICKERS_PATH } from "./client.js";

/** A page's stated range can be off by a day or so. */
const PAGE_MARGIN_DAYS = 7;
/** By which a new registrant says that it takes the place of another. */
const SUCCESSION_FORM = /^8-K(?:12B|12G3|15D5)$/;

const tickerList = z.record(z.string(), z.object({ cik_str: z.int(), ticker: z.string() }));
/** Parallel arrays, one for each field. The values go into file paths, so their format is validated. */
const page = z.object({
  accessionNumber: z.array(z.string().regex(/^\d{10}-\d\d-\d{6}$/)),
  filingDate: z.array(z.iso.date()),
  form: z.array(z.string()),
});
const olderPage = z.object({
  name: z.string().regex(/^\w[\w-]*\.json$/),
  filingFrom: z.iso.date(),
  filingTo: z.iso.date(),
});
const history = z.object({
  name: z.string(),
  tickers: z.array(z.string().nullable()).default([]),
  filings: z.object({ recent: page, files: z.array(olderPage).default([]) }),
});

export interface Company {
  cik: string;
  ticker: string | null;
}

export interface ListedFiling extends Company {
  id: string;
  company: string;
  form: string;
  filingDate: string;
}

export interface CompanyHistory extends Company {
  /** Those of the query's forms and days. */
  filings: ListedFiling[];
  /** The day of its first filing of any form. */
  firstDay: string | undefined;
  /** The day on which it took the place of a company with another CIK, if it says so. */
  succeededOn: string | undefined;
}

export interface FilingQuery {
  forms: string[];
  /** The first and last day of filing. */
  from: string;
  to: string;
}

function readAs<Shape extends z.ZodType>(shape: Shape): (reply: Response) => Promise<z.output<Shape>> {
  return async (reply) => {
    const { data, error } = shape.safeParse(await reply.json());
    if (!error) return data;
    const where = shown(error.issues[0]?.path.join("."));
    throw new GainchainError(`${reply.url} isn't as the SEC documents it, at ${where}.`);
  };
}

/** A ticker or a CIK. `TICKER=CIK` gives a company's earlier CIK its ticker. */
function parseName(name: string): { cik: string | undefined; ticker: string | null } {
  const [, ticker, earlier = ""] = name.match(/^(.+)=(.+)$/) ?? [];
  if (ticker && parseCik(earlier)) return { cik: parseCik(earlier), ticker: tickerKey(ticker) };
  const cik = parseCik(name);
  return { cik, ticker: cik ? null : tickerKey(name) };
}

export async function resolveCompanies(names: string[], edgar: EdgarClient): Promise<Company[]> {
  const parsed = names.map((name) => ({ name, ...parseName(name) }));
  const list = parsed.every(({ cik }) => cik) ? {} : await edgar.get("www", TICKERS_PATH, readAs(tickerList));
  if (!list) throw new GainchainError("EDGAR's list of tickers isn't where it was. Name the companies by CIK.");
  const ciks = new Map<string | null, string | undefined>(
    Object.values(list).map(({ cik_str, ticker }) => [tickerKey(ticker), parseCik(String(cik_str))]),
  );
  const unknown = parsed.filter(({ cik, ticker }) => !cik && !ciks.has(ticker)).map(({ name }) => shown(name));
  if (unknown.length > 0) {
    throw new InputError(
      `EDGAR lists no company as ${listed(unknown)}. It knows only today's tickers, so name one that was renamed or delisted by its CIK.`,
    );
  }
  const companies = parsed.map(({ cik, ticker }) => ({ cik: String(cik ?? ciks.get(ticker)), ticker }));
  return uniqBy(companies, ({ cik }) => cik);
}

/** A company that keeps its CIK may file the same notice, but has annual reports from before it. */
function successionIn(filings: ListedFiling[]): string | undefined {
  const earliestFirst = sortBy(filings, ["filingDate"]);
  const first = earliestFirst.find(
    ({ form }) => SUCCESSION_FORM.test(form) || ANNUAL_FORMS.some((annual) => annual === form),
  );
  return first && SUCCESSION_FORM.test(first.form) ? first.filingDate : undefined;
}

export async function readHistory(
  { cik, ticker }: Company,
  { forms, from, to }: FilingQuery,
  edgar: EdgarClient,
): Promise<CompanyHistory> {
  const company = await edgar.get("data", `/submissions/CIK${cik}.json`, readAs(history));
  if (!company) throw new InputError(`EDGAR has no company with the CIK ${Number(cik)}.`);
  const pages = [company.filings.recent];
  for (const { name, filingFrom, filingTo } of company.filings.files) {
    if (addDays(filingTo, PAGE_MARGIN_DAYS) < from || addDays(filingFrom, -PAGE_MARGIN_DAYS) > to) continue;
    const older = await edgar.get("data", `/submissions/${name}`, readAs(page));
    if (!older)
      throw new GainchainError(`EDGAR lists ${name} in the history of ${shown(company.name)}, but doesn't have it.`);
    pages.push(older);
  }
  const filer = { cik, ticker: ticker ?? company.tickers[0] ?? null, company: company.name };
  const filings = pages.flatMap(({ accessionNumber, filingDate, form }) =>
    accessionNumber.map((id, place) => ({
      id,
      ...filer,
      form: normaliseForm(form[place] ?? ""),
      filingDate: filingDate[place] ?? "",
    })),
  );
  const { files, recent } = company.filings;
  const [firstDay] = [...files.map(({ filingFrom }) => filingFrom), ...recent.filingDate].sort();
  const hasReadFirstPage = filings.some(({ filingDate }) => addDays(filingDate, -PAGE_MARGIN_DAYS) <= String(firstDay));
  return {
    cik,
    ticker: filer.ticker,
    filings: filings.filter(({ form, filingDate }) => forms.includes(form) && filingDate >= from && filingDate <= to),
    firstDay,
    succeededOn: hasReadFirstPage ? successionIn(filings) : undefined,
  };
}
