import { expect, test } from "vitest";
import { text } from "../helpers/files.js";
import { fileOf, input, readFromFilingDay as read, readOne, submission } from "../helpers/filings.js";

const RIGHT = { ticker: "LARK", label: "up", return: expect.closeTo(0.2136, 4), dropped: null };
const PRICES = input("co-registrants", "prices.csv");
const FILING = input("tickers-exchange-json", "full-submission.txt");
const JOINT = input("co-registrants", "full-submission.txt");

const fact = (name, context, value) =>
  `<ix:nonNumeric contextRef="${context}" name="dei:${name}">${value}</ix:nonNumeric>`;
const cover = (...securities) =>
  `<html><p>${securities.map(([title, symbol], at) => fact("Security12bTitle", at, title) + fact("TradingSymbol", at, symbol)).join("")}</p></html>`;

test("a cover that lists its preferred stock first gives the common stock", async () => {
  const folder = input("ticker-preferred-listed-first");
  expect((await read(folder, { prices: [`${folder}/prices.csv`] })).filings).toMatchObject([RIGHT]);
});

test.each([
  ["1.250% Notes due 2027", "Common Stock, with Preferred Stock Purchase Rights"],
  ["Units, each consisting of one share of Class A common stock and half a warrant", "Class A common stock"],
  ["Redeemable warrants, each exercisable for one ordinary share", "Ordinary shares"],
  ["Depositary Shares, each representing 1/40 of a share of Preferred Stock", "American Depositary Shares"],
  ["Series A Preferred Units", "Common Units representing limited partner interests"],
  ["Corporate Units", "Shares of beneficial interest"],
])("%s gives way to %s", async (other, common) => {
  expect((await readOne("a.htm", cover([other, "XYZ"], [common, "LARK"]))).ticker).toBe("LARK");
});

test("a company that lists no common stock has no ticker, and of two classes the one with prices is taken", async () => {
  expect((await readOne("a.htm", cover(["5% Preferred Stock", "LARKP"]))).ticker).toBe(null);
  const classes = fileOf("2021-02-16.htm", cover(["Class A Common Stock", "LARKA"], ["Class C Capital Stock", "LARK"]));
  expect((await read(classes)).filings[0].ticker).toBe("LARKA");
  expect((await read(classes, { prices: [PRICES] })).filings).toMatchObject([RIGHT]);
});

test("a joint filing is that of its listed filer", async () => {
  const listed = [{ ...RIGHT, cik: "0009900001", company: "LARKSPUR VALVE CORP" }];
  const found = async (...index) => (await read(JOINT, { prices: [PRICES], index })).filings;
  expect(await found(input("co-registrants", "company_tickers.json"))).toMatchObject(listed);
  expect(await found(fileOf("ticker.txt", "lrko-pa\t9900007\nlark\t9900001"))).toMatchObject(listed);
  const tagged = `<p>${fact("EntityCentralIndexKey", "sub", "9900007")}${fact("DocumentType", "c", "10-K")}${fact("EntityCentralIndexKey", "c", "9900001")}${fact("TradingSymbol", "c", "LARK")}</p>`;
  const withCover = fileOf("a.txt", text(JOINT).replace("<body>", `<body>${tagged}`));
  expect((await read(withCover, { prices: [PRICES] })).filings).toMatchObject(listed);
});

test("the SEC's company_tickers_exchange.json is an index", async () => {
  const index = [input("tickers-exchange-json", "company_tickers_exchange.json")];
  expect((await read(FILING, { prices: [PRICES], index })).filings).toMatchObject([RIGHT]);
});

test.each([["LARKP"], ["LARK-PA"], ["LARKW", "LARKU"], ["LARK-WT"], ["LARK27"], ["LRKNP"]])(
  "of a CIK's tickers, %s isn't the common stock, in any of the SEC's lists",
  async (...others) => {
    const tickers = [...others, "LARK"];
    const lists = {
      "company_tickers.json": { ...tickers.map((ticker) => ({ cik_str: 9900001, ticker, title: "L" })) },
      "exchange.json": { fields: ["cik", "name", "ticker"], data: tickers.map((ticker) => [9900001, "L", ticker]) },
      "ticker.txt": tickers.map((ticker) => `${ticker.toLowerCase()}\t9900001`).join("\r\n"),
      "CIK0009900001.json": { cik: "9900001", name: "L", tickers },
    };
    for (const [name, content] of Object.entries(lists)) {
      const found = await read(FILING, { prices: [PRICES], index: [fileOf(name, content)] });
      expect([found.filings, found.warnings], name).toMatchObject([[RIGHT], ""]);
    }
  },
);

