import fc from "fast-check";
import { expect, test } from "vitest";
import { readSource } from "../../src/tasks/filings/documents/document.js";
import { sectionsOf } from "../../src/tasks/filings/items/sections.js";
import { splitItems } from "../../src/tasks/filings/items/split-items.js";

const sections = (source) => sectionsOf(readSource(source, "filing", null).body);
const row = (...cells) => `<tr>${cells.map((cell) => `<td><p>${cell}</p></td>`).join("")}</tr>`;

test("rows of the table of contents aren't items, even of items that the body lacks", () => {
  const contents =
    "Item 1. Business … 8\nItem 1A. Risk Factors ..... 12\nItem 2. Properties\t20\nItem 3. Legal Proceedings  21";
  expect(sections(`${contents}\nItem 1. Business\nWe make widgets.\nItem 2. Properties\nOne plant.`)).toEqual({
    1: "We make widgets.",
    2: "One plant.",
  });
});

test("a report whose only headings are in a cross-reference index has no items", () => {
  const index =
    "Item 1. Business\t4-9, 30\nItem 1A. Risk Factors\t50-55\nItem 1B. Unresolved Staff Comments\tNot applicable\nItem 2. Properties\t10";
  expect(sections(`About us. We make widgets.\n${index}\nThe end of it.`)).toEqual({});
});

test("a cross-reference doesn't shadow its item, before it or in Part IV", () => {
  const found = sections(
    [
      "Item 1. Business\nWe make widgets. For the risks, see\nItem 1A. Risk Factors.\nWe sell them too.",
      "Item 1A. Risk Factors\nWidgets may fail.",
      "PART IV\nItem 15. Exhibits\nThe list follows.\nItem 1A. Risk Factors is also relevant.\nItem 1A. Risk Factors\nAs above.",
    ].join("\n"),
  );
  expect(found["1A"]).toBe("Widgets may fail.");
  expect(found[1]).toMatch(/We sell them too\.$/);
  expect(found[15]).toMatch(/As above\.$/);
});

test.each([
  [`<table>${row("Item 4", "Mine Safety Disclosures")}</table>`, "4"],
  [`<table>${row("Item 1", "Business")}</table>`, "1"],
  ["<p><b>Item 1</b><b>Business</b></p>", "1"],
  ["<p>ITEM 9CHANGES IN AND DISAGREEMENTS WITH ACCOUNTANTS</p>", "9"],
  ["<p>Item 9Controls and Procedures</p>", "9"],
  ["<p>Item 1ARisk Factors</p>", "1A"],
  ["<p>Item 1(a). Risk Factors</p>", "1A"],
  ["<p>ITEM 1.A. RISK FACTORS</p>", "1A"],
  ["<p>Item&nbsp;9A(T) &#151; Controls and Procedures</p>", "9A"],
  ["<p>ITEM I. BUSINESS</p>", "1"],
  [
    "<p>Item</p><p>7.</p><p>Management’s Discussion and Analysis of Financial</p><p>Condition and Results of Operations</p>",
    "7",
  ],
  ["<p>PART II, Item 7A: Quantitative and Qualitative Disclosures About Market Risk</p>", "7A"],
])("%s is the heading of Item %s", (heading, item) => {
  const found = sections(`<html><body>${heading}<p>Some words here.</p></body></html>`);
  expect(Object.keys(found)).toEqual([item]);
  expect(found[item]).toMatch(/Some words here\.$/);
});

test.each([
  ["Items 1 and 2. Business and Properties", ["1", "2"]],
  ["ITEMS 1. AND 2. BUSINESS AND PROPERTIES", ["1", "2"]],
  ["Item 1 & Item 2 - Business and Properties", ["1", "2"]],
  ["Items 1, 1A and 2. Business, Risk Factors and Properties", ["1", "1A", "2"]],
  ["Items 10 through 13.", ["10", "11", "12", "13"]],
])("the joint heading %s gives each of its items the text", (heading, items) => {
  const found = sections(`${heading}\nWe drill wells.\nItem 14. Exhibits\nNone.`);
  expect(found).toEqual({ ...Object.fromEntries(items.map((item) => [item, "We drill wells."])), 14: "None." });
});

test("an item runs on over page headers, and ends before the next part and the signatures", () => {
  const found = sections(
    [
      "Item 1A\nItem 1. Business\nWe make widgets.",
      "Item 1A. Risk Factors\nFirst page.\n12\nItem 1A. Risk Factors (Continued)\nSecond page.\nItem 1A. Risk Factors\nThird page.",
      "14\nPART II\nItem 5. Market for Common Equity\nListed.\nSIGNATURES\nPursuant to the Act.",
    ].join("\n"),
  );
  expect(found["1A"]).toMatch(/^First page\..*Third page\.$/s);
  expect([found[1], found[5]]).toEqual(["We make widgets.", "Listed."]);
});

