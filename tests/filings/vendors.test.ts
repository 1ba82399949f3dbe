import { expect, test } from "vitest";
import { addDays } from "../../src/tasks/filings/dates.js";
import { fileOf, folderOf, input, readFromFilingDay as read } from "../helpers/filings.js";

/** The weekdays of a window that opens on Monday 2 March 2015, with closes that rise by 22% to 1 April. */
const DAYS = Array.from({ length: 33 }, (_, offset) => offset)
  .filter((offset) => offset % 7 < 5)
  .map((offset, place) => {
    const [date, close] = [addDays("2015-03-02", offset), 100 + place];
    const split = place < 10 ? 2 : 1;
    return { date, close, place, split, raw: close * split, ret: close / (close - 1) - 1, time: Date.parse(date) };
  });
const RETURN = expect.closeTo(0.22, 9);

const csv = (header, ...rows) => [header, ...rows.flatMap((row) => DAYS.map(row))].join("\n");
const filingOf = (ticker, more) => fileOf("f.jsonl", { ticker, filingDate: "2015-03-02", text: "a", ...more });
const labelled = (name, content, ticker = "SWC", set = []) =>
  read(filingOf(ticker), { prices: [fileOf(name, content)], set });
const outcome = async (...args) => (await labelled(...args)).filings[0];

test.each([
  ["crsp-cfacpr-split", "crsp.csv", /^$/],
  ["crsp-negative-prc", "crsp.csv", /^$/],
  ["polygon-bars-as-tickers", "V.csv", /^$/],
  ["prices-east-of-utc", "LARK.csv", /LARK are stamped from Sunday to Thursday.*data\.priceTimeZone/],
  ["prices-empty-delisted-file", "prices", /1 file with no prices.*GONE\.csv/],
])("%s gives the right return", async (folder, prices, warning) => {
  const { filings, warnings } = await read(input(folder, "filing.jsonl"), { prices: [input(folder, prices)] });
  expect(filings).toMatchObject([{ return: expect.closeTo(0.2136, 4), startDate: "2021-02-16" }]);
  expect(warnings).toMatch(warning);
});

const bar = ({ close, time }) => ({ v: 900, vw: 5, o: 5, c: close, h: 200, l: 1, t: time + 5 * 3600e3, n: 4 });

