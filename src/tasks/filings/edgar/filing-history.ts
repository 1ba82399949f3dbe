// Looks up companies and their filings in EDGAR's submissions API.

import { uniqBy } from "es-toolkit";
import { z } from "zod";
import { GainchainError, InputError } from "../../../support/errors.js";
import { listed, shown } from "../../../support/words.js";
import { addDays } from "../dates.js";
import { normaliseForm, parseCik, tickerKey } from "../filing.js";
import type { EdgarClient } from "./client.js";

/** A page's stated range can be off by a day or so. */
const PAGE_MARGIN_DAYS = 7;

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

/** Each name is a ticker or a CIK. */
export async function resolveCompanies(names: string[], edgar: EdgarClient): Promise<Company[]> {
  const list = names.every(parseCik) ? {} : await edgar.get("www", "/files/company_tickers.json", readAs(tickerList));
  if (!list) throw new GainchainError("EDGAR's list of tickers isn't where it was. Name the companies by CIK.");
  const ciks = new Map(
    Object.values(list).map(({ cik_str, ticker }) => [tickerKey(ticker), parseCik(String(cik_str))]),
  );
  const unknown = names.filter((name) => !parseCik(name) && !ciks.has(tickerKey(name)));
  if (unknown.length > 0) {
    throw new InputError(
      `EDGAR lists no company as ${listed(unknown.map(shown))}. It knows only today's tickers, so name one that was renamed or delisted by its CIK.`,
    );
  }
  const companies = names.map((name) => {
    const cik = parseCik(name);
    return cik ? { cik, ticker: null } : { cik: String(ciks.get(tickerKey(name))), ticker: tickerKey(name) };
  });
  return uniqBy(companies, ({ cik }) => cik);
}

export async function listFilings(
  { cik, ticker }: Company,
  { forms, from, to }: FilingQuery,
  edgar: EdgarClient,
): Promise<ListedFiling[]> {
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
  return pages
    .flatMap(({ accessionNumber, filingDate, form }) =>
      accessionNumber.map((id, place) => ({
        id,
        ...filer,
        form: normaliseForm(form[place] ?? ""),
        filingDate: filingDate[place] ?? "",
      })),
    )
    .filter(({ form, filingDate }) => forms.includes(form) && filingDate >= from && filingDate <= to);
}