test("tickers that their spelling doesn't tell apart, or that aren't common stock, are warned of", async () => {
  const withIndex = (list) => read(FILING, { prices: [PRICES], index: [fileOf("ticker.txt", list)] });
  const several = await withIndex("valv\t9900001\nlark\t9900001");
  expect([several.filings, several.warnings]).toMatchObject([[RIGHT], expect.stringContaining("several tickers")]);
  expect((await withIndex("larkp\t9900001")).warnings).toMatch(/looks like that of a preferred stock/);
});

const PREAMBLE = "Description:           Index of EDGAR Dissemination Feed\nComments:              webmaster\n \n \n";
const PATHS = [9900007, 9900001].map((cik) => `edgar/data/${cik}/0009900001-21-000004.txt`);

test.each([
  [
    "master.idx",
    `CIK|Company Name|Form Type|Date Filed|Filename\n${"-".repeat(80)}\n9900007|LARKSPUR OPERATING LLC|10-K|2021-02-16|${PATHS[0]}\n9900001|LARKSPUR, "VALVE" CORP|10-K|2021-02-16|${PATHS[1]}\n`,
  ],
  [
    "form.idx",
    `Form Type   Company Name             CIK        Date Filed  File Name\n${"-".repeat(80)}\n10-K        LARKSPUR OPERATING LLC   9900007    20210216    ${PATHS[0]}  \n10-K        LARKSPUR, "VALVE" CORP   9900001    20210216    ${PATHS[1]}  \n`,
  ],
  [
    "company.idx",
    `Company Name             Form Type   CIK\n      Date Filed  File Name\n${"-".repeat(80)}\nLARKSPUR OPERATING LLC   10-K        9900007    2021-02-16  ${PATHS[0]}\nLARKSPUR, "VALVE" CORP   10-K        9900001    2021-02-16  ${PATHS[1]}\n`,
  ],
])("EDGAR's %s dates a document, and names all who filed it", async (name, content) => {
  const index = [fileOf(name, PREAMBLE + content), input("co-registrants", "company_tickers.json")];
  const found = await read(fileOf("0009900001-21-000004.htm", "<p>Words</p>"), { index, prices: [PRICES] });
  expect(found.filings).toMatchObject([{ ...RIGHT, form: "10-K", company: 'LARKSPUR, "VALVE" CORP' }]);
});

test("the XBRL viewer's shell is refused by name, and never labelled", async () => {
  const folder = input("inline-viewer-page");
  const options = { prices: [`${folder}/prices.csv`] };
  await expect(read(folder, options)).rejects.toThrow(/LARK_2021-02-16.htm: it is the shell of the XBRL viewer/);
  expect((await read(folder, { ...options, set: ["data.skipBad=true"] })).filings).toEqual([]);
});

const html = (title, body) => `<html><head><title>${title}</title></head><body>${body}</body></html>`;

test.each([
  [html("EDGAR Filing Documents for 0009900001-21-000004", "<p>Form 10-K</p><p>Filing Date</p>"), /index pages/],
  [html("", "<div>Filing Detail</div><div>Form 10-K - Annual report</div>"), /index pages/],
  [html("Directory List of /Archives/edgar/data/9900001/", "<p>lark.htm</p>"), /index pages/],
  [html("SEC.gov | Request Rate Threshold Exceeded", "<p>Please wait.</p>"), /refuses a download/],
  [html("SEC.gov | File Unavailable", "<p>Try later.</p>"), /error page/],
  [html("", "<h1>404 Not Found</h1><hr>nginx"), /error page/],
  [html("Access Denied", "<p>You don't have permission.</p>"), /error page/],
  [html("Just a moment...", "<p>Checking your browser.</p>"), /error page/],
  ['<?xml version="1.0"?><Error><Code>NoSuchKey</Code><Message>No such key.</Message></Error>', /error page/],
  ["429 Too Many Requests", /error page/],
  [html("Sign in", '<form><input name="user"></form><p>Welcome back.</p>'), /web page/],
  ["version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9", /Git LFS/],
])("a page that isn't a filing is refused, as a file and in a table: %s", async (page, message) => {
  await expect(read(fileOf("LARK_2021-02-16.htm", page))).rejects.toThrow(message);
  await expect(read(fileOf("a.jsonl", { date: "2021-02-16", text: page }))).rejects.toThrow(message);
});

test("a filing that speaks of such pages is read", async () => {
  const words = "Item 1. Business\nWe sell a tool.\nInline XBRL Viewer\nAccess denied\nIt is popular.";
  expect((await readOne("a.txt", submission({ documents: [["10-K", words]] }))).text).toBe(words);
  expect((await readOne("a.txt", "The error was not found until March.")).chars).toBe(36);
});
