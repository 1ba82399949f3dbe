import { expect, test } from "vitest";
import { prepare, resultOf } from "../../src/index.js";
import { readSource } from "../../src/tasks/filings/documents/document.js";
import { pickSections, sectionsOf } from "../../src/tasks/filings/items/sections.js";
import { lines } from "../helpers/files.js";
import { fileOf, input, paragraphs, prose, read, readOne, submission } from "../helpers/filings.js";
import { lora, tinyFilings, tinyRecipe } from "../helpers/tiny-recipe.js";

const MDA = "Management's Discussion and Analysis of Financial Condition and Results of Operations";
const DISCUSSION = [prose("Sales rose."), "Liquidity", prose("Cash fell.")];
const STATEMENTS = [
  "Report of Independent Registered Public Accounting Firm",
  prose("We audited them."),
  "Consolidated Statements of Income",
  "Sales $1,200",
  "Notes to Consolidated Financial Statements",
  "Note 1. Policies",
  prose("We count stock at cost."),
  "Note 2. Litigation",
  prose("A suit is pending."),
  "Note 3. Taxes",
  prose("Taxes were paid."),
];
const ANNUAL_REPORT = [
  ...["Contents", "Letter to Shareholders", MDA, "Consolidated Statements of Income", "Letter to Shareholders"],
  ...[prose("Dear owners."), MDA, ...DISCUSSION, ...STATEMENTS],
];

/** A 10-K in which the given items have these words, and whatever follows its signatures. */
function report(own, back = []) {
  const titles = [
    ["1", "Business"],
    ["1A", "Risk Factors"],
    ["3", "Legal Proceedings"],
    ["7", MDA],
    ["7A", "Quantitative and Qualitative Disclosures About Market Risk"],
    ["8", "Financial Statements and Supplementary Data"],
    ["11", "Executive Compensation"],
    ["15", "Exhibits"],
  ];
  const items = titles.flatMap(([item, title]) =>
    [`Item ${item}. ${title}`, own[item] ?? prose(`Of ${title}.`)].flat(),
  );
  return paragraphs("FORM 10-K", items, "SIGNATURES", "Pursuant to the Act, we signed.", back);
}

const withExhibit = (main, type, exhibit) =>
  submission({
    documents: [
      ["10-K", main],
      ["EX-10.1", paragraphs("A contract.")],
      ["GRAPHIC", "begin 644 a.jpg"],
      [type, exhibit],
    ],
  });
const bodyOf = (source) => readSource(source, "filing", null).body;
const sections = (source) => sectionsOf(bodyOf(source));

test("an Item 7 that points to Exhibit 13 is the discussion there, and the filing's text stays its own", async () => {
  const { filings, warnings } = await read(input("item7-pointer-exhibit-13"), { set: ["data.sections=[7]"] });
  expect(filings[0].sections[7]).toMatch(/^Valve sales rose nine percent\. Paragraph 1 .*Paragraph 8 .*change\.$/s);
  expect(filings[0].text).not.toContain("Valve sales rose");
  expect([filings[0].pointers, warnings]).toEqual([[], expect.not.stringContaining("points")]);
});

const TO_THE_ANNUAL_REPORT = [
  "Refer to pages 6 through 42 of our 2014 Annual Report to Stockholders, which are incorporated herein by reference.",
  "Information in response to this Item 7 can be found in the Annual Report to Shareholders under “Financial Review.” That information is incorporated into this item by reference.",
  "Reported on pages 32-43 (and graphs on pages 25 and 32) of the Annual Report to Share Owners.",
  "See Exhibit 13.",
  "Included in Exhibit 13 to this report.",
  "The information required by this item appears in Exhibit 13. It should be read in conjunction with the statements.",
  "The information required by this item is incorporated by reference from our 2014 Financial Report. We changed our segments this year.",
  `The discussion is set forth in the Annual Report. ${"This report has forward-looking statements, which may prove wrong for many reasons. ".repeat(30)}`,
];

