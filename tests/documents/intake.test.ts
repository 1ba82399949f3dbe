// What each period takes, and what a correction does to the statements. Nothing is trained here.
import { describe, expect, test } from "vitest";
import { backOffSeconds } from "../../src/api/watch.js";
import { newsOf } from "../../src/tasks/documents/news.js";
import { statementsOf } from "../../src/tasks/documents/read/statements.js";
import { Intake } from "../../src/tasks/intake/intake.js";

const item = (date, version = "1") => ({ id: date, date, version, facts: {}, text: async () => "" });

function take(items, options = {}, offer = {}) {
  const defaults = { recorded: [], refused: [], changing: [], takesOpen: false, today: "2020-03-15" };
  const intake = new Intake({ ...defaults, ...options });
  const { batches, warnings } = intake.take({ items, periodKind: "month", settings: 1, noun: "document", ...offer });
  const taken = Object.fromEntries(batches.map(({ period, items }) => [period, items.map(({ id }) => id)]));
  return { batches, taken, periods: Object.keys(taken), warnings: warnings.join("\n") };
}

const JANUARY = item("2020-01-05");
const FEBRUARY = item("2020-02-05");
const MARCH = item("2020-03-05");

test("a period is complete when the calendar has passed it, and not for a file from the future", () => {
  const open = take([JANUARY, FEBRUARY, MARCH]);
  expect(open.periods).toEqual(["2020-01", "2020-02"]);
  expect(open.warnings).toMatch(/2020-03 isn't over.*watch.takeOpen/);
  expect(take([MARCH], { today: "2020-04-01" }).periods).toEqual(["2020-03"]);
  expect(take([MARCH], { takesOpen: true }).periods).toEqual(["2020-03"]);
  expect(take([MARCH], { reached: "2020-03" }).periods).toEqual(["2020-03"]);
  expect(take([FEBRUARY, MARCH, item("2020-04-02"), item("2202-03-06")]).periods).toEqual(["2020-02"]);
  expect(() => take([MARCH])).toThrow(/No period is ready/);
});

test("a file that is being written holds back its period and the later ones", () => {
  const changing = [{ path: "2020-02-09.md.part", date: "2020-02-09" }];
  const held = take([JANUARY, FEBRUARY, MARCH], { changing, takesOpen: true });
  expect(held.periods).toEqual(["2020-01"]);
  expect(held.warnings).toMatch(/2020-02 waits for .*md.part/);
});

test("late and corrected items wait for the next period, and vanished ones stay", () => {
  const { batches: recorded } = take([JANUARY, FEBRUARY]);
  const items = [item("2020-01-05", "2"), item("2019-12-01"), MARCH];
  expect(take(items, { recorded }).warnings).toMatch(/will take 2 late or corrected documents/);
  expect(take(items, { recorded, today: "2020-04-01" }).taken).toEqual({
    "2020-01": ["2020-01-05"],
    "2020-02": ["2020-02-05"],
    "2020-03": ["2019-12-01", "2020-01-05", "2020-03-05"],
  });
  expect(take(items, { recorded }, { settings: 2 }).periods).toEqual(["2019-12", "2020-01"]);
});

test("a period that can't make a phase goes into the next", () => {
  const lack = ({ items }) => (items.length < 2 ? "is thin" : undefined);
  expect(take([JANUARY, FEBRUARY], {}, { lack }).taken).toEqual({ "2020-02": ["2020-01-05", "2020-02-05"] });
});

test("a new period notes the refusals so far, unless the refused period is itself taken anew", () => {
  const { batches: recorded } = take([JANUARY]);
  const refusalsIn = (options) =>
    take([JANUARY, FEBRUARY], { refused: ["2020-01"], ...options }).batches.map(({ refused }) => refused);
  expect(refusalsIn({ recorded })).toEqual([undefined, ["2020-01"]]);
  expect(refusalsIn({ recorded: [] })).toEqual([undefined, undefined]);
});

function text(id, ...sentences) {
  const title = id === "birds" ? "Birds" : "Pier";
  const document = { id, title, date: "2020-01-05", blocks: sentences.map((text) => ({ text })) };
  return { documents: [document], statements: statementsOf(document) };
}
const limit = (boats) => `The limit is ${boats} boats.`;
const KEEPER = "Ingrid keeps the light.";

describe("once a refusal is known", () => {
  const JUNK = "Zork zork zork zork zork.";
  const GULLS = "Gulls nest on the roof.";
  const after = (refused, whole) => ({ ...whole, refused });
  const newsIn = (...texts) => [...newsOf(new Map(texts.map((whole, index) => [`${index}`, whole]))).values()];
  const studied = (...texts) =>
    newsIn(...texts).map(({ statements }) => statements.map(({ content_split }) => content_split));

  test("a mended document, or another, brings back the refused period's sentences", () => {
    for (const id of ["log", "copy"])
      expect(studied(text("log", KEEPER, JUNK), after(["0"], text(id, KEEPER)))).toEqual([[KEEPER, JUNK], [KEEPER]]);
  });

  test("a repeat that came before then is studied, and only once", () => {
    const texts = [text("log", KEEPER, JUNK), text("copy", KEEPER, limit(5)), after(["0"], text("birds", GULLS))];
    const again = after(["0"], text("third", KEEPER));
    expect(studied(...texts, again).slice(1)).toEqual([[limit(5)], [KEEPER, GULLS], []]);
  });

  test("the refused period's corrections are undone, even through a second refusal", () => {
    const texts = [text("rules", limit(5), KEEPER), text("rules", limit(9), KEEPER), after(["1"], text("log", JUNK))];
    const last = after(["1", "2"], text("birds", GULLS));
    expect(studied(...texts, last).slice(2)).toEqual([
      [limit(5), JUNK],
      [limit(5), GULLS],
    ]);
    expect(newsIn(...texts, last)[3].documents).toEqual([...texts[0].documents, ...last.documents]);
  });
});

test("a correction outdates only what it changes, and may bring back a former figure or another's repeat", () => {
  const texts = new Map([
    ["1", text("rules", limit(5), KEEPER, "The pier opens at dawn.")],
    ["2", text("copy", KEEPER)],
    ["3", text("rules", limit(9), "The pier opens at dawn.")],
    ["4", text("rules", limit(5), "The pier opens at dawn.")],
  ]);
  const news = [...newsOf(texts, undefined).values()];
  const sentences = news.map(({ statements }) => statements.map(({ content_split }) => content_split));
  expect(sentences.slice(1)).toEqual([[], [KEEPER, limit(9)], [limit(5)]]);
  const ids = (position) => news[position].statements.map(({ id }) => id);
  expect(news[2].outdates).toEqual({ 1: [...ids(0).slice(0, 2), "rules#1"] });
  expect(news[3].outdates).toEqual({ 3: [ids(2)[1], "rules#1"] });
  expect([...newsOf(new Map([...texts].slice(0, 3)), undefined).values()]).toEqual(news.slice(0, 3));
});

test("the wait after a failure doubles, up to an hour", () => {
  expect([1, 2, 3, 2000].map((failures) => backOffSeconds(failures, 30))).toEqual([60, 120, 240, 3600]);
});
