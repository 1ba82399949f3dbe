// Whatever a file holds, reading it gives a result or an InputError.
import fc from "fast-check";
import { expect, test } from "vitest";
import { InputError } from "../../src/index.js";
import { readSource } from "../../src/tasks/filings/documents/document.js";
import { readHtml } from "../../src/tasks/filings/documents/html.js";
import { sectionsOf } from "../../src/tasks/filings/items/sections.js";
import { readPrices } from "../../src/tasks/filings/prices/read-prices.js";
import { dataSettings } from "../../src/tasks/filings/settings.js";
import { fileOf, read, submission } from "../helpers/filings.js";

async function unlessRefused(work) {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
  }
}

const jumble = (parts, maxLength) =>
  fc.array(fc.oneof({ weight: 12, arbitrary: fc.constantFrom(...parts) }, fc.string({ maxLength: 3 })), {
    maxLength,
    size: "max",
  });

const DOCUMENT_PARTS = [
  ...["\nItem 7. Management's Discussion\n", "\nItem 2. Management's Discussion\n", "\nItem 8. Financial Statements\n"],
  ...[
    "\nItem 3.\n",
    "\nItem 7A.\n",
    "\nItem 15. Exhibits\n",
    "\nItems 1 and 2\n",
    "\nPART II\n",
    "\nFORM 10-Q\n",
    "\t3-4\n",
  ],
  ...["See Exhibit 13. ", "See Item 7. ", "See Note 1. ", "See pages 2-3. ", "See page F-1 under “Market Risk.” "],
  ...[
    "\nFinancial Review\n",
    "\nMarket Risk\n",
    "\nNote 1. Suits\n",
    "\nBalance Sheets\n",
    "\nNotes to Financial Statements\n",
  ],
  ...["Sales rose by more than was hoped for in the year, to $1,000. ", "\n2\n", "\n3\n", "\n4\n", "\nSIGNATURES\n"],
  ...[
    "<p>",
    "</p>",
    "<td>",
    "<div hidden>",
    "</div>",
    "<!--",
    "&#x110000;",
    '<ix:nonNumeric name="dei:TradingSymbol">',
  ],
  ...["\n<DOCUMENT>\n<TYPE>EX-13\n", "</DOCUMENT>"],
];

test("any document gives items that aren't empty and aren't also missing, or an InputError", async () => {
  const text = jumble(DOCUMENT_PARTS, 30).map((parts) => parts.join(""));
  let followed = 0;
  const property = fc.asyncProperty(text, text, fc.boolean(), async (main, exhibit, wrapped) => {
    const documents = [
      ["10-K", main],
      ["EX-13", exhibit],
    ];
    const found = await unlessRefused(() => readSource(wrapped ? submission({ documents }) : main, "a", null));
    for (const [item, words] of Object.entries(found ? sectionsOf(found.body) : {})) {
      expect(words).not.toBe("");
      expect(found.body.pointers ?? []).not.toContain(item);
    }
    followed += Number(Boolean(found?.body.followed));
  });
  await fc.assert(property, { seed: 1, numRuns: 3000 });
  expect(followed).toBeGreaterThan(0);
});

const NAMES =
  "ticker PERMNO gvkey iid cik SHRCLS close PRC prccd CFACPR trfd RET splitFactor o h l c t T SWC results bars data columns toString __proto__".split(
    " ",
  );
const CELLS = ["SWC", "1", "2", "0", "-1", "-66", "C", "", "1e308", "1e-320", "1,5", "NA", '"', "2015-03-02"];
const DATES = [
  "2015-03-02",
  "20150303",
  "03/04/2015",
  "2015-03-04 23:00:00+99:99",
  "1425500000",
  "2015-03-05 99:99",
  "",
];