test("an item out of its order is found", () => {
  const text =
    "Item 9. Changes in Accountants\nNone.\nItem 15. Exhibits\nListed here.\nItem 8. Financial Statements\nSales rose.";
  expect(sections(text)).toEqual({ 8: "Sales rose.", 9: "None.", 15: "Listed here." });
});

test("text that has lost its line ends is split at titled headings", () => {
  const text = "ITEM 1.BUSINESS General We make widgets, as Item 7 says. Item 1A. Risk Factors Widgets may fail.";
  expect(sections(text)).toEqual({ 1: "General We make widgets, as Item 7 says.", "1A": "Widgets may fail." });
});

test("so is text whose blocks were run together, and a quoted mention isn't a heading", () => {
  const text =
    "PART IITEM 1. BUSINESSWE make widgets. See “Part II. Item 7. Management’s Discussion—Outlook.”" +
    "12Table of ContentsItem 7.Management’s Discussion and Analysis of Results of Operations and Financial ConditionSales rose.";
  expect(sections(text)).toEqual({ 1: expect.stringMatching(/^WE make.*Outlook/), 7: "Sales rose." });
});

const TITLES = [
  ["1", "Business"],
  ["1A", "Risk Factors"],
  ["1B", "Unresolved Staff Comments"],
  ["2", "Properties"],
  ["3", "Legal Proceedings"],
  ["4", "Mine Safety Disclosures"],
  ["7", "Management's Discussion and Analysis of Financial Condition and Results of Operations"],
  ["7A", "Quantitative and Qualitative Disclosures About Market Risk"],
  ["8", "Financial Statements and Supplementary Data"],
  ["9A", "Controls and Procedures"],
  ["15", "Exhibits and Financial Statement Schedules"],
];

test("whatever the items, heading style, contents and distractions, each item gets just its own text", () => {
  const distraction = fc
    .tuple(fc.constantFrom(...TITLES), fc.nat(4))
    .map(([[item, title], kind]) =>
      [
        `More is said in\nItem ${item}. ${title}.`,
        `Item ${item} of this report says more.`,
        `Item ${item}, "${title}," says more.`,
        `See Item ${item}. ${title}.`,
        "Item 405 of Regulation S-K applies.\nItem 5.02 was reported.",
      ].at(kind),
    );
  const filing = fc.record({
    items: fc.subarray(TITLES, { minLength: 1 }),
    distractions: fc.array(fc.array(distraction, { maxLength: 2 }), { minLength: 11, maxLength: 11 }),
    separator: fc.constantFrom(". ", ".", ": ", " - ", "—", "\t", ".\n", "    "),
    afterTitle: fc.constantFrom("\n", ".\n", ".  ", "\n--------\n"),
    capitals: fc.boolean(),
    page: fc.constantFrom(undefined, "", "\t7", " ...... 7", "\n7"),
    html: fc.boolean(),
  });
  const property = fc.property(filing, ({ items, distractions, separator, afterTitle, capitals, page, html }) => {
    const heading = ([item, title]) => {
      const written = `Item ${item}${separator}${title}`;
      return capitals ? written.toUpperCase() : written;
    };
    const bodies = items.map(([item], index) =>
      [`Words of section ${item} begin.`, ...distractions[index], "They end here."].join("\n"),
    );
    const contents = page === undefined ? [] : items.map((item) => heading(item) + page);
    const text = [
      "Annual report",
      ...contents,
      ...items.map((item, index) => heading(item) + afterTitle + bodies[index]),
    ].join("\n");
    const source = html ? `<html>${text.replace(/.+/g, (line) => `<div>${line}</div>`)}</html>` : text;
    expect(sections(source)).toEqual(Object.fromEntries(items.map(([item], index) => [item, bodies[index]])));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("on any jumble of heading parts, spans lie within the text and don't overlap", () => {
  const parts = [
    "Item ",
    "ITEMS ",
    "1",
    "7",
    "A",
    " and ",
    ". ",
    "\n",
    "Business",
    "Risk Factors",
    "PART II",
    "word. ",
    "\t3",
    "(",
    "-",
  ];
  const property = fc.property(fc.array(fc.constantFrom(...parts), { maxLength: 60, size: "max" }), (pieces) => {
    const text = pieces.join("");
    const spans = [...new Map(Object.values(splitItems(text).items).map((span) => [span[0], span])).values()];
    const marks = [0, ...spans.sort((a, b) => a[0] - b[0]).flat(), text.length];
    expect(marks).toEqual(marks.toSorted((a, b) => a - b));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
