// From files to documents: formats, dates, titles, changelogs, and what can't be read.
import { join } from "node:path";
import { PDFDocument, PDFName, PDFString, StandardFonts } from "pdf-lib";
import { expect, test } from "vitest";
import { readDocuments, unreadableWarnings } from "../../src/tasks/documents/read/read-documents.js";
import { statementsOf } from "../../src/tasks/documents/read/statements.js";
import { quietJob } from "../helpers/engine.js";
import { scratch, write } from "../helpers/files.js";

const SENTENCE = "The kiln was relined today.";

async function read(files, job = quietJob()) {
  const folder = join(scratch(), "notes");
  for (const [name, content] of Object.entries(files)) write(join(folder, name), content);
  return { folder, ...(await readDocuments(folder, job)) };
}

const sentences = (document) => statementsOf(document).map((statement) => statement.content_split);

/** Each page is a list of [text, y, size, x]. */
async function pdfOf(pages, edit = (_pdf) => {}) {
  const pdf = await PDFDocument.create();
  const font = await pdf.embedFont(StandardFonts.Helvetica);
  for (const lines of pages) {
    const page = pdf.addPage([595, 842]);
    for (const [text, y, size = 11, x = 70] of lines) page.drawText(text, { x, y, size, font });
  }
  await edit(pdf);
  return pdf.save();
}

test.each([
  ["2019-08-01-kiln.md", "", "2019-08-01"],
  ["kiln_20190801.txt", "", "2019-08-01"],
  ["kiln 1 August 2019.md", "", "2019-08-01"],
  ["kiln-25-08-2019.md", "", "2019-08-25"],
  ["2019/08/01-kiln.md", "", "2019-08-01"],
  ["2018/2019-08-01-kiln.md", "", "2019-08-01"],
  ["2019-08-kiln.md", "", "2019-08-01 month"],
  ["2019/August/kiln.md", "", "2019-08-01 month"],
  ["kiln-2019-Q3.md", "", "2019-07-01 quarter"],
  ["2019/kiln.md", "", "2019-01-01 year"],
  ["kiln-FY2019.md", "", "2019-01-01 year"],
  ["2018-01-01.md", "---\ntitle: Kiln: a report\ndate: 2019-08-01T23:00:00-08:00\n---\n", "2019-08-01"],
  ["kiln.md", '+++\ndate = "2019-08-01"\n+++\n', "2019-08-01"],
  ["plan-2030.md", "# Kiln\n\nDate: August 1, 2019\n\n", "2019-08-01"],
  ["kiln.html", '<meta property="article:published_time" content="2019-08-01T09:00Z"><p>', "2019-08-01"],
])("%s is dated", async (name, opening, expected) => {
  const { documents } = await read({ [name]: opening + SENTENCE });
  expect(documents.map(({ date, datedTo }) => [date, datedTo ?? []].flat().join(" "))).toEqual([expected]);
});

test("each file that can't be read is named with its reason, and clutter is passed over", async () => {
  const locked = (pdf) => {
    const key = "k".repeat(32);
    pdf.context.trailerInfo.Encrypt = pdf.context.obj({ Filter: "Standard", V: 1, R: 2, P: -1 });
    for (const name of ["O", "U"]) pdf.context.trailerInfo.Encrypt.set(PDFName.of(name), PDFString.of(key));
  };
  const { documents, unreadable, folder } = await read({
    "2019-kiln.md": SENTENCE,
    "rfc2019.md": SENTENCE,
    "03-04-2021.md": SENTENCE,
    "2021-02-30.md": SENTENCE,
    "2019-01-01 to 2019-02-01.md": SENTENCE,
    "2019.docx": "PK",
    "2019-empty.md": "",
    "empty.jsonl": "",
    "2019-deep.md": ">".repeat(20_000),
    "2019-latin.txt": Buffer.from("Café au lait", "latin1"),
    "2019-scan.pdf": await pdfOf([[]]),
    "2019-locked.pdf": await pdfOf([[[SENTENCE, 700]]], locked),
    "2019-broken.pdf": "%PDF-1.4 and no more",
    ...Object.fromEntries(
      [".hidden.md", "2019.md~", "#2019.md#", "2019.pdf.crdownload", "~$2019.docx", "questions.jsonl"].map((name) => [
        name,
        "x",
      ]),
    ),
  });
  expect(documents).toMatchObject([{ id: "2019-kiln.md", title: "kiln" }]);
  const faults = Object.fromEntries(unreadable.map(({ path, fault }) => [path.slice(folder.length + 1), fault]));
  expect(faults).toEqual({
    "rfc2019.md": expect.stringContaining("no date"),
    "03-04-2021.md": expect.stringContaining("may be 2021-03-04 or 2021-04-03"),
    "2021-02-30.md": expect.stringContaining("isn't a date"),
    "2019-01-01 to 2019-02-01.md": expect.stringContaining("several dates"),
    "2019.docx": expect.stringContaining(".docx files aren't read"),
    "2019-empty.md": "it is empty",
    "empty.jsonl": "it has no text",
    "2019-deep.md": expect.stringContaining("can't be parsed"),
    "2019-latin.txt": expect.stringContaining("UTF-8"),
    "2019-scan.pdf": expect.stringContaining("OCR"),
    "2019-locked.pdf": expect.stringContaining("encrypted"),
    "2019-broken.pdf": expect.stringContaining("isn't a whole PDF"),
  });
  for (const { path } of unreadable) expect(unreadableWarnings(unreadable).join()).toContain(path);
});

