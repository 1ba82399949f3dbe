import { truncateSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { stringify } from "csv-stringify/sync";
import fc from "fast-check";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { parseDate } from "../../src/tasks/filings/tables/parse-date.js";
import { parseNumber } from "../../src/tasks/filings/tables/parse-number.js";
import { fileOf, folderOf, read, readOne, submission } from "../helpers/filings.js";

const jsonl = (...rows) => rows.map((row) => JSON.stringify(row)).join("\n");
const essentials = ({ filings }) =>
  filings.map((filing) => [filing.ticker, filing.filingDate, filing.text, filing.return]);

test("the same rows read the same from JSONL, JSON, Parquet and CSV as any spreadsheet saves it", async () => {
  const day = fc.date({ min: new Date("1994-01-01"), max: new Date("2040-01-01"), noInvalidDate: true });
  const row = fc.record({
    day: day.map((date) => date.toISOString().slice(0, 10)),
    text: fc
      .array(fc.constantFrom("é", "a", " ", ",", ";", '"', "\n", "\t", "|", "😀"))
      .map((parts) => `A${parts.join("")}z`),
    change: fc.integer({ min: -9000, max: 9000 }).map((points) => points / 1e4),
  });
  const style = fc.record({
    delimiter: fc.constantFrom(",", ";", "\t"),
    lineEnd: fc.constantFrom("\n", "\r\n", "\r"),
    above: fc.constantFrom("", "\ufeff", "Annual reports\n\n", "sep=;\n"),
    header: fc.constantFrom(["ticker", "filingDate", "text", "return"], ["SYMBOL", "Date Filed", " Content ", "ret"]),
    date: fc.constantFrom("$1-$2-$3", "$2/$3/$1", "$3.$2.$1", "$1$2$3", "$1/$2/$3 16:05"),
    comma: fc.boolean(),
  });
  const property = fc.asyncProperty(fc.array(row, { maxLength: 4 }), style, async (some, saved) => {
    const rows = [...some, { day: "2015-03-31", text: "Last", change: 0.5 }].map((made, index) => [
      `T${index}`,
      made.day,
      made.text,
      made.change,
    ]);
    const names = ["ticker", "filing_date", "text", "return"];
    const objects = rows.map((cells) => Object.fromEntries(names.map((name, column) => [name, cells[column]])));
    const columnData = names.map((name, column) => ({
      name,
      data: rows.map((cells) => (column === 1 ? new Date(cells[column]) : cells[column])),
      ...(column === 3 && { type: "DOUBLE" }),
    }));
    const cells = rows.flatMap(([ticker, date, text, change]) => [
      [ticker, date.replace(/(.*)-(.*)-(.*)/, saved.date), text, String(change).replace(".", saved.comma ? "," : ".")],
      ["", "", "", ""],
    ]);
    const files = {
      "a.jsonl.gz": gzipSync(jsonl(...objects)),
      "a.json": JSON.stringify(objects, null, 1),
      "lines.json": jsonl(...objects),
      "a.parquet": new Uint8Array(parquetWriteBuffer({ columnData, rowGroupSize: 2 })),
      "a.csv": (saved.above + stringify([saved.header, ...cells], { delimiter: saved.delimiter })).replaceAll(
        "\n",
        saved.lineEnd,
      ),
    };
    for (const [name, content] of Object.entries(files))
      expect(essentials(await read(fileOf(name, content)))).toEqual(rows);
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test.each([
  ...["2020-10-30T23:30:00-04:00", "Friday, October 30, 2020", "30-Oct-20", "Oct. 30th 2020", "10/30/20 4:00 PM"],
  ...["20201030", 20201030n, "44134", 1604016000, 1604016000000],
])("%s is 30 October 2020", (cell) => {
  expect(parseDate(cell, "mdy")).toBe("2020-10-30");
});

test.each([
  ["$1,234.50", "point", 1234.5],
  ["1.234,50 €", "comma", 1234.5],
  ["1\u202f234,5", "comma", 1234.5],
  ["(5.2%)", "point", -0.052],
  ["−1.5E-02", "point", -0.015],
  ["12,34", "point", undefined],
  ["0x10", "point", undefined],
])("%s with a decimal %s is %s", (cell, mark, value) => {
  expect(parseNumber(cell, mark)).toBe(value);
});

test("an ambiguous date order is an error that names the setting, even when bad rows are skipped", async () => {
  const file = fileOf("a.csv", "date,text\n01/02/2015,a\n03/04/2015,b");
  await expect(read(file, { set: ["data.skipBad=true"] })).rejects.toThrow(
    /a.csv, line 2: .*"01\/02\/2015".*data\.dateOrder to mdy or dmy/,
  );
  const dates = async (order) =>
    (await read(file, { set: [`data.dateOrder=${order}`] })).filings.map(({ filingDate }) => filingDate);
  expect([await dates("mdy"), await dates("dmy")]).toEqual([
    ["2015-01-02", "2015-03-04"],
    ["2015-02-01", "2015-04-03"],
  ]);
});

test("other column names take a mapping", async () => {
  const file = fileOf("a.csv", "Kürzel,Tag,Bericht,date\nSWC,2015-03-02,Worte,1999-01-01");
  await expect(read(file)).rejects.toThrow(/a.csv, line 1: .*data\.columns\.text/);
  const set = ["data.columns={ticker: Kürzel, filingDate: tag, text: Bericht, label: Richtung}"];
  const mapped = await read(file, { set });
  expect(essentials(mapped)).toEqual([["SWC", "2015-03-02", "Worte", null]]);
  expect(mapped.warnings).toContain('no column "Richtung" (data.columns.label)');
});

test("edgar-crawler's items come in their order, without their headings, and empty ones are left out", async () => {
  const filing = await readOne("a.json", {
    cik: "42",
    company: "SAMPLE WIDGET CO",
    filing_type: "10-K",
    filing_date: "2015-03-02",
    filename: "42_10K_2014_0000000042-15-000001.htm",
    item_10: "ITEM 10. DIRECTORS\nThree.",
    item_1A: "",
    item_2: "ITEM 2. PROPERTIES\nOne plant.",
  });
  expect(filing).toMatchObject({
    id: "0000000042-15-000001",
    cik: "0000000042",
    form: "10-K",
    filingDate: "2015-03-02",
  });
  expect([filing.text, filing.sections]).toEqual([
    "ITEM 2. PROPERTIES\nOne plant.\n\nITEM 10. DIRECTORS\nThree.",
    { 2: "One plant.", 10: "Three." },
  ]);
});

test("a cell that holds a document's source is read as that document", async () => {
  const filing = await readOne(
    "a.jsonl",
    jsonl({ ticker: "SWC", text: submission({ documents: [["10-K", "<p>A &amp; B</p>"]] }) }),
  );
  expect(filing).toMatchObject({ ticker: "SWC", filingDate: "2015-03-02", text: "A & B" });
});

const good = { ticker: "A", date: "2015-03-02", text: "a" };

test.each([
  ["a.jsonl", `${jsonl(good)}\n\n{"text"`, /a.jsonl, line 3: it isn't valid JSON/],
  ["a.jsonl", jsonl(good, { date: "2015-02-30", text: "b" }), /line 2: date is "2015-02-30", which isn't a date/],
  ["a.jsonl", jsonl(good, { ...good, label: 1 }), /line 2: label is 1, but must be up or down/],
  ["a.jsonl", jsonl(good, { ...good, cik: "ABC" }), /line 2: cik is "ABC"/],
  ["a.jsonl", jsonl(good, { text: "b" }), /line 2: it has no filing date/],
  ["a.jsonl", jsonl(good, { ...good, text: 5 }), /line 2: text must be text/],
  ["a.jsonl", jsonl(good, [1]), /line 2: it must be an object/],
  ["a.jsonl", jsonl({ ...good, id: 1 }, { ...good, id: 1, date: "2016-01-04" }), /line 2: its id, "1", is also/],
  ["a.csv", 'date,text\n2015-03-02,"two\r\nlines"\n\n2015-03-03,a,b', /a.csv, line 5: it has 3 cells/],
  ["a.csv", "date,text\n13/01/2015,a\n01/13/2015,b", /line 3: .*as elsewhere in the file \(dmy\)/],
])("a bad row of %s is named, or skipped and counted: %s", async (name, content, message) => {
  const file = fileOf(name, content);
  // Skipped first, so that the refusal has to come from what was cached.
  const { filings, skipped } = await read(file, { set: ["data.skipBad=true"] });
  expect([filings.length, skipped]).toEqual([1, [expect.stringMatching(message)]]);
  await expect(read(file)).rejects.toThrow(message);
});

test.each([
  ["a.csv", 'date,text\n2015-03-02,a\n2015-03-03,"open\n2015-03-04,b', /a.csv, line 3: .*never closed/],
  ["a.csv", "date,text,text\n2015-03-02,a,b", /two columns are named "text"/],
  ["a.csv", Buffer.from("date,text\n2015-03-02,caf\xe9", "latin1"), /isn't UTF-8.*data\.encoding/],
  ["a.json", '{\n"text": "a",\n"date" "b"}', /a.json, line 3: it isn't valid JSON/],
  ["a.parquet", "not one", /a.parquet: it can't be read as Parquet/],
])("a bad file %s is named, or skipped whole: %s", async (name, content, message) => {
  const folder = folderOf({ [name]: content, "b.jsonl": jsonl(good) });
  await expect(read(folder)).rejects.toThrow(message);
  expect(await read(folder, { set: ["data.skipBad=true"] })).toMatchObject({
    filings: [{ text: "a" }],
    skipped: [expect.stringMatching(message)],
  });
});

test("a line over the limit is refused", async () => {
  const file = fileOf("a.jsonl", `${jsonl(good)}\n`);
  truncateSync(file, 130e6);
  await expect(read(file)).rejects.toThrow(/a.jsonl, line 2: it is over the limit of 125 MB/);
});

test("one filing from several sources is one, and two ids are two", async () => {
  const same = { cik: 42, date: "2015-03-02" };
  const found = await read(
    folderOf({
      "a.txt": submission({ documents: [["10-K", "Words"]] }),
      "b.json": { ...same, filename: "0000000042-15-000001.htm", item_1: "Other words" },
      "c.jsonl": jsonl(
        { ...same, text: "Cleaned words" },
        { ...same, id: "x", text: "Words" },
        { ...same, id: "y", text: "A second report" },
      ),
      "index.json": { directory: { item: [] } },
    }),
  );
  expect([found.filings.map(({ id }) => id), found.duplicates]).toEqual([["0000000042-15-000001", "y"], 3]);
  expect(found.warnings).toMatch(/index.json has none of a filing's fields.*\nDropped 3 filings: duplicate/);
});
