// What vendors call their columns and files. Column names are spelt as `columnKey` normalises them.

import { basename } from "node:path";
import { columnKey } from "../tables/table.js";

/** A total return index moves as an adjusted close does. */
const ADJUSTED_CLOSE =
  "adjclose adjustedclose closeadj closeadjusted adjclosingprice adjustedclosingprice adjcloseprice adjustedcloseprice adjustedprice adjprice adjprc prcadj adjusted totreturnindexgrossdvds";
/** CRSP's DlyPrc comes before its DlyClose, which is empty on a day without a trade. */
const CLOSE =
  "close closelast closingprice closeprice pxlast lastprice last price prc dlyprc dlyclose prccd priceclose trpriceclose trcloseprice trdprc1 priceclosedaily priceorbidaskaverage closeunadj";

export const PRICE_COLUMNS = {
  // The last is the empty name, which a data frame gives its index.
  date: "date tradedate tradingdate pricedate datadate dlycaldt caldt namesdate exchangedate dates yyyymmdd datetime timestamp windowstart tsevent datum day time index indexlevel0 unnamed0 ",
  ticker: "ticker symbol tickersymbol tic code stock name tsymbol tradingsymbol htick ric instrument security",
  close: `${ADJUSTED_CLOSE} ${CLOSE}`,
};

/** The columns that identify a security or adjust its close. */
export const EXTRA_COLUMNS = {
  permno: "permno lpermno",
  gvkey: "gvkey",
  issue: "iid",
  shareClass: "shrcls shareclass",
  symbol: "tsymbol tradingsymbol",
  cik: "cik",
  divisor: "cfacpr dlycumfacpr cumulativefactortoadjustprices ajexdi",
  reinvested: "trfd",
  return: "ret dlyret returns retx dlyretx",
  split: "splitfactor splitcoefficient splitratio",
};

const NEVER_TICKERS = new Set(
  `volume vwap permno lpermno permco gvkey cusip ncusip isin sedol ret retx return returns dlyret dlyretx dlyvol
  shrout cfacpr cfacshr ajexdi trfd cshoc cshtrd prchd prcld prcod openprc bidlo askhi dividend dividends split splits
  marketcap mktcap shares turnover change value weight amount yield factor previous prev prior date currency exchange
  settle trades transactions ratio percent`.split(/\s+/),
);
/** These are tickers too, or could be. */
const ALSO_TICKERS = new Set("open high low bid ask mid vol div cap eps pe chg qty size last pct cik iid".split(" "));

/** Alpha Vantage numbers its fields, as in "5. adjusted close". */
export function withoutNumber(name: string): string {
  return name.replace(/^\d\. /, "");
}

/** "Adj Close" or a total return index, but not "unadjusted". */
export function isAdjusted(name: string): boolean {
  return /(?<!un|non[\W_]?|not[\W_]?)adj|tot_?return/i.test(name);
}

/** Whether a name says that its column holds something other than a ticker's closes. */
export function namesAField(name: string): boolean {
  const words = name.split(/[\W_]+|(?<=\p{Ll})(?=\p{Lu})/u).filter(Boolean);
  // Such as "low", "LOW.N" or "LOW US Equity".
  const isOneCase = name === name.toUpperCase() || name === name.toLowerCase();
  const isBareTicker = isOneCase && /^[a-z]+(?:[ .](?:us|u[nwq]|n|oq?)(?: equity)?)?$/i.test(name);
  if (NEVER_TICKERS.has(columnKey(name))) return true;
  if (/ [A-Z]{2} Equity$/.test(name)) return false;
  return words.some(
    (word) => NEVER_TICKERS.has(word.toLowerCase()) || (!isBareTicker && ALSO_TICKERS.has(word.toLowerCase())),
  );
}

/** The names that may be tickers. LOW and OPEN count among other tickers, but not in a table of one security's fields. */
export function tickersAmong(names: string[]): string[] {
  const tickers = names.filter((name) => !namesAField(name));
  const doubtful = tickers.filter((name) => ALSO_TICKERS.has(name.toLowerCase())).length;
  const areFields =
    3 * tickers.length <= 2 * names.length ||
    (doubtful > 1 && 2 * doubtful > names.length) ||
    names.some((name) => /^(?:high|volume|permno|gvkey)$/i.test(name) && name !== "HIGH");
  return areFields ? [] : tickers;
}

const NOT_TICKERS =
  /^(historical(data|prices|quotes)?|history|data|prices?|quotes|daily|stocks?|closes?|adj|adjusted|export|table|yahoo|stooq|tiingo|polygon|eodhd|bloomberg|refinitiv|equity|aggs|bars|\d+)$/i;
/** CRSP is a ticker too, but not on a file with CRSP's identifiers. */
const DATABASES = /^(crsp|wrds|dsf|ciz|secd|comp|ccm)$/i;
const OTHER_MEASURES = /^(volumes?|returns?|dividends?|splits?|(market|mkt)caps?|shares|weights?|highs|lows|opens)$/i;
const FILE_SUFFIX = /([._]us(_d)?| U[SNWQ] Equity)?(\.(csv|tsv|txt|jsonl?|ndjson|parquet))?(\.gz)?$/i;

/** `TICKER=PATH` or `PATH`. */
export function splitTicker(source: string): { ticker: string | undefined; path: string } {
  const [, ticker, path = source] = source.match(/^(\^?\w[\w.-]{0,11})=(.+)$/) ?? [];
  return { ticker, path };
}

function wordsOf(path: string): string[] {
  const stem = basename(path).replace(FILE_SUFFIX, "");
  return stem.split(/[\s_(),]+|-(?![a-c]\b)/i).filter(Boolean);
}

/** As in AAPL.csv, "AAPL (1).csv", aapl_us_d.csv, aapl.us.txt and HistoricalData_aapl.csv. */
export function tickerInName(path: string, hasIdentifiers: boolean): string | undefined {
  const words = wordsOf(path).filter((word) => !NOT_TICKERS.test(word) && !(hasIdentifiers && DATABASES.test(word)));
  return words.length === 1 ? words[0]?.match(/^\^?[a-z]{1,5}([.-][a-z]{1,2})?$/i)?.[0] : undefined;
}

/** A table with a column for each ticker says what it holds only in its name, as volume.csv does. */
export function otherMeasureInName(path: string): string | undefined {
  const words = wordsOf(path);
  const namesPrices = words.some((word) => /^(prices?|closes?)$/i.test(word));
  return namesPrices ? undefined : words.find((word) => OTHER_MEASURES.test(word));
}