test("Markdown, HTML, wrapped text and PDF give the same statements", async () => {
  const { documents } = await read({
    "2019.md": `# Kiln report

The *kiln* was relined in March by a [well-known](http://a.example) firm, and its operating cost fell.
Its before-tax cost was low, as the operating crew had hoped that it would be in such a year.

## Firings

- Bisque takes nine hours

| Kiln | Firings | Cost |
|---|---|---|
| North | 12 | $40 |

\`\`\`
fire --cone 6 --hold ten
\`\`\``,
    "2019.html": `<title>Site</title><nav>Go to the home page</nav><script>let a = "no text at all"</script>
<h1>Kiln report</h1><p>The kiln was relined in March by a well-known firm, and its oper&shy;ating cost fell.
Its before-tax cost was low, as the operating crew had hoped that it would be in such a year.
<h2>Firings</h2><ul><li>Bisque takes <b>nine</b> hours</ul>
<table><tr><th>Kiln<th>Firings<th>Cost</tr><tr><td>North<td>12<td>$40</table><footer>All rights are reserved.</footer>`,
    "2019.txt": `Kiln report\r\n===========\r
The kiln was relined in March by a well-known firm, and its\r
operating cost fell. Its before-tax cost was low, as the\r
operating crew had hoped that it would be in such a year.\r\n\r\nFirings\r\n\r\n* Bisque takes nine hours\r\n\r
Kiln     Firings    Cost\r\nNorth    12         $40`,
    "2019.pdf": await pdfOf([
      [
        ["Workshop papers, not for sale", 800, 9],
        ["Kiln report", 740, 20],
        ["The kiln was relined in March by a well-known firm, and its oper-", 114],
        ["ating cost fell. Its before-tax cost was low, as the operating crew", 100],
        ["Page 1 of 2", 40, 9],
      ],
      [
        ["Workshop papers, not for sale", 800, 9],
        ["had hoped that it would be in such a year.", 740],
        ["Firings", 700, 15],
        ["• Bisque takes nine hours", 670],
        ...[
          ["Kiln", "Firings", "Cost"],
          ["North", "12", "$40"],
        ].flatMap((row, place) => row.map((cell, column) => [cell, 640 - 14 * place, 11, 70 + 80 * column])),
        ["Page 2 of 2", 40, 9],
      ],
    ]),
  });
  expect(documents).toHaveLength(4);
  for (const document of documents) {
    expect(document.title).toBe("Kiln report");
    expect(
      statementsOf(document).map(({ section, content_split }) => [section, content_split]),
      document.id,
    ).toEqual([
      [undefined, "The kiln was relined in March by a well-known firm, and its operating cost fell."],
      [undefined, "Its before-tax cost was low, as the operating crew had hoped that it would be in such a year."],
      ["Firings", "Bisque takes nine hours"],
      ["Firings", "Kiln: North; Firings: 12; Cost: $40"],
    ]);
  }
});

test("a tag that Markdown's writer forgot to quote hides nothing", async () => {
  const { documents } = await read({ "2019.md": "It takes List<T> and a <script> tag.\n\nThe rest is here." });
  expect(documents.flatMap(sentences)).toEqual(["It takes List<T> and a <script> tag.", "The rest is here."]);
});

test("a PDF's own date counts with a warning, unless it was printed", async () => {
  const madeBy = (producer) =>
    pdfOf([[[SENTENCE, 700]]], (pdf) => {
      pdf.setProducer(producer);
      pdf.setCreationDate(new Date("2019-08-01"));
    });
  const events = [];
  const { documents, unreadable } = await read(
    { "saved.pdf": await madeBy("Word"), "printed.pdf": await madeBy("Skia/PDF") },
    { ...quietJob(), emit: (event) => events.push(event.message) },
  );
  expect(documents).toMatchObject([{ id: "saved.pdf", date: "2019-08-01" }]);
  expect(unreadable).toMatchObject([{ path: expect.stringContaining("printed.pdf") }]);
  expect(events).toEqual([expect.stringContaining("saved.pdf")]);
});