const EXPORTS = {
  "CRSP with RET and no factor": [
    "p.csv",
    csv("PERMNO,date,TICKER,PRC,RET", (d) => `1,${d.date},SWC,${d.raw},${d.place ? d.ret : "C"}`),
  ],
  "CRSP with RET alone": ["p.csv", csv("PERMNO,date,TICKER,RET", (d) => `1,${d.date},SWC,${d.place ? d.ret : -66}`)],
  "CRSP with codes for days without a price": [
    "p.csv",
    csv(
      "PERMNO,date,TICKER,PRC,CFACPR",
      (d) => `1,${d.date},SWC,${{ 3: 0, 5: "B", 7: "", 8: ".A" }[d.place] ?? -d.raw},${d.place === 12 ? 0 : d.split}`,
    ),
  ],
  "CRSP with a row for each distribution": [
    "p.csv",
    csv("permno,date,ticker,prc,cfacpr", ...Array(2).fill((d) => `1,${d.date},SWC,${d.raw},${d.split}`)),
  ],
  "CRSP with one security and no ticker": [
    "SWC.csv",
    csv("PERMNO,date,PRC,CFACPR", (d) => `1,${d.date},${d.raw},${d.split}`),
  ],
  "CRSP's CIZ": [
    "p.csv",
    csv(
      "PERMNO,Ticker,YYYYMMDD,DlyCalDt,DlyPrc,DlyPrcFlg,DlyCap,DlyPrevPrc,DlyRet,DlyClose,DlyCumFacPr",
      (d) => `1,SWC,${d.date.replaceAll("-", "")},${d.date},${d.raw},BA,9,9,${d.ret.toFixed(6)},,${d.split}`,
    ),
  ],
  Compustat: [
    "p.csv",
    csv(
      "gvkey,iid,datadate,tic,conm,ajexdi,prccd,prchd,trfd",
      (d) =>
        `001690,01,${d.date},SWC,W,${d.split},${d.raw / (d.place < 15 ? 1.25 : 1.6)},999,${d.place === 22 ? "" : d.place < 15 ? 1.25 : 1.6}`,
      (d) => `002000,01C,${d.date},SWC.,W,1,7,999,`,
    ),
  ],
  "Polygon's reply": ["p.json", { ticker: "SWC", adjusted: true, resultsCount: 25, results: DAYS.map(bar) }],
  "Polygon's grouped bars": ["p.json", { results: DAYS.map((d) => ({ T: "SWC", ...bar(d) })) }],
  "Polygon's bars from a data frame": ["SWC.csv", csv(",v,vw,o,c,h,l,t,n", (d) => [d.place, ...Object.values(bar(d))])],
  "Polygon's flat file": [
    "p.csv",
    csv("ticker,volume,open,close,window_start", (d) => `SWC,9,1,${d.close},${bar(d).t}000000`),
  ],
  "Alpha Vantage's reply": [
    "p.json",
    {
      "Meta Data": { "2. Symbol": "SWC" },
      "Time Series (Daily)": Object.fromEntries(
        DAYS.map((d) => [d.date, { "4. close": `${d.raw}`, "5. adjusted close": `${d.close}` }]),
      ),
    },
  ],
  "Alpha Vantage from a data frame": [
    "daily_SWC.csv",
    csv("date,1. open,4. close,5. volume", (d) => `${d.date},1,${d.close},9`),
  ],
  "Tiingo's raw closes": [
    "SWC.csv",
    csv("date,close,splitFactor", (d) => `${d.date}T00:00:00.000Z,${d.raw},${d.place === 10 ? 2 : 1}`),
  ],
  "closes that have had their split": [
    "SWC.csv",
    csv("date,close,splitFactor", (d) => `${d.date},${d.close},${d.place === 10 ? 2 : 1}`),
  ],
  EODHD: ["SWC.US.csv", csv("Date,Open,Close,Adjusted_close,Volume", (d) => `${d.date},1,${d.raw},${d.close},9`)],
  "Bloomberg's sheet": [
    "p.csv",
    csv(
      ",B US Equity,,SWC UW Equity,\n,Last Price,Volume,Last Price,Volume\nDates,PX_LAST,PX_VOLUME,PX_LAST,PX_VOLUME",
      (d) => `${d.date},#N/A N/A,9,${d.close},9`,
    ),
  ],
  "Bloomberg's single security": [
    "p.csv",
    csv(
      "Security,SWC US Equity\nStart Date,3/2/2015\nPeriod,D\n,\nDate,PX_LAST,PX_VOLUME",
      (d) => `${d.date},${d.close},9`,
    ),
  ],
  "Refinitiv's long table": [
    "p.csv",
    csv("Instrument,Date,Price Close", (d) => `SWC.K,${d.date}T00:00:00Z,${d.close}`),
  ],
  "Refinitiv's history": ["SWC.OQ.csv", csv("Date,BID,ASK,TRDPRC_1,ACVOL_UNS", (d) => `${d.date},1,2,${d.close},9`)],
  "Yahoo's chart": [
    "p.json",
    {
      chart: {
        result: [
          {
            meta: { symbol: "SWC" },
            timestamp: DAYS.map((d) => d.time / 1e3 + 52200),
            indicators: {
              quote: [{ close: DAYS.map((d) => d.raw) }],
              adjclose: [{ adjclose: DAYS.map((d) => d.close) }],
            },
          },
        ],
      },
    },
  ],
  "Nasdaq Data Link": [
    "p.json",
    {
      datatable: {
        columns: ["ticker", "date", "closeadj"].map((name) => ({ name })),
        data: DAYS.map((d) => ["SWC", d.date, d.close]),
      },
    },
  ],
  Alpaca: ["p.json", { bars: { SWC: DAYS.map((d) => ({ ...bar(d), t: `${d.date}T05:00:00Z` })) } }],
  Finnhub: ["SWC.json", { c: DAYS.map((d) => d.close), t: DAYS.map((d) => d.time / 1e3), s: "ok" }],
  "tickers that are letters of a bar": [
    "p.csv",
    csv("Date,C,V,T,LOW,PCT,Change,SWC", (d) => `${d.date},1,2,3,4,5,-1,${d.close}`),
  ],
};

