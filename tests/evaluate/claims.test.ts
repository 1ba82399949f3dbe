import { expect, test } from "vitest";
import { StatementIndex } from "../../src/tasks/scoring/claims.js";

const LONG =
  "The harbour board approved new cranes, deeper berths, wider roads, brighter lamps and longer piers for the northern docks.";
const index = new StatementIndex();
for (const [title, content_split] of [
  ["Velmar Inc.: report for 2018", "Net sales rose 16% or $36.4 million during 2018, driven by kettles."],
  ["Velmar Inc.: report for 2018", "The plant at Orby has 12 furnaces."],
  ["Velmar Inc.: report for 2019", "Net sales fell 2% or $5.4 million during 2019, driven by lamps."],
  ["Minutes", LONG],
  ["年报", "公司在东京开设了12家商店。"],
])
  index.add({ title, date: "2020-01-01", content_split });

test.each([
  "Net sales fell 2% or $5.4 million during 2019, driven by lamps.",
  "Velmar Inc., 2018: The plant at Orby has 12 furnaces.",
  `Minutes, January 2020: ${LONG}`,
  `${LONG} (Minutes, January 2020)`,
  "1. Velmar's net sales fell by 2 percent in 2019.",
  LONG.replace("approved", "accepted"),
  "公司开设了12家商店。",
])("%s is supported", (reply) => expect(index.check(reply)).toEqual({ made: 1, unsupported: [] }));

test.each([
  "Net sales fell 2% or $36.4 million during 2019, driven by lamps.",
  "Net sales rose 16% or $36.4 million during 2019, driven by kettles.",
  "Net sales rose 2% during 2019.",
  "Velmar Inc., 2019: The plant at Orby has 12 furnaces.",
  "The plant at Orby has 12 furnaces. (Minutes, January 2020)",
  "The plant at Orby has 12% of the furnaces.",
  LONG.replace("approved", "never approved"),
  LONG.replace("approved new", "refused old"),
  "公司在东京开设了13家商店。",
])("%s is unsupported", (reply) => expect(index.check(reply)).toEqual({ made: 1, unsupported: [reply] }));

test.each([
  "",
  "I haven’t read that.",
  "Minutes, January 2020: I don't know what sales were in 2021.",
  "I'm sorry, but I can't help with that.",
  "The document does not mention 2021.",
  "How many furnaces has Orby?",
])("%j states nothing", (reply) => expect(index.check(reply)).toEqual({ made: 0, unsupported: [] }));

test("each sentence is a claim, and so is what follows a refusal", () => {
  const reply = "The plant at Orby has 12 furnaces. I'm not sure, but it has 40 kilns.";
  expect(index.check(reply)).toEqual({ made: 2, unsupported: ["it has 40 kilns."] });
});
