// What a file's path says of the filing in it.
import { basename, dirname } from "node:path";
import { uniq } from "es-toolkit";
import { addDays, calendarDate } from "../dates.js";
import { type Facts, normaliseForm, parseCik } from "../filing.js";

/** 0000320193-20-000096, with or without its dashes. */
const ACCESSION = /(?<!\d)(\d{10})-?(\d\d)-?(\d{6})(?!\d)/;
/** 2020-10-30, 2020_10_30 or 20201030, but not within a longer number. */
const DATE = /(?<![\d-]\d|\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?!\d)/g;
/** 10k, 10-K405 or 10_QSB-A, as a word. */
const FORM = /(?<![a-z\d])10[-_]?[KQ](?:SB|T)?(?:405?)?(?:[-_]?A)?(?![a-z\d])/i;
const TICKER = /^[A-Z]{1,5}(?:[.-][A-C])?$/;
/** As in aapl-20240928.htm and msft-10k_20200630.htm, where the date is the fiscal year's end. */
const PRIMARY_DOCUMENT_NAME = /^[a-z\d]+-(?:10k[a-z]?_)?\d{8}(?:[x_]10k\w*)?$/;
/** No annual report is filed within a week of the year's end. */
const SOONEST_FILING_DAYS = 7;

export function accessionIn(text: string): string | null {
  return text.match(ACCESSION)?.slice(1).join("-") ?? null;
}

export function stemOf(path: string): string {
  return basename(path).replace(/(\.(txt|x?html?|xml|jsonl?|nc|sgml))?(\.gz)?$/i, "");
}

function dateIn(stem: string, yearEnd: string | undefined): string | null {
  const days = [...stem.matchAll(DATE)].flatMap(
    ([, year, , month, day]) => calendarDate(Number(year), Number(month), Number(day)) ?? [],
  );
  const [date, other] = uniq(days).filter((day) => !yearEnd || day > addDays(yearEnd, SOONEST_FILING_DAYS));
  return date && !other && !PRIMARY_DOCUMENT_NAME.test(stem) ? date : null;
}

/** Only where the name's shape shows it to be a ticker: ford-1994.txt isn't about FORD, which is another company. */
function tickerIn(stem: string, folders: string[]): string | null {
  const rest = stem.replace(DATE, " ").replace(FORM, " ");
  const words = rest.split(/[\s_]+|-(?![A-C]\b)/).filter(Boolean);
  const isTicker = (word = ""): boolean => TICKER.test(word) && !/^(FORM|SEC|EDGAR|FY|EX|CIK)$/.test(word);
  const [first = ""] = words;
  if (isTicker(first)) return first;
  if (words.length === 1 && stem.search(DATE) > 0 && isTicker(first.toUpperCase())) return first.toUpperCase();
  // TICKER/10-K/…, as downloaders lay them out, and TICKER/2020-10-30.htm.
  const formFolder = folders.findIndex((folder) => folder !== "" && folder.replace(FORM, "") === "");
  const owner = formFolder >= 0 ? folders[formFolder + 1] : words.length === 0 ? folders[0] : undefined;
  return owner && isTicker(owner) ? owner : null;
}

/** `yearEnd` is the fiscal year's end as the document gives it. A date that isn't clearly later is not a filing date. */
export function factsInPath(path: string, yearEnd: string | undefined): Partial<Facts> {
  const folders = dirname(path).split("/").reverse().slice(0, 3);
  const stem = stemOf(path).replace(ACCESSION, " ").trim();
  const form = stem.match(FORM)?.[0];
  return {
    id: accessionIn(basename(path)) ?? accessionIn(folders[0] ?? ""),
    cik: parseCik(path.match(/edgar[/_]data[/_](\d+)[/_]/)?.[1] ?? "") ?? null,
    ticker: tickerIn(stem, folders),
    form: form ? normaliseForm(form) : null,
    filingDate: dateIn(stem, yearEnd),
  };
}
