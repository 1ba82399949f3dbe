import { truncateSync } from "node:fs";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readHtml } from "../../src/tasks/filings/documents/html.js";
import { factsInPath } from "../../src/tasks/filings/read/path-facts.js";
import { fileOf, folderOf, read, readOne, submission } from "../helpers/filings.js";

const COVER =
  "FORM 10-K\nFor the fiscal year ended December 31, 2014\nSample Widget Company\n------\n(Exact name of registrant)\nItem 1. Business\nWe make widgets.";

test("a submission gives its header's fields and its main document alone, plain or gzipped", async () => {
  const text = submission({
    documents: [
      ["COVER", "Dear Sirs"],
      ["10-K", `<PAGE>\n${COVER}`],
      ["EX-21", "Subsidiaries"],
    ],
  });
  const filing = await readOne("a.txt", text);
  expect(filing).toMatchObject({
    id: "0000000042-15-000001",
    cik: "0000000042",
    company: "SAMPLE WIDGET CO",
    form: "10-K",
    filingDate: "2015-03-02",
    text: COVER,
    sections: { 1: "We make widgets." },
  });
  const saved = await readOne("a.TXT.gz", gzipSync(`\ufeff${text.replaceAll("\n", "\r\n")}`));
  expect(saved).toEqual({ ...filing, file: saved.file });
});

test("forms are recognised in any spelling, and data.forms says which count", async () => {
  const forms = ["10-K405", "10KSB", "10-K/A", "10-Q"];
  const files = forms.map((form, index) => [
    `${index}.txt`,
    submission({ form, accession: `0000000042-15-00000${index}`, documents: [[form, `Text ${index}`]] }),
  ]);
  const folder = folderOf(Object.fromEntries(files));
  const left = async (set) =>
    (await read(folder, { set })).filings.map(({ form, dropped }) => [form, !dropped.includes("data.forms")]);
  expect(await left([])).toEqual([
    ["10-K405", true],
    ["10-KSB", true],
    ["10-K/A", false],
    ["10-Q", false],
  ]);
  expect((await left(["data.forms=[10k/a]"])).map(([, counts]) => counts)).toEqual([false, false, true, false]);
});

test("inline XBRL keeps the text around a fact, leaves hidden facts out, and gives the company", async () => {
  const fact = (name, value) => `<ix:nonNumeric name="dei:${name}">${value}</ix:nonNumeric>`;
  const filing = await readOne(
    "swc-20141231.htm",
    `<?xml version="1.0"?><html><head><title>swc</title><style>p {}</style></head><body>
    <ix:header><ix:hidden>${fact("EntityCentralIndexKey", "42")}${fact("AmendmentFlag", "false")}</ix:hidden></ix:header>
    <div style="color:red; DISPLAY: none">secret<div/></div>
    <p>${fact("EntityRegistrantName", "Sample <b>Widget</b> &amp; Co")} (${fact("TradingSymbol", "SWC")}, ${fact("TradingSymbol", "SWC25")})</p>
    <div>Sales were $<ix:nonFraction name="us-gaap:Revenues">1,234</ix:nonFraction> million, up
    <div style="display:inline">5</div>% on the ye<span>ar</span>.</div></body></html>`,
  );
  expect(filing).toMatchObject({ cik: "0000000042", company: "Sample Widget & Co", ticker: "SWC", filingDate: null });
  expect(filing.text).toBe("Sample Widget & Co (SWC, SWC25)\nSales were $1,234 million, up 5% on the year.");
});

test.each([
  [
    "<table><tr><td>Sales</td><td></td><td>$</td><td>10</td><td>(20</td><td>)</td><tr><td>Costs<td>3</table>End",
    "Sales\t$10\t(20)\nCosts\t3\nEnd",
  ],
  ["<table><tr><td><p>One</p><p>Two</p></td><td><div>3</div></td></tr></table>", "One\nTwo\t3"],
  ["<b><p>Bold</b> and not</p><p>Next<br>line</p>", "Bold and not\nNext\nline"],
  ["<p>It&#146;s&nbsp; a\n zero&#8203;width</p><pre>a   1\nb   2</pre>", "It’s a zerowidth\na   1\nb   2"],
])("%s reads as a browser shows it", (html, text) => {
  expect(readHtml(html).text).toBe(text);
});