test.each(Object.keys(EXPORTS))("%s gives the return, with no warning", async (vendor) => {
  const { filings, warnings } = await labelled(...EXPORTS[vendor]);
  expect([filings, warnings]).toMatchObject([[{ return: RETURN, endDate: "2015-04-01" }], ""]);
});

test("CRSP's RET adds dividends, but not across rows that were left out", async () => {
  const row = (d) => `1,${d.date},SWC,50,1,${d.place === 5 ? 0.02 : 0}`;
  const header = "PERMNO,date,TICKER,PRC,CFACPR,RET";
  expect((await outcome("p.csv", csv(header, row))).return).toBeCloseTo(0.02, 9);
  expect((await outcome("p.csv", `${header}\n1,20150302,SWC,50,1,0.01\n1,20150401,SWC,61,1,0.01`)).return).toEqual(
    RETURN,
  );
});

test("closes that are known to be as traded are warned of, if nothing adjusts them", async () => {
  const { warnings } = await labelled(
    "p.csv",
    csv("PERMNO,date,TICKER,PRC", (d) => `1,${d.date},SWC,${d.close}`),
  );
  expect(warnings).toMatch(/p.csv are as traded.*CFACPR/);
});

test("returns alone give no label across one that is missing", async () => {
  const content = csv("PERMNO,date,TICKER,RET", (d) => `1,${d.date},SWC,${d.place === 9 ? "C" : d.ret}`);
  expect(await outcome("p.csv", content)).toMatchObject({ label: null, dropped: "a gap in its window's prices" });
});

test("a PERMNO is followed through a change of ticker, even where another security takes the old one", async () => {
  const content = csv(
    "PERMNO,date,TICKER,PRC",
    (d) => `1,${d.date},${d.place < 8 ? "SWC" : d.place < 20 ? "NEW" : ""},${d.close}`,
    (d) => `2,${d.date},${d.place < 12 ? "OLD" : "SWC"},40`,
  );
  const then = await labelled("p.csv", content);
  expect([then.filings, then.warnings]).toMatchObject([[{ return: RETURN }], expect.stringContaining("later passed")]);
  const today = await labelled("p.csv", content, "NEW");
  expect([today.filings, today.warnings]).toMatchObject([
    [{ return: RETURN }],
    expect.stringContaining("another time"),
  ]);
});

test("a window never runs from a delisted security into the next with its ticker", async () => {
  const content = csv("PERMNO,date,TICKER,PRC", (d) => `${d.place < 12 ? 1 : 2},${d.date},SWC,${d.close}`);
  expect((await outcome("p.csv", content)).dropped).toBe("no price near the end of its window");
});

test("classes that share a ticker are told apart by their class, or not guessed", async () => {
  const content = csv(
    "PERMNO,date,TICKER,SHRCLS,PRC",
    (d) => `1,${d.date},SWC,A,9`,
    (d) => `2,${d.date},SWC,B,${d.close}`,
  );
  expect((await outcome("p.csv", content, "SWC.B")).return).toEqual(RETURN);
  expect((await outcome("p.csv", content)).dropped).toMatch(/several securities with its ticker/);
});

test("securities without tickers are found by CIK, or by a column that is named", async () => {
  const byCik = fileOf(
    "p.csv",
    csv("gvkey,iid,cik,datadate,prccd,ajexdi", (d) => `7,01,42,${d.date},${d.raw},${d.split}`),
  );
  expect((await read(filingOf(null, { cik: 42 }), { prices: [byCik] })).filings[0].return).toEqual(RETURN);
  const content = csv(
    "PERMNO,date,PRC",
    (d) => `1,${d.date},9`,
    (d) => `2,${d.date},${d.close}`,
  );
  await expect(labelled("SWC.csv", content)).rejects.toThrow(/several securities.*data\.priceColumns\.ticker/);
  await expect(labelled("crsp.csv", content)).rejects.toThrow(/Export the ticker too/);
  expect((await outcome("crsp.csv", content, "2", ["data.priceColumns.ticker=PERMNO"])).return).toEqual(RETURN);
});

