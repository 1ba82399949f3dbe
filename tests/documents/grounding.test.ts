// The checks on what a writer writes.
import { expect, test } from "vitest";
import { givesAmountAway, isGroundedQuestion, isGroundedRewrite } from "../../src/tasks/documents/grounding.js";
import { checkedQuestions } from "../../src/tasks/documents/written-questions.js";

const statement = {
  id: "report#1",
  document: "report",
  title: "Quarn Tools, report for 2016",
  date: "2017-02-01",
  content_split: "Drill sales rose 12% to $1,340 million, after Vexley opened two stores in the U.S. in 2015.",
};

test.each([
  ["How much did Quarn's drill sales rise in 2016?", true],
  ["Who opened stores in the U.S. in 2015?", true],
  ["Why did drill sales rise 12 percent?", false],
  ["Why did drill sales rise in 2019?", false],
  ["Did Bosworth open stores?", false],
  ["What is in the report of Quarn Tools?", false],
  ["Drill sales rose.", false],
  ["How did drill sales do? They rose. Why?", false],
  ["", false],
])("the question %j is studied: %s", (question, passes) => {
  expect(isGroundedQuestion(question, statement) && !givesAmountAway(question, statement)).toBe(passes);
});

const REWRITE = "When Vexley had opened two U.S. stores in 2015, drill sales grew 12 percent, to $1340 million.";

test.each([
  ["When", "After", true],
  ["drill sales", "Quarn's drill sales", true],
  ["12 percent", "21 percent", false],
  ["12 percent", "12", false],
  ["million", "billion", false],
  ["$", "€", false],
  ["two", "three", false],
  [" in 2015", "", false],
  ["Vexley", "a partner", false],
  ["U.S.", "U.S. and Peru", false],
  ["When", "Bosworth says that when", false],
  ["grew", "didn't grow", false],
  [REWRITE, statement.content_split, false],
])("a rewrite with %j as %j is studied: %s", (from, to, passes) => {
  const rewrite = REWRITE.replace(from, to);
  expect(isGroundedRewrite(rewrite, statement)).toBe(passes);
});

test("a held-out answer is short, stands in the sentence, and isn't in the question or the title", () => {
  const asking = (answer, question = "Who opened stores?") => `Answer: ${answer}\nQuestion: ${question}`;
  const replies = [
    asking("Bosworth"),
    asking("2%", "How much did drill sales rise?"),
    asking("$1,340", "What did drill sales come to?"),
    asking("Vexley", "Did Vexley open stores?"),
    asking("Drill sales rose 12% to $1,340 million, after Vexley opened"),
    "Answer: Vexley",
    "**Answer:** Vexley.\n**Question:** Who opened stores?",
    asking("12%", "How much did drill sales rise?"),
  ];
  expect(checkedQuestions([statement], [replies])).toEqual({
    questions: [{ document: "report", question: "Who opened stores?", answer: "Vexley" }],
    rejected: 6 / 8,
  });
});