test.each(TO_THE_ANNUAL_REPORT)("followed into an exhibit, or missing without it: %s", async (pointer) => {
  const main = report({ 7: pointer });
  const whole = await readOne("a.txt", withExhibit(main, "EX-13.1", paragraphs(ANNUAL_REPORT)));
  expect(whole.sections[7]).toBe(DISCUSSION.join("\n"));
  const alone = await read(fileOf("A_2015-03-02.htm", main), { set: ["data.sections=[7]"] });
  expect(alone.filings).toMatchObject([{ pointers: ["7"], dropped: "none of the items in data.sections" }]);
  expect(alone.filings[0].items).not.toContain("7");
  expect(alone.warnings).toMatch(/A_2015-03-02.htm, Item 7 only points elsewhere.*counts as missing/);
});

test.each([
  `Reference is made to the section entitled “${MDA}” in the Financial Section of this report.`,
  "The index to Management's Discussion and Analysis is presented on page FS-1.",
  "Management’s discussion and analysis appears on pages 52–167. Such information should be read in conjunction with the Consolidated Financial Statements, which appear on pages 172–321.",
  "The response to this item is submitted as a separate section of this report.",
  "See Item 15.",
])("followed to the back of the same document: %s", (pointer) => {
  const found = sections(report({ 7: pointer, 8: "The statements begin on page F-1." }, ANNUAL_REPORT));
  expect([found[7], found[8]]).toEqual([DISCUSSION.join("\n"), STATEMENTS.join("\n")]);
});

test("a discussion runs over its page headers, and over subheadings that could head a statement", () => {
  const long = Array.from({ length: 120 }, () => prose("More."));
  const discussion = [prose("Sales rose."), MDA, "Balance Sheet", ...long, "Selected Financial Data", ...long];
  const exhibit = paragraphs(MDA, discussion, "Consolidated Balance Sheets", "Cash $1,000", STATEMENTS);
  expect(sections(withExhibit(report({ 7: "See Exhibit 13." }), "EX-13", exhibit))[7]).toBe(discussion.join("\n"));
});

test("an exhibit of another number, under the company's own caption, is followed", () => {
  const main = report({ 7: "The section entitled “Our Year” in Exhibit 99.1 is incorporated by reference." });
  const exhibit = paragraphs(prose("Dear owners."), "Our Year", DISCUSSION, STATEMENTS);
  expect(sections(withExhibit(main, "EX-99.1", exhibit))[7]).toBe(DISCUSSION.join("\n"));
});

test("an exhibit that is nothing but the item is taken whole", () => {
  const main = report({ 3: "The information is included in Exhibit 95 to this annual report." });
  expect(sections(withExhibit(main, "EX-95.1", paragraphs(DISCUSSION)))[3]).toBe(DISCUSSION.join("\n"));
});

const page = (number, ...words) => [...words.map(prose), String(number)];

test("pages are followed where no heading says more, and never to the 10-K's own pages of those numbers", () => {
  const main = report({ 7: "Pages 6 and 7 of the Annual Report to Stockholders are incorporated by reference." });
  const pages = [page(5, "Dear owners."), page(6, "Sales rose."), page(7, "Cash fell."), page(8, "We audited.")].flat();
  expect(sections(withExhibit(main, "EX-13", paragraphs(pages)))[7]).toBe(
    [prose("Sales rose."), "6", prose("Cash fell.")].join("\n"),
  );
  expect(bodyOf(main.replace("</body>", paragraphs(pages))).pointers).toEqual(["7"]);
});

test("other items are followed to a note, to a passage, to an exhibit's section and to another item", () => {
  const risk = [prose("Copper may rise."), "Interest Rate Risk", prose("Rates may rise.")];
  const discussion = [prose("Sales rose."), "Market Risk", ...risk, "Outlook", prose("All is well.")];
  const main = report({
    "1A": "Information on risk factors is set forth in Exhibit 13.",
    3: "See Note 2 to the financial statements in Item 8.",
    7: discussion,
    "7A": "The information is included in Item 7. Management's Discussion and Analysis, under “Market Risk.”",
    8: STATEMENTS,
    11: "The information required by this item will be included in our Proxy Statement.",
  });
  const body = bodyOf(withExhibit(main, "EX-13", paragraphs("Risk Factors", prose("Valves leak."), STATEMENTS)));
  expect(sectionsOf(body)).toMatchObject({
    "1A": prose("Valves leak."),
    3: `Note 2. Litigation\n${prose("A suit is pending.")}`,
    "7A": risk.join("\n"),
  });
  expect(body.pointers).toEqual(["11"]);
});

