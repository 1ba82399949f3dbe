import fc from "fast-check";
import { expect, test } from "vitest";
import { addDays } from "../../src/tasks/filings/dates.js";
import { fileOf, folderOf, readFromFilingDay as read } from "../helpers/filings.js";

const filingOf = (ticker, filingDate, more) =>
  fileOf("f.jsonl", JSON.stringify({ ticker, filingDate, text: "a", ...more }));
const labelled = (prices, set = [], filing = filingOf("SWC", "2015-03-02")) =>
  read(filing, { prices: [prices].flat(), set });
const change = async (...args) => (await labelled(...args)).filings[0].return;

test.each([
  ["p.csv", "date,ticker,close\n2015-03-02,SWC,10\n2015-03-02,B,1\n2015-04-01,swc,11"],
  ["p.csv", "Date,LOW,SWC\n2015-03-02,1,10\n2015-03-03,,\n2015-04-01,#N/A,11"],
  ["p.csv", ",SWC\n2015-03-02,10\n2015-04-01,11"],
  ["p.csv", "Date,SWC.Open,SWC.Close,SWC.Adjusted\n2015-03-02,1,20,10\n2015-04-01,1,11,11"],
  [
    "p.csv",
    "Price,Adj Close,Adj Close,Close,Close\nTicker,B,SWC,B,SWC\nDate,,,,\n2015-03-02,1,10,1,20\n2015-04-01,1,11,1,11",
  ],
  ["p.csv", "Ticker,SWC,SWC\nPrice,Open,Close\nDate,,\n2015-03-02,1,10\n2015-04-01,1,11"],
  ["p.txt", "<TICKER>,<PER>,<DATE>,<TIME>,<CLOSE>\nSWC.US,D,20150302,000000,10\nSWC.US,D,20150401,000000,11"],
  [
    "p.json",
    [
      { symbol: "SWC", date: "2015-03-02", close: 20, adjClose: 10 },
      { symbol: "SWC", date: "2015-04-01", close: 11, adjClose: 11 },
    ],
  ],
  ["SWC (1).csv", "Date,Close,Adj Close\n2015-04-01,11,11\n2015-03-03,null,null\n2015-03-02,20,10"],
  ["HistoricalData_swc.csv", "Date,Close/Last\r\n04/01/2015,$11.00\r\n03/20/2015,$10.50\r\n03/02/2015,$10.00\r\n"],
  [
    "swc_us_d.csv",
    "\ufeffKurse;;\nDate;2015-05-01;\n;;\nDATE;CLOSE;\n02.03.15;1.000,00 €;\n31.03.15;999;\n01.04.15;1.100;\n;;\nSource: a vendor;;",
  ],
])("%s gives a return of a tenth: %j", async (name, content) => {
  expect(await change(fileOf(name, content))).toBeCloseTo(0.1, 10);
});

test("a folder has a file for each ticker, and a file with no ticker takes TICKER=PATH", async () => {
  const closes = (last) => `Date,Close\n2015-03-02,10\n2015-04-01,${last}`;
  const folder = folderOf({ "SWC.csv": closes(11), "deep/brk-b.us.txt": closes(9) });
  expect(await change(folder)).toBeCloseTo(0.1);
  expect(await change(folder, [], filingOf("BRK.B", "2015-03-02"))).toBeCloseTo(-0.1);
  const nameless = fileOf("prices.csv", closes(12));
  await expect(change(nameless)).rejects.toThrow(/prices.csv: .*TICKER=/);
  expect(await change(`swc=${nameless}`)).toBeCloseTo(0.2);
});

test.each([
  ["date,ticker,close\n2015-03-02,SWC,ten", /p.csv, line 2: close is "ten", which isn't a number/],
  ["date,ticker,close\n2015-03-02,SWC,0", /line 2: .*above zero/],
  ["date,ticker,close\n2015-03-02,SWC,10,5", /line 2: it has 4 cells/],
  [
    "date,ticker,close\n2015-03-02,SWC,10\n2015-03-02,SWC,10\n2015-03-02,SWC,12",
    /line 4: SWC closes at 12 on 2015-03-02/,
  ],
  ["date,ticker,close\n03/02/2015,SWC,10\n04/01/2015,SWC,11", /line 2: .*data\.dateOrder/],
  ["date;ticker;close\n2015-03-02;SWC;1.234", /line 2: .*1.234 or 1234.*data\.decimal/],
  ["Date,Open,High,Low\n2015-03-02,1,2,3", /no row near it is a header.*data\.priceColumns/],
  ["2015-03-02,SWC,10\n2015-04-01,SWC,11", /no row near it is a header/],
  ["date,ticker,close\n", /holds no prices/],
])("bad prices are named: %j", async (content, message) => {
  await expect(change(fileOf("p.csv", content))).rejects.toThrow(message);
});

test("other column names take a mapping", async () => {
  const file = fileOf("p.csv", "Tag;Wert;Schluss\n2015-03-02;SWC;10\n2015-04-01;SWC;11");
  expect(await change(file, ["data.priceColumns={date: Tag, ticker: Wert, close: Schluss}"])).toBeCloseTo(0.1);
});

test("a jump like a split drops its window, unless the closes are adjusted", async () => {
  const warnings = async (column) =>
    (await labelled(fileOf("SWC.csv", `Date,${column}\n2015-03-02,100\n2015-03-03,51\n2015-04-01,52`))).warnings;
  expect(await warnings("Close")).toMatch(/Dropped 1 filing: an apparent split.*data.pricesAdjusted/);
  expect(await warnings("Adj Close")).toBe("");
});

test("the horizon, the entry and a benchmark each move the return", async () => {
  const file = fileOf("p.csv", "date,SWC,SPY\n2015-03-02,100,50\n2015-03-03,125,50\n2015-03-09,90,\n2015-04-01,110,60");
  expect(await change(file, ["data.horizon=5"])).toBeCloseTo(-0.1);
  expect(await change(file, ["data.entry=next-day"])).toBeCloseTo(110 / 125 - 1);
  expect((await labelled(file, ["data.benchmark=spy"])).filings).toMatchObject([
    { return: expect.closeTo(-0.1), label: "down" },
  ]);
  const ownLabel = filingOf("SWC", "2015-03-02", { label: "up" });
  expect((await labelled(file, ["data.benchmark=SPY", "data.horizon=5"], ownLabel)).filings).toMatchObject([
    { label: null, dropped: "no benchmark price on its window's days" },
  ]);
  await expect(change(file, ["data.benchmark=QQQ"])).rejects.toThrow(/data\.benchmark is "QQQ"/);
});

test("with any gaps and any order of rows, a window has the first closes within six days, or there is no label", async () => {
  const day = (offset) => addDays("2015-03-02", offset);
  const property = fc.asyncProperty(
    fc.uniqueArray(fc.integer({ min: -5, max: 45 }), { minLength: 1, maxLength: 12 }),
    async (days) => {
      const file = fileOf(
        "SWC.csv",
        `date,adj close\n${days.map((offset) => `${day(offset)},${100 + offset}`).join("\n")}`,
      );
      const [start, end] = [0, 30].map((from) =>
        Math.min(...days.filter((offset) => offset >= from && offset <= from + 6)),
      );
      const expected = Number.isFinite(start + end)
        ? { startDate: day(start), endDate: day(end), return: (100 + end) / (100 + start) - 1 }
        : { label: null, dropped: expect.stringContaining("no price near") };
      expect((await labelled(file)).filings).toMatchObject([expected]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 60 });
});
