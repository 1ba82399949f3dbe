// What vendors call their columns, as `columnKey` spells it, and which names are never a price or a ticker.
import { columnKey } from "../tables/columns.js";

/** A total return index moves as an adjusted close does. */
const ADJUSTED_CLOSE =
  "adjclose adjustedclose closeadj closeadjusted adjclosingprice adjustedclosingprice adjcloseprice adjustedcloseprice adjustedprice adjprice adjprc prcadj adjusted totreturnindexgrossdvds";
/** CRSP's DlyPrc comes before its DlyClose, which is empty on a day without a trade. */
const CLOSE =
  "close closelast closingprice closeprice pxlast lastprice last price prc dlyprc dlyclose prccd priceclose trpriceclose trcloseprice trdprc1 priceclosedaily priceorbidaskaverage closeunadj";

export const USUAL = {
  // The last is the empty name, which a data frame gives its index.
  date: "date tradedate tradingdate pricedate datadate dlycaldt caldt namesdate exchangedate dates yyyymmdd datetime timestamp windowstart tsevent datum day time index indexlevel0 unnamed0 ",
  ticker: "ticker symbol tickersymbol tic code stock name tsymbol tradingsymbol htick ric instrument security",
  close: `${ADJUSTED_CLOSE} ${CLOSE}`,
};

/** What else a row may say of its close, and of whose it is. */
export const BESIDE = {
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

export function isAdjusted(name: string): boolean {
  return /(?<!un|non[\W_]?|not[\W_]?)adj|tot_?return/i.test(name);
}

/** Whether a name says that its column holds something other than a ticker's closes. */
export function namesAField(name: string): boolean {
  const words = name.split(/[\W_]+|(?<=\p{Ll})(?=\p{Lu})/u).filter(Boolean);
  const isOneCase = name === name.toUpperCase() || name === name.toLowerCase();
  const isBareTicker = isOneCase && /^[a-z]+(?:[ .](?:us|u[nwq]|n|oq?)(?: equity)?)?$/i.test(name);
  if (NEVER_TICKERS.has(columnKey(name))) return true;
  if (/ [A-Z]{2} Equity$/.test(name)) return false;
  return words.some(
    (word) => NEVER_TICKERS.has(word.toLowerCase()) || (!isBareTicker && ALSO_TICKERS.has(word.toLowerCase())),
  );
}

/** Those that may name tickers. LOW and OPEN do among other tickers, but none does in a table of one security's fields. */
export function tickersAmong(names: string[]): string[] {
  const tickers = names.filter((name) => !namesAField(name));
  const doubtful = tickers.filter((name) => ALSO_TICKERS.has(name.toLowerCase())).length;
  const areFields =
    3 * tickers.length <= 2 * names.length ||
    (doubtful > 1 && 2 * doubtful > names.length) ||
    names.some((name) => /^(?:high|volume|permno|gvkey)$/i.test(name) && name !== "HIGH");
  return areFields ? [] : tickers;
}
