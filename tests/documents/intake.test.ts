// What each period takes, and what a correction does to the statements. Nothing is trained here.
import { expect, test } from "vitest";
import { backOffSeconds } from "../../src/api/watch.js";
import { newsOf } from "../../src/tasks/documents/news.js";
import { statementsOf } from "../../src/tasks/documents/read/statements.js";
import { Intake } from "../../src/tasks/intake/intake.js";

const item = (date, version = "1") => ({ id: date, date, version, facts: {}, text: async () => "" });

function take(items, options = {}, offer = {}) {
  const intake = new Intake({ recorded: [], changing: [], takesOpen: false, today: "2020-03-15", ...options });
  const { batches, warnings } = intake.take({ items, periodKind: "month", settings: 1, noun: "document", ...offer });
  const taken = Object.fromEntries(batches.map(({ period, items }) => [period, items.map(({ id }) => id)]));
  return { batches, taken, periods: Object.keys(taken), warnings: warnings.join("\n") };
}

const JANUARY = item("2020-01-05");
const FEBRUARY = item("2020-02-05");
const MARCH = item("2020-03-05");

test("a period is complete when the calendar has passed it, or a later one has a file", () => {
  const open = take([JANUARY, FEBRUARY, MARCH]);
  expect(open.periods).toEqual(["2020-01", "2020-02"]);
  expect(open.warnings).toMatch(/2020-03 isn't over.*watch.takeOpen/);
  expect(take([MARCH], { today: "2020-04-01" }).periods).toEqual(["2020-03"]);
  expect(take([MARCH], { takesOpen: true }).periods).toEqual(["2020-03"]);
  expect(take([MARCH], { reached: "2020-03" }).periods).toEqual(["2020-03"]);
  const closed = take([MARCH, item("2020-04-02")]);
  expect(closed.periods).toEqual(["2020-03"]);
  expect(closed.warnings).toMatch(/counts as complete, since 2020-04-02/);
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

test("a correction outdates only what it changes, and may bring back a former figure or another's repeat", () => {
  const text = (id, ...sentences) => {
    const document = { id, title: "Pier", date: "2020-01-05", blocks: sentences.map((text) => ({ text })) };
    return { documents: [document], statements: statementsOf(document) };
  };
  const limit = (boats) => `The limit is ${boats} boats.`;
  const KEEPER = "Ingrid keeps the light.";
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