test("any table of prices gives closes above zero, or an InputError", async () => {
  const cell = fc.oneof(
    { weight: 9, arbitrary: fc.constantFrom(...CELLS) },
    fc.jsonValue({ maxDepth: 2 }),
    fc.constant({ toString: 1 }),
  );
  const table = fc.record({
    names: fc.uniqueArray(fc.constantFrom(...NAMES), { minLength: 1, maxLength: 5 }),
    rows: fc.array(
      fc.tuple(fc.oneof({ weight: 9, arbitrary: fc.constantFrom(...DATES) }, cell), ...Array(5).fill(cell)),
      { maxLength: 5 },
    ),
    kind: fc.constantFrom("csv", "json", "jsonl"),
    priceTimeZone: fc.constantFrom(undefined, "Asia/Tokyo"),
  });
  let closes = 0;
  const property = fc.asyncProperty(table, async ({ names, rows, kind, priceTimeZone }) => {
    const all = [["date", ...names], ...rows.map((row) => row.slice(0, names.length + 1))];
    const objects = all.slice(1).map((row) => Object.fromEntries(row.map((own, column) => [all[0][column], own])));
    const content = {
      csv: () => all.map((row) => row.map((own) => (typeof own === "string" ? own : JSON.stringify(own)))).join("\n"),
      json: () => JSON.stringify({ results: objects }),
      jsonl: () => objects.map((row) => JSON.stringify(row)).join("\n"),
    }[kind]();
    const settings = dataSettings.parse({ prices: fileOf(`SWC.${kind}`, content), priceTimeZone });
    const job = { signal: new AbortController().signal, emit() {} };
    const found = await unlessRefused(() => readPrices(settings, () => {}, job));
    for (const series of found?.prices.securities.values() ?? []) {
      for (const { close } of series.between("2015-03-02", "2015-03-05") ??
        [series.onOrAfter("2015-03-02") ?? []].flat()) {
        expect(close > 0 && Number.isFinite(close), content).toBe(true);
        closes++;
      }
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 1500 });
  expect(closes).toBeGreaterThan(100);
});

test("any JSON, as filings or as an index, gives a result or an InputError", async () => {
  const key = fc.constantFrom(
    ..."text date cik ticker tickers file form label return sections filings item_7 fields data 0 windowStart toString".split(
      " ",
    ),
  );
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom("2015-03-02", "42", "a", 1, null, true),
      fc.array(tie("value"), { maxLength: 2 }),
      fc.dictionary(key, tie("value"), { maxKeys: 3 }),
    ),
  }));
  const filing = fileOf("a.txt", submission({ documents: [["10-K", "Words"]] }));
  const property = fc.asyncProperty(fc.dictionary(key, value, { maxKeys: 4 }), async (more) => {
    const file = fileOf("a.json", { text: "a", date: "2015-03-02", cik: 42, ...more });
    for (const found of [
      await unlessRefused(() => read(file)),
      await unlessRefused(() => read(filing, { index: [file] })),
    ])
      if (found) expect(found.filings.length).toBeGreaterThan(0);
  });
  await fc.assert(property, { seed: 1, numRuns: 80 });
});

// In time with the square of its size, each of these would outlast the test's time-out by far.
const MANY = 1_000_000;

test.each([
  ["tags that are never closed", `${"<font>".repeat(MANY)}word`],
  ["end tags that close nothing, deep inside", `${"<div>".repeat(MANY)}word${"</b>".repeat(MANY)}`],
  ["styles in a tag that never ends", `word<p${' style=""'.repeat(MANY / 4)}`],
  ["zeros in a margin", `<i style="margin-left:${"0".repeat(MANY)}">word`],
])("HTML with very many %s is read", (_, html) => {
  expect(readHtml(html).text).toBe("word");
});

test("a submission with very many documents before its main one is read", async () => {
  const documents = [...Array(100_000).fill(["COVER", "Dear Sirs"]), ["10-K", "Words"]];
  expect((await read(fileOf("a.txt", submission({ documents })))).filings[0].text).toBe("Words");
});

test("JSON that nests past the limit is refused as filings, index or prices, but brackets in a text don't count", async () => {
  const good = fileOf("a.jsonl", { date: "2015-03-02", text: `"\\${"[".repeat(500)}`, more: [[[[]]]] });
  expect((await read(good)).filings).toHaveLength(1);
  const deep = fileOf("b.json", `{"cik":1,"date":${"[".repeat(1e5)}${"]".repeat(1e5)},"text":"a","close":1}`);
  for (const [path, options] of [[deep], [good, { index: [deep] }], [good, { prices: [deep] }]])
    await expect(read(path, options)).rejects.toThrow(/b.json, line 1: .*deeper than the limit of 100/);
});
