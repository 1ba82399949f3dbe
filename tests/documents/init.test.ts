// The recipe that init writes for a folder.
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { plan, resultOf } from "../../src/index.js";
import { contentsOf, documentsStarterFor } from "../../src/recipe/documents-starter.js";
import { gainchain } from "../helpers/command.js";
import { quietJob } from "../helpers/engine.js";
import { scratch, text, write, writeLines } from "../helpers/files.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { tinyFilings } from "../helpers/tiny-recipe.js";

function notes(dates) {
  const folder = join(scratch(), "notes");
  for (const [place, date] of dates.entries()) write(join(folder, `${date}.md`), `The kiln held ${place + 2} pots.`);
  return folder;
}

test("init recognises documents and their questions, names what it can't read, and its recipe can be planned", async () => {
  const folder = notes(["2019-01-05", "2019-02-05", "2019-03-05"]);
  const cwd = join(folder, "..");
  write(join(folder, "plan.docx"), "PK");
  writeLines(join(cwd, "questions.jsonl"), [{ document: "2019-01-05.md", question: "How many pots?", answer: "2" }]);
  expect(await gainchain(["init", "notes"], { cwd })).toMatchObject({
    exitCode: 0,
    stderr: expect.stringContaining("plan.docx"),
  });
  const file = join(cwd, "recipe.yaml");
  expect(parse(text(file))).toMatchObject({
    documents: { files: "notes", period: "month", questions: "questions.jsonl" },
    phases: [{ periods: "all", method: "study" }],
    evaluate: { controls: ["retrieval", "open-book"] },
  });
  expect((await resultOf(plan(file, { set: [`model=${tinyModel()}`] }))).phases).toHaveLength(3);
});

test.each([
  [["2018-01-05", "2019-01-05", "2020-01-05", "2020-06-05"], "year"],
  [["2018-12-05", "2019-01-05", "2019-04-05"], "quarter"],
  [["2018", "2019-01-05", "2019-04-05"], "year"],
  [["2019-01-05", "2019-01-06"], "month"],
])("documents of %j are learned by the %s", async (dates, period) => {
  expect((await documentsStarterFor([notes(dates)], quietJob())).recipe.documents).toMatchObject({ period });
});

test.each([
  ["filings", tinyFilings()],
  ["chats", [{ prompt: "Hello", completion: "Hi" }]],
  ["chats", [{ question: "Is it hot?", answer: "Yes" }]],
  [undefined, [{ document: "kiln.md", question: "Is it hot?", answer: "Yes" }]],
  ["documents", [{ date: "2019-01-05", title: "Kiln", text: "The kiln is hot." }]],
])("a folder of %s is known by its rows", async (contents, rows) => {
  const folder = scratch();
  writeLines(join(folder, "all.jsonl"), rows);
  expect(await contentsOf([folder], quietJob())).toBe(contents);
});
