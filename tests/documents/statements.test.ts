// From a document to statements and passages, and which statements are repeats.
import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { withoutRepeats } from "../../src/tasks/documents/read/repeats.js";
import { sentencesOf, wordCount } from "../../src/tasks/documents/read/sentences.js";
import { passagesOf, statementsOf } from "../../src/tasks/documents/read/statements.js";

const documentOf = (...blocks) => ({
  id: "kiln.md",
  title: "Kiln",
  date: "2019-08-01",
  blocks: blocks.map((block) => (typeof block === "string" ? { text: block } : block)),
});
const textsOf = (lines) => lines.map((line) => line.content_split);

test.each([
  "It paid $3 billion.|In April it paid more.",
  "They had lower volumes and margins.|Corn profit rose by 19%.",
  "It rose in 2019. |iPhone sales fell. |12 shops closed.",
  "It sold two U.K. subsidiaries to Acme Inc. and Dr. J. Smith.",
  "The U.S. Treasury bought No. 5 on Jan. 3, e.g. Bonds.",
  "It sells in the U.S. |The rest is abroad.",
  "You can now extend React.Component in a?.B with Node.js 20.1 too.",
  "窯を直した。|費用は低い。",
])("sentences: %s", (marked) => {
  expect(sentencesOf(marked.replaceAll("|", ""))).toEqual(marked.split("|").map((part) => part.trim()));
});

test("a long paragraph loses no sentence at the edges of its windows", () => {
  const sentences = range(500).map((number) => `Batch ${number} of the U.K. kiln cost $${number}.50 to fire.`);
  expect(sentencesOf(sentences.join(" "))).toEqual(sentences);
});

test("a long sentence is cut at its clauses, and fragments are joined or left to passages", () => {
  const clauses = ["red", "blue", "green"].map((colour) => `${`the ${colour} glaze ran and `.repeat(8)}dried;`);
  const document = documentOf(clauses.join(" "), "Safety. Wear thick gloves.", "We stock:", "Clay", "Red glaze", {
    section: "End",
    text: "Back",
  });
  expect(textsOf(statementsOf(document))).toEqual([
    ...clauses,
    "Safety. Wear thick gloves.",
    "We stock: Clay, Red glaze",
  ]);
  expect(passagesOf(document).at(-1)?.content_split).toContain("End\nBack");
});

test("a statement keeps its id when text is put before it", () => {
  const [alone] = statementsOf(documentOf("The kiln is hot."));
  expect(statementsOf(documentOf("The wheel is new.", "The kiln is hot."))[1]).toEqual(alone);
});

test("passages hold every word once and in order, each under the title and date", () => {
  const prose = range(60)
    .map((number) => `Batch ${number} was fired.`)
    .join(" ");
  const document = documentOf(prose, { text: "fire --cone 6", passagesOnly: true }, "word ".repeat(120).trim());
  const bodies = textsOf(passagesOf(document, 50)).map((text) => text.split("Kiln (2019-08-01)\n\n")[1]);
  expect(Math.max(...bodies.map(wordCount))).toBeLessThanOrEqual(50);
  expect(bodies.join(" ").split(/\s+/)).toEqual(document.blocks.flatMap(({ text }) => text.split(" ")));
});

const LONG =
  "Forward-looking statements are subject to risks that may cause actual results to differ from those that are expected.";

test.each([
  ["case and punctuation", "Acme 2018|Sales rose, by $1,200.", "Acme 2019|SALES rose by $ 1200", false],
  ["the next version", "Acme 1.0|It needs a kiln.", "Acme 1.1|It needs a kiln.", false],
  ["another figure", "Acme|Sales rose 1.5%.", "Acme|Sales rose 15%.", true],
  ["another sign", "Acme|The margin was 5%.", "Acme|The margin was -5%.", true],
  ["another subject", "Acme|Sales rose 5%.", "Zenith|Sales rose 5%.", true],
  ["a numbered subject", "Kiln 1|It is broken.", "Kiln 2|It is broken.", true],
  ["another section", "Acme|Sales rose 5%.|Asia", "Acme|Sales rose 5%.|Europe", true],
  ["boilerplate", `Acme|${LONG}`, `Zenith|${LONG}`, false],
  ["the first person", `Acme|Our ${LONG}`, `Zenith|Our ${LONG}`, true],
])("repeats: %s", (_, first, second, isNew) => {
  const statements = [first, second].map((line, place) => {
    const [title, content_split, section] = line.split("|");
    return { id: `${place}`, document: `${place}`, date: "2019-08-01", title, section, content_split };
  });
  expect(withoutRepeats(statements)).toEqual(statements.slice(0, isNew ? 2 : 1));
});

test("a return to a former figure is news", () => {
  const statements = [5, 5, 9, 5].flatMap((limit, place) =>
    statementsOf({ ...documentOf(`The limit is ${limit} pots.`), id: `${place}` }),
  );
  expect(withoutRepeats(statements).map(({ document }) => document)).toEqual(["0", "2", "3"]);
});

test("a return to a former state is news", () => {
  const statements = ["open", "open", "closed", "open"].flatMap((state, place) =>
    statementsOf({ ...documentOf(`The north road is ${state}.`), id: `${place}` }),
  );
  expect(withoutRepeats(statements).map(({ document }) => document)).toEqual(["0", "2", "3"]);
});
