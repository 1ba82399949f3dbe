// Files, rows and records that a reader could lose without a word.
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { prepare, resultOf } from "../../src/index.js";
import { lines, scratch } from "../helpers/files.js";
import { fileOf, folderOf, paragraphs, prose, read } from "../helpers/filings.js";
import { problemsOf, questions, stageRecipe } from "../helpers/learning.js";

const onOne = [{ stage: "one", method: "lora", rank: 2 }];
const prepared = ({ file }, set = []) => resultOf(prepare(file, { out: join(scratch(), "jsonl"), set }));
const jsonl = (...rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join("");
const FILING = { id: "a", ticker: "SWC", filingDate: "2015-03-02", text: "Sales rose.", return: 0.1 };
const DOCS = {
  "docs/a.md": "Markdown.",
  "docs/b.pdf": "%PDF-1.4",
  "docs/deep/c.html": "<p>Hyper<b>text</b>.</p><script>code()</script>",
  "docs/d.rst": "Restructured.",
  "docs/.e.txt": "Hidden.",
  "docs/f.json": '[{"question": "a", "answer": "b"}]',
  "docs/.DS_Store": "clutter",
};

test("each file of a stage's or the anchors' folder that isn't read is named", async () => {
  const chain = stageRecipe({
    stages: [{ name: "one", train: "docs" }],
    files: { ...DOCS, "anchors/a.txt": "Why?", "anchors/more.csv": "prompt\nHow?" },
    phases: [{ ...onOne[0], kl: { anchors: "anchors" } }],
  });
  symlinkSync("gone.txt", join(chain.folder, "docs/g.txt"));
  const warnings = (await prepared(chain)).plan.warnings.join("\n");
  for (const name of ["b.pdf", "c.html", "d.rst", ".e.txt", "f.json", "g.txt", "more.csv"])
    expect(warnings).toContain(name);
  expect(warnings).not.toMatch(/a\.md|DS_Store|a\.txt/);
});

test("HTML and other text are read where they are named, and a PDF is refused as one", async () => {
  const chain = stageRecipe({ stages: [{ name: "one", train: "docs/**/*.{html,rst}" }], files: DOCS, phases: onOne });
  const rows = lines((await prepared(chain)).folder, "one/train.jsonl");
  expect(rows.map((row) => row.content_split)).toEqual(["Restructured.", "Hypertext."]);
  expect(await problemsOf(chain, [`stages.0.train=${join(chain.folder, "docs/b.pdf")}`])).toMatch(
    /\.pdf files aren't read/,
  );
});

test("the folders of filings, prices and indexes name what none of the three reads", async () => {
  const folder = folderOf({
    "SWC_2015-03-02.htm": paragraphs(prose("Sales rose.")),
    "SWC_2016-03-02.pdf": "%PDF",
    "prices/SWC.csv": "date,adj close\n2015-03-03,1\n2015-04-01,2",
    "index/i.csv": "cik,ticker\n1,SWC",
    "index/master.idx": "",
  });
  const prices = folderOf({ "B.csv": "date,adj close\n2015-03-03,1", "C.xlsx": "" });
  const { warnings } = await read(folder, { prices: [join(folder, "prices"), prices], index: [join(folder, "index")] });
  expect(warnings).toMatch(/data.filings .*2016-03-02.pdf.*data.index .*master.idx.*data.prices .*C.xlsx/s);
  expect(warnings).not.toMatch(/SWC.csv|i.csv/);
});

test.each([
  [{ text: "Sales fell." }, "text"],
  [{ return: -0.1 }, "return"],
  [{ ticker: "B" }, "ticker"],
  [{ id: undefined, text: "Sales fell." }, "text"],
])("a filing that is corrected by %j is a conflict, and both places are named", async (change, fact) => {
  const file = fileOf("f.jsonl", jsonl(FILING, { ...FILING, ...change }));
  await expect(read(file)).rejects.toThrow(new RegExp(`line 2: .*f.jsonl, line 1, but differs in its ${fact}`));
  const allowed = await read(file, { set: ["data.idConflicts=allow"] });
  expect([allowed.filings.length, allowed.duplicates, allowed.warnings]).toEqual([1, 1, expect.stringContaining(fact)]);
});

test("a copy in other spacing is a plain duplicate, and another rendering is named but stops nothing", async () => {
  const plain = await read(fileOf("f.jsonl", jsonl(FILING, { ...FILING, text: " Sales\r\n rose. " })));
  expect([plain.duplicates, plain.warnings]).toEqual([1, "Dropped 1 filing: duplicate."]);
  const page = fileOf("SWC_2015-03-02.htm", paragraphs(prose("Sales rose.")));
  expect((await read([fileOf("f.jsonl", jsonl(FILING)), page])).warnings).toMatch(/02.htm, whose text isn't that of/);
});

test("a user's index overrules the one that download wrote", async () => {
  const folder = folderOf({
    "f.jsonl": jsonl({ id: "a", text: "Sales rose." }),
    "edgar-index.csv": "id,filingDate,ticker\na,2015-03-02,GOOGL",
  });
  const { filings } = await read(folder, { index: [fileOf("i.csv", "id,ticker\na,GOOG")] });
  expect(filings).toMatchObject([{ ticker: "GOOG", filingDate: "2015-03-02" }]);
});

test("an index's two rows for one filing fill each other's gaps, and must agree", async () => {
  const filing = fileOf("f.jsonl", jsonl({ id: "a", text: "Sales rose." }));
  const index = (...tables) => ({ index: tables.map((table) => fileOf("i.csv", table)) });
  const dates = "id,filingDate,ticker\na,2015-03-02,SWC";
  expect((await read(filing, index(dates, "id,label\na,up"))).filings).toMatchObject([{ label: "up", ticker: "SWC" }]);
  await expect(read(filing, index(`${dates}\na,2015-03-02,B`))).rejects.toThrow(/line 3: "a" is listed twice.*ticker/);
  await expect(read(filing, index(dates, "id,label\na,up\na,down"))).rejects.toThrow(/listed twice.*label/);
});

test.each([
  ["date,permno,ticker,ret\n2015-03-03,1,SWC,0.1\n2015-03-03,1,SWC,0.2", /line 3: .*ret of 0.2 .*has 0.1/],
  ["date,ticker,close,splitFactor\n2015-03-03,SWC,1,1\n2015-03-04,SWC,1,1\n2015-03-03,SWC,1,2", /splitFactor of 2/],
])("two prices for one day must agree in their factors too: %j", async (content, message) => {
  await expect(read(fileOf("f.jsonl", jsonl(FILING)), { prices: [fileOf("p.csv", content)] })).rejects.toThrow(message);
});

test.each(["train", "eval"])("two %s rows with one id and different content are a conflict", async (side) => {
  const rows = questions("q", 3);
  const chain = stageRecipe({
    stages: [{ name: "one", [side]: [...rows, { ...rows[0], completion: "no" }] }],
    phases: onOne,
  });
  expect(await problemsOf(chain)).toMatch(/line 4: its id, "q0", is also that of .*line 1, whose content differs/);
  expect(await problemsOf(chain, ["data.idConflicts=allow"])).toBe("none");
});

test.each(["NAN", "NAT", "NA", "NULL", "NONE", "TRUE", "INF"])("%s is a ticker in every layout", async (ticker) => {
  const filing = fileOf("f.csv", `ticker,filingDate,text\n${ticker},2015-03-02,Sales rose.`);
  const layouts = [
    fileOf("p.csv", `date,ticker,close\n2015-03-03,${ticker},10\n2015-04-01,${ticker},11`),
    fileOf("p.csv", `date,${ticker},B\n2015-03-03,10,1\n2015-04-01,11,1`),
    fileOf(`${ticker}.csv`, "date,close\n2015-03-03,10\n2015-04-01,11"),
  ];
  for (const prices of layouts)
    expect((await read(filing, { prices: [prices] })).filings).toMatchObject([{ ticker, return: expect.closeTo(0.1) }]);
});

test.each(["NaN", "nan", "None", "NULL"])("a filing's ticker %s is none, and the index fills it", async (ticker) => {
  const filing = fileOf("f.jsonl", jsonl({ ...FILING, cik: "1", ticker }));
  expect((await read(filing, { index: [fileOf("i.csv", "cik,ticker\n1,SWC")] })).filings[0].ticker).toBe("SWC");
});

test.each([
  [{ prompt: null, completion: "a" }, "its prompt is null"],
  [{ prompt: "a", completion: null, text: null }, "its completion is null"],
  [{ instruction: "a", input: null, output: null }, "its output is null"],
  [{ messages: null }, "its messages is null"],
  [{ messages: [] }, "its messages is []"],
  [{ text: null }, "its text is null"],
  [
    {
      messages: [
        { role: "user", content: null },
        { role: "assistant", content: "a" },
      ],
    },
    "null",
  ],
])("the row %j is told that %s, in a folder too", async (row, words) => {
  const files = { "rows/a.json": JSON.stringify([row]), "rows/b.jsonl": jsonl(...questions("q", 2)) };
  expect(await problemsOf(stageRecipe({ stages: [{ name: "one", train: "rows" }], files, phases: onOne }))).toContain(
    words,
  );
});