test.each([
  ["LOW", "Date,Open,Low"],
  ["LOW", "DATE,OPEN,LOW"],
  ["V", "date,v,o,h,l"],
  ["BID", "Date,Bid,Ask"],
  ["VOL", "date,PERMNO,VOL"],
  ["PREV", "Date,Prev Close"],
  ["OPEN", "Date,Adjusted Open"],
  ["SWC", "Date,SWC.Volume"],
  ["SWC", "Date,Dividends,Stock Splits"],
])("no column is taken for the closes of %s in %s", async (ticker, header) => {
  const content = csv(header, (d) => header.split(",").map((_, column) => (column ? d.close : d.date)));
  await expect(labelled(`${ticker}.csv`, content, ticker)).rejects.toThrow(/data\.priceColumns/);
});

test("a table of volumes isn't taken for closes, and letters that may be fields or tickers need a setting", async () => {
  await expect(
    labelled(
      "volume.csv",
      csv("Date,SWC", (d) => `${d.date},9`),
    ),
  ).rejects.toThrow(/"volume", not closes/);
  const content = csv("Date,O,H,L,C,V", (d) => `${d.date},1,2,3,${d.close},9`);
  await expect(labelled("V.csv", content, "V", ["data.skipBad=true"])).rejects.toThrow(/data\.priceColumns\.close/);
  expect((await outcome("V.csv", content, "V", ["data.priceColumns.close=C"])).return).toEqual(RETURN);
});

test.each([
  ["midnight in Tokyo", (d) => new Date(d.time - 9 * 3600e3).toISOString(), "Asia/Tokyo"],
  ["midnight in Berlin, in seconds", (d) => d.time / 1e3 - 3600, "Europe/Berlin"],
  ["midnight UTC, shown in New York", (d) => `${addDays(d.date, -1)} 19:00:00-05:00`, "UTC"],
  ["New York's close, shown in Sydney", (d) => `${addDays(d.date, 1)} 08:00:00+11:00`, "America/New_York"],
])("closes stamped at %s are put on their day, with a warning until the zone is named", async (_, stamp, zone) => {
  const content = csv("Date,Close", (d) => `${stamp(d)},${d.close}`);
  const [guessed, named] = [
    await labelled("SWC.csv", content),
    await labelled("SWC.csv", content, "SWC", [`data.priceTimeZone=${zone}`]),
  ];
  expect([guessed.filings, guessed.warnings]).toMatchObject([
    [{ return: RETURN }],
    expect.stringContaining("data.priceTimeZone"),
  ]);
  expect([named.filings, named.warnings]).toMatchObject([[{ return: RETURN }], ""]);
});

test("days without times that look a day off are warned of and kept, and a zone must exist", async () => {
  const content = csv("Date,Close", (d) => `${addDays(d.date, -1)},${d.close}`);
  const found = await labelled("SWC.csv", content);
  expect([found.filings[0].return, found.warnings]).toEqual([
    123 / 101 - 1,
    expect.stringContaining("may be a day off"),
  ]);
  await expect(labelled("SWC.csv", content, "SWC", ["data.priceTimeZone=Mars"])).rejects.toThrow(/must be a time zone/);
});

test.each([
  ["GONE.csv", ""],
  ["GONE.csv", '""\n'],
  ["GONE.csv", "Price,Close,High\nTicker,GONE,GONE\nDate,,\n"],
  ["GONE.csv", "date,1. open,4. close\n"],
  ["GONE.csv", "Date,Close\n2015-03-02,null\n"],
  ["GONE.csv", "No data"],
  ["GONE.csv", "404 Not Found: No data found, symbol may be delisted"],
  ["GONE.csv", '{\n"Information": "Our standard API rate limit is 25 requests per day."\n}'],
  ["GONE.json", "[]"],
  ["GONE.json", '{"ticker":"GONE","queryCount":0,"resultsCount":0,"status":"OK"}'],
])("an empty download, %s of %j, is passed over with a warning, unless it is all there is", async (name, content) => {
  const folder = folderOf({ [name]: content, "SWC.csv": csv("Date,Close", (d) => `${d.date},${d.close}`) });
  const { filings, warnings } = await read(filingOf("SWC"), { prices: [folder] });
  expect([filings, warnings]).toMatchObject([[{ return: RETURN }], expect.stringMatching(/no prices.*GONE/)]);
  await expect(labelled(name, content)).rejects.toThrow(/GONE.*holds no prices/);
});
