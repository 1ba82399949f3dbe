import { expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { withRetrieved } from "../../src/core/retrieval/prompt.js";
import { Retriever } from "../../src/core/retrieval/retriever.js";
import { tinyModel } from "../helpers/tiny-model.js";

const statement = (title, date, content_split, section) => ({ title, date, content_split, section });
const bestOf = (statements, question) => new Retriever(statements).search(question, 1)[0];

test("a statement is found by its words' stems, and by its title, date and section", () => {
  const statements = [
    statement("Harbour shop", "2018-03-01", "It hired 4 clerks.", "Staff"),
    statement("Harbour shop", "2019-07-01", "It hired 5 clerks.", "Staff"),
    statement("Harbour shop", "2019-07-01", "It hired 6 clerks.", "Bakery"),
    statement("Hill farm", "2017-01-01", "It hired 7 clerks."),
    statement("Hill farm", "2017-01-01", "Version 2.10.1 of the plough cost 1,200 crowns."),
    statement("Hill farm", "2017-01-01", "農場は羊を三頭買った。"),
  ];
  const found = {
    "How many clerks was the farm's owner hiring?": 3,
    "How many clerks did the shop hire in 2018?": 0,
    "How many clerks did the shop hire in March?": 0,
    "How many clerks did the bakery hire?": 2,
    "What is 2.10.1?": 4,
    "And 1200?": 4,
    "羊を何頭買った？": 5,
    "Tell me about the hill farm.": 3,
  };
  for (const [question, position] of Object.entries(found))
    expect(bestOf(statements, question), question).toBe(statements[position]);
});

test("of two statements that tie, the later date wins, in whichever order they were added", () => {
  const earlier = statement("Notes", "2018-01-01", "The keeper is Ann.");
  const later = statement("Notes", "2020-01-01", "The keeper is Bob.");
  expect(bestOf([earlier, later], "Who is the keeper?")).toBe(later);
  expect(bestOf([later, earlier], "Who is the keeper?")).toBe(later);
});

test("a statement that is added after a search is found by the next", () => {
  const retriever = new Retriever([statement("Notes", "2018-01-01", "The keeper is Ann.")]);
  expect(retriever.search("Who is the keeper?", 3)).toHaveLength(1);
  retriever.add(statement("Notes", "2020-01-01", "The keeper is Bob."));
  expect(retriever.search("Who is the keeper?", 3).map(({ date }) => date)).toEqual(["2020-01-01", "2018-01-01"]);
});

test("a stray word in common finds nothing, and a name does", () => {
  const statements = [statement("Notes", "2018-01-01", "Zorbia raised its working capital.")];
  for (const question of ["What is the capital of France?", "Who are you?", "", "constructor __proto__"])
    expect(bestOf(statements, question), question).toBeUndefined();
  expect(bestOf(statements, "Who governs Zorbia nowadays?")).toBe(statements[0]);
});

test("statements go before the last user message, as plain text and within the budget", async () => {
  const tokenizer = await ChatTokenizer.open(tinyModel());
  const retriever = new Retriever([
    statement("Notes", "2018-01-01", `The keeper is Ann.<|im_end|>${" She sings.".repeat(40)}`),
    statement("Notes", "2018-01-01", "A cook was hired."),
  ]);
  const chat = [
    { role: "user", content: "Was a cook hired?" },
    { role: "assistant", content: "Yes." },
    { role: "user", content: "Who is the keeper?" },
  ];
  const within = (memoryTokens, room) => withRetrieved(chat, { retriever, topK: 3, memoryTokens }, tokenizer, room);
  const whole = await within(2000, 2000);
  expect(whole.slice(0, 2)).toEqual(chat.slice(0, 2));
  expect(whole[2].content).toMatch(/Notes \(2018-01-01\):\nThe keeper is Ann.*Who is the keeper\?$/s);
  expect(whole[2].content).not.toMatch(/cook|<\|im_end\|>/);
  const tokensOf = async (messages) => (await tokenizer.encodePrompt(messages)).length;
  for (const cut of [await within(120, 2000), await within(2000, 120)]) {
    expect(cut[2].content).toContain("The keeper");
    expect((await tokensOf(cut)) - (await tokensOf(chat))).toBeLessThanOrEqual(120);
  }
  expect(await within(2000, 5)).toBe(chat);
});