test.each([
  ["CHANGELOG.md", "## [1.2.0] - 2021-03-04"],
  ["CHANGELOG.md", "## v1.2.0 (March 4, 2021)"],
  ["CHANGELOG.md", "## Version 1.2.0\n\n4 March 2021"],
  ["History.md", "1.2.0 / 2021-03-04\n=================="],
  ["NEWS", "1.2.0 / 2021-03-04"],
])("%s with the heading %j is a document for each release", async (name, heading) => {
  const older = heading.replace("1.2.0", "1.1.0").replace("2021", "2020");
  const { documents } = await read({
    [`glaze/${name}`]: `${heading}\n\n- Add a blue glaze\n\n${older}\n\n- Add a red glaze\n`,
  });
  expect(documents).toMatchObject([
    { id: `glaze/${name}#1.1.0`, title: "glaze 1.1.0", date: "2020-03-04" },
    { id: `glaze/${name}#1.2.0`, title: "glaze 1.2.0", date: "2021-03-04" },
  ]);
  expect(documents.map((document) => sentences(document).at(-1))).toEqual(["Add a red glaze", "Add a blue glaze"]);
});

test("an unreleased section is named, and a report with dates in its headings stays whole", async () => {
  const { documents, unreadable } = await read({
    "CHANGELOG.md": `# Glaze changelog\n## Unreleased\n- Add green\n## 1.0 (2020-03-04)\n### Added\n- ${SENTENCE}`,
    "2021.md": `# Report\n## Three months ended March 31, 2021\n${SENTENCE}\n## Six months ended June 30, 2021\nIt held up well.`,
  });
  expect(documents).toMatchObject([{ title: "Glaze 1.0", blocks: [{ section: "Added" }] }, { id: "2021.md" }]);
  expect(unreadable).toMatchObject([{ place: '"Unreleased"' }]);
});

test("each row of JSONL is a document, and a bad row costs no other", async () => {
  const rows = [
    { id: 7, Title: "Kiln", published_at: "2019-08-01T10:00:00Z", body: SENTENCE },
    { timestamp: 1596240000, content: `<h1>Wheel</h1><p>${SENTENCE}` },
    { text: SENTENCE },
    { id: 7, date: "2021-01-01", text: SENTENCE },
  ];
  const { documents, unreadable } = await read({
    "all.jsonl": `${rows.map((row) => JSON.stringify(row)).join("\n")}\n{`,
  });
  expect(documents).toMatchObject([
    { id: "7", title: "Kiln", date: "2019-08-01" },
    { title: "Wheel", date: "2020-08-01" },
  ]);
  expect(unreadable.map(({ place }) => place)).toEqual(["line 3", "line 5", 'id "7"']);
});

test("ids are relative to the folder or glob, and two files of one name stay apart", async () => {
  const { folder } = await read({ "a/2019.md": SENTENCE, "b/2019.md": SENTENCE });
  const idsOf = async (...sources) =>
    (
      await readDocuments(
        sources.map((source) => join(folder, source)),
        quietJob(),
      )
    ).documents.map(({ id }) => id);
  expect(await idsOf("*/*.md")).toEqual(["a/2019.md", "b/2019.md"]);
  expect(await idsOf("a", "b/2019.md")).toEqual(["2019.md", "b/2019.md"]);
});

test("two files of one name stay apart where its accent is stored apart, as on macOS", async () => {
  const name = "2019-café.md".normalize("NFD");
  const { folder } = await read({ [`a/${name}`]: SENTENCE, [`b/${name}`]: SENTENCE });
  const { documents } = await readDocuments([join(folder, "a"), join(folder, "b")], quietJob());
  expect(documents.map(({ id }) => id)).toEqual(["2019-café.md", "b/2019-café.md"]);
});

test("a version that recurs keeps each of its dates", async () => {
  const { documents } = await read({
    "CHANGELOG.md": "## wheel 1.0.0 (2020-03-04)\n- Add a foot pedal\n## kiln 1.0.0 (2022-05-01)\n- Add a second door",
  });
  expect(documents.map((document) => [document.id, document.date, sentences(document)])).toEqual([
    ["CHANGELOG.md#1.0.0", "2020-03-04", ["Add a foot pedal"]],
    ["CHANGELOG.md#1.0.0@2022-05-01", "2022-05-01", ["Add a second door"]],
  ]);
});

test("a callout in Markdown and a section's header aren't taken for a site's frame", async () => {
  const { documents } = await read({
    "2019.md": `# Kiln\n\n<aside>\n${SENTENCE}\n\n</aside>`,
    "2020.html": `<h1>Kiln</h1><section><header><h2>Repairs</h2></header><p>${SENTENCE}</section><aside>Buy our mugs`,
  });
  expect(documents.map(({ blocks }) => blocks)).toEqual([
    [{ text: SENTENCE }],
    [{ section: "Repairs", text: SENTENCE }],
  ]);
});