test("an item that is all in another shares its text, which a prompt has once", () => {
  const body = bodyOf(report({ 7: DISCUSSION, "7A": "See Item 7." }));
  expect(sectionsOf(body)["7A"]).toBe(DISCUSSION.join("\n"));
  expect(pickSections(body, ["7", "7A"], null)).toBe([`Item 7. ${MDA}`, ...DISCUSSION].join("\n"));
});

test("items that point to each other, or to a list that only names the discussion, are missing", () => {
  expect(bodyOf(report({ 7: "See Item 7A.", "7A": "See Item 7." })).pointers).toEqual(["7", "7A"]);
  const list = [MDA, "Consolidated Statements of Income", "Notes to Consolidated Financial Statements", prose("None.")];
  const pointer = "See the Annual Report to Shareholders.";
  expect(bodyOf(report({ 7: pointer, 8: pointer, 15: list })).pointers).toEqual(["7", "8"]);
});

test.each([
  "None.",
  "Not applicable.",
  "Not applicable. See Item 1.",
  "Sales rose nine percent. See Note 3 to the financial statements.",
  "See Note 3 to the financial statements. Sales rose nine percent.",
  "Sales, which are discussed in Note 3, rose nine percent.",
  "There have been no material changes to what is set forth in Item 7 of our last annual report.",
  "Our plant is located in Ohio.",
  `Our discussion of 2013 is incorporated by reference to last year's annual report. ${prose("Sales rose.").repeat(5)}`,
  `This should be read in conjunction with the statements in Exhibit 13. ${prose("Sales rose.")}`,
])("an item with something to say is no pointer: %s", (words) => {
  expect(sections(withExhibit(report({ 7: words }), "EX-13", paragraphs(ANNUAL_REPORT)))[7]).toBe(words);
});

test.each([
  ["Item 1. Business\t1\nItem 1A. Risk Factors\t4\nItem 7. Management's Discussion and Analysis\t2-3"],
  [
    "Item 1. Business\tPage 1\nItem 1A. Risk Factors\tPage 4\nItem 7. Management's Discussion:\nResults\tPage 2\nLiquidity\tPage 3",
  ],
])("a cross-reference index gives each item its pages: %j", (index) => {
  const pages = [page(1, "We make valves."), page(2, "Sales rose."), page(3, "Cash fell.")];
  const text = [...pages.flat(), "Risk Factors", ...page(4, "Valves leak."), "Cross-Reference Index", index].join("\n");
  const found = sections(text);
  expect(found[7]).toBe([prose("Sales rose."), "2", prose("Cash fell.")].join("\n"));
  expect(found["1A"]).toBe(prose("Valves leak."));
});

test("items that a table gives apart are followed too", async () => {
  const item_15 = ["Item 15. Exhibits", prose("They are listed."), ...ANNUAL_REPORT].join("\n");
  const row = { date: "2015-03-02", item_7: "See the Financial Section.", item_1A: "See Exhibit 13.", item_15 };
  expect(await readOne("a.json", row)).toMatchObject({ sections: { 7: DISCUSSION.join("\n") }, pointers: ["1A"] });
});

test("a prompt has the followed text under the item's heading", async () => {
  const text = withExhibit(report({ 7: "See Exhibit 13." }), "EX-13", paragraphs(MDA, "Sales rose by a lot."));
  const filings = tinyFilings([2015], 12).map((filing) => ({ ...filing, text }));
  const { file, out } = tinyRecipe({
    filings,
    data: { sections: [7], maxTokens: 200, allowOverlap: true },
    phases: [lora(2015)],
  });
  await resultOf(prepare(file, { out }));
  expect(lines(out, "2015/train.jsonl")[0].messages[0].content).toBe(`Item 7. ${MDA}\nSales rose by a lot.`);
});

test("an exhibit that is cut short leaves the filing whole and its item missing", async () => {
  const whole = withExhibit(report({ 7: "See Exhibit 13." }), "EX-13", paragraphs(ANNUAL_REPORT));
  expect(await readOne("a.txt", whole.slice(0, whole.indexOf("Cash fell")))).toMatchObject({ pointers: ["7"] });
});