test("in any nesting of tags, every shown word comes out once and in order, and no hidden one", () => {
  const { node } = fc.letrec((tie) => ({
    node: fc.oneof(
      { maxDepth: 4 },
      fc.stringMatching(/^[a-z&<é]{1,6}$/),
      fc.record({
        tag: fc.constantFrom("div", "span", "b", "td", "ix:nonFraction", "ix:header", 'div style="display:none"'),
        children: fc.array(tie("node"), { maxLength: 4 }),
      }),
    ),
  }));
  const markup = (part) => {
    if (typeof part === "string") return ` ${part.replaceAll("&", "&amp;").replaceAll("<", "&lt;")} `;
    const element = `<${part.tag}>${part.children.map(markup).join("")}</${part.tag.split(" ")[0]}>`;
    return part.tag === "td" ? `<table><tr>${element}</tr></table>` : element;
  };
  const shown = (part) =>
    typeof part === "string" ? [part] : /header|none/.test(part.tag) ? [] : part.children.flatMap(shown);
  const property = fc.property(fc.array(node), (nodes) => {
    expect(readHtml(nodes.map(markup).join("")).text.split(/\s+/).filter(Boolean)).toEqual(nodes.flatMap(shown));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a document's stated encoding is followed, and bytes that fit none are reported", async () => {
  const html = (head) => Buffer.from(`<html>${head}<p>Caf\xe9\x92s</p></html>`, "latin1");
  expect((await readOne("a.htm", html('<meta charset="windows-1252">'))).text).toBe("Café’s");
  expect((await read(fileOf("a.htm", html("")))).warnings).toMatch(/aren't valid text.*data\.encoding/);
  expect((await readOne("a.htm", html(""), { set: ["data.encoding=windows-1252"] })).text).toBe("Café’s");
});

test.each([
  ["/x/SWC_2015-03-02.htm", "SWC", "2015-03-02"],
  ["/x/BRK-B 10-K 20150302.txt.gz", "BRK-B", "2015-03-02"],
  ["/x/2015-03-02_SWC_10K.txt", "SWC", "2015-03-02"],
  ["/x/swc_2015-03-02.htm", "SWC", "2015-03-02"],
  ["/x/SWC/2015-03-02.htm", "SWC", "2015-03-02"],
  ["/x/SWC/10-K/0000000042-20-120103/full-submission.txt", "SWC", null],
  ["/x/20150302_10-K_edgar_data_42_0000000042-15-000001.txt", null, "2015-03-02"],
  ["/x/swc-20150302.htm", "SWC", null],
  ["/x/swc-10k_20150302.htm", "SWC", null],
  ["/x/SWC_2014-12-31.htm", "SWC", null],
  ["/x/SWC_2015-03-02_2015-04-01.htm", "SWC", null],
  ["/x/SWC_02-03-2015.htm", "SWC", null],
  ["/DATA/ford-2015.txt", null, null],
])("the name %s gives the ticker %s and the date %s", (path, ticker, filingDate) => {
  expect(factsInPath(path, "2014-12-31")).toMatchObject({ ticker, filingDate });
});

test("an index gives dates and tickers by file or id, and tickers by CIK; without one nothing is guessed", async () => {
  const folder = folderOf({
    "a/report.txt": `${COVER}\nDated: March 1, 2015`,
    "b/report.txt": `${COVER} And more.`,
    "c/0000000007-16-000009/form10k.htm": "<p>Third</p>",
    "d.txt": submission({ documents: [["10-K", "Fourth"]] }),
    "index.csv":
      "File;Accession Number;Date Filed;Symbol\na\\report.txt;;02.03.2015;A\nb/Report;;30.03.2015;B\nform10k.htm;0000000008-16-000001;01.02.2016;X\nform10k.htm;0000000007-16-000009;02.02.2016;C",
  });
  const tickers = fileOf("company_tickers.json", { 0: { cik_str: 42, ticker: "SWC", title: "Other name" } });
  expect((await read(folder, { index: [`${folder}/index.csv`, tickers] })).filings).toMatchObject([
    { ticker: "A", filingDate: "2015-03-02", company: "Sample Widget Company", form: "10-K" },
    { ticker: "B", filingDate: "2015-03-30" },
    { ticker: "C", filingDate: "2016-02-02", id: "0000000007-16-000009" },
    { ticker: "SWC", filingDate: "2015-03-02", company: "SAMPLE WIDGET CO" },
  ]);
  const alone = await read(`${folder}/a`);
  expect(alone.filings).toMatchObject([{ filingDate: null, dropped: "no filing date" }]);
  expect(alone.warnings).toMatch(/no filing date.*data\.index/);
});

test.each([
  ["a.txt", submission({ documents: [["10-K", "Cut here"]] }).split(" here")[0], /a.txt: it is cut short/],
  ["a.txt", " \n", /a.txt: it is empty/],
  ["a.txt", Buffer.from([1, 0, 2]), /binary/],
  ["a.txt.gz", gzipSync("words ".repeat(99)).subarray(0, 20), /gzip file is cut short/],
  ["a.htm", "<html><h1>Your Request Originates from an Undeclared Automated Tool</h1></html>", /refuses a download/],
  ["a.xlsx", "PK", /Save the sheet as CSV/],
])("a bad %s is refused by name", async (name, content, message) => {
  await expect(read(fileOf(name, content))).rejects.toThrow(message);
});

test("a document over the limit is refused, but a submission whose exhibits are over it is read", async () => {
  const [document, whole] = [fileOf("a.htm", "<p>"), fileOf("b.txt", submission({ documents: [["10-K", "Words"]] }))];
  for (const file of [document, whole]) truncateSync(file, 260e6);
  await expect(read(document)).rejects.toThrow(/a.htm: it is over the limit of 250 MB/);
  expect((await read(whole)).filings[0].text).toBe("Words");
});
