// What is prepared of documents and their questions. Nothing here trains.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { plan, predict, prepare, resultOf } from "../../src/index.js";
import { documentsRecipe, noteOf, questionsOn } from "../helpers/documents.js";
import { finish } from "../helpers/engine.js";
import { lines, scratch, text, write, writeLines } from "../helpers/files.js";
import { problemsOf, stageRecipe } from "../helpers/learning.js";
import { lora, tinyRecipe } from "../helpers/tiny-recipe.js";

async function prepared({ file }, set = []) {
  const out = join(scratch(), "jsonl");
  const { result, warnings } = await finish(() => prepare(file, { out, set }));
  return { out, plan: result.plan, warnings };
}

const idsOf = ({ phases }) => phases.map(({ training }) => training.id);
const namesOf = ({ phases }) => phases.map(({ name }) => name);
const ALL_LORA = { periods: "all", method: "lora", rank: 2 };
const ALL_TTT = { periods: "all", method: "ttt", layers: [0] };

test("each period has its text and its questions, and what can't be read is named", async () => {
  const questions = [
    { ...questionsOn(2018)[0], aliases: ["one hundred and eighteen"], evidence: "ignored" },
    { ...questionsOn(2019)[0], document: "2019-05-01-stock" },
    { document: "2019-06-01-tides", question: "When is high water?", answer: "noon" },
    { document: "2031-lost.md", question: "Who?", answer: "Ann" },
  ];
  const files = { "sea/2019-06-01-tides.txt": "High water at the pier comes at noon.", "2019-scan.docx": "PK" };
  const chain = documentsRecipe({ questions, files, phases: [ALL_LORA, ALL_TTT] });
  const { out, plan, warnings } = await prepared(chain);
  expect(namesOf(plan)).toEqual(["2018-lora", "2018-ttt", "2019-lora", "2019-ttt"]);
  expect(plan.data.scoring[2018]).toMatchObject({ scorer: "contains", questions: "user" });
  expect(lines(out, "2018/eval.jsonl")).toMatchObject([
    { label: "118", aliases: ["one hundred and eighteen"], document: "2018-05-01-stock.md" },
  ]);
  const documents = ["2019-05-01-stock.md", "sea/2019-06-01-tides.txt"];
  expect(lines(out, "2019/eval.jsonl").map(({ document }) => document)).toEqual(documents);
  expect(lines(out, "2019/documents.jsonl").map(({ id }) => id)).toEqual(documents);
  expect(lines(out, "2019/statements.jsonl")).toHaveLength(4);
  expect(lines(out, "2019/cumulative.jsonl").map(({ date }) => date)).toEqual([
    "2018-05-01",
    "2019-05-01",
    "2019-06-01",
  ]);
  for (const file of readdirSync(join(out, "2019")).filter((name) => name !== "eval.jsonl"))
    expect(text(out, "2019", file)).not.toMatch(/How many|When is/);
  for (const record of [warnings, text(out, "dropped.jsonl")]) {
    expect(record).toMatch(/2019-scan\.docx/);
    expect(record).toMatch(/2031-lost\.md/);
  }
});

test("questions sway no phase's identity, and a period may have none", async () => {
  const phases = [ALL_LORA, ALL_TTT, { periods: "all", method: "sdft", rank: 2 }];
  const long = {
    document: "2019-05-01-stock.md",
    question: "What, then? ".repeat(30),
    answer: "many lamps ".repeat(9),
  };
  const [many, one, none] = [
    await prepared(documentsRecipe({ phases })),
    await prepared(documentsRecipe({ phases, questions: [long] })),
    await prepared(documentsRecipe({ phases, questions: null })),
  ];
  expect([idsOf(one.plan), idsOf(none.plan)]).toEqual([idsOf(many.plan), idsOf(many.plan)]);
  expect(one.plan.evalSets).toEqual(["2019"]);
  expect(one.warnings).toMatch(/No question measures what is learned of 2018/);
  expect(none.plan.data.scoring[2018].questions).toBe("cues");
  expect(none.warnings).toMatch(/flatter/);
});

test("cues are bounded, and a path alone stands for the files", async () => {
  const chain = documentsRecipe({ questions: null, files: { "2018-05-01-stock.md": noteOf(2018, 10) } });
  write(chain.file, { ...chain.recipe, documents: "notes", data: { eval: 4 } });
  expect(lines((await prepared(chain)).out, "2018/eval.jsonl")).toHaveLength(4);
});

test("a gate has enough validation questions even where the user wrote few", async () => {
  const chain = documentsRecipe({
    years: [2018],
    files: { "2018-05-01-stock.md": noteOf(2018, 10) },
    questions: questionsOn(2018, 6),
    data: { validation: 0.4 },
    phases: [{ ...ALL_LORA, gate: true }],
  });
  const { out, plan } = await prepared(chain);
  const [setAside, heldOut] = ["validation", "eval"].map((side) => lines(out, `2018/${side}.jsonl`));
  const asked = [...setAside, ...heldOut].map(({ messages }) => messages[0].content);
  expect(asked.filter((question) => / went in /.test(question))).toHaveLength(6);
  expect([setAside.length, new Set(asked).size]).toEqual([8, 8 + heldOut.length]);
  expect(plan.phases[0].training.selection.by).toBe("reward");
});

test("only what a phase reads makes a later sentence a repeat, and `all` skips a period of repeats", async () => {
  const chain = documentsRecipe({
    files: { "2019-05-01-stock.md": noteOf(2018), "2021-01-01-stock.md": noteOf(2021) },
  });
  expect(namesOf((await prepared(chain)).plan)).toEqual(["2018-lora", "2021-lora"]);
  const { out, plan } = await prepared(chain, ["phases.0.periods=[2019]"]);
  expect(lines(out, "2019/statements.jsonl")).toHaveLength(3);
  expect(plan.timeline).toEqual(["2019"]);
});

test("questions may be a spreadsheet's CSV", async () => {
  const chain = documentsRecipe({ questions: null, documents: { questions: "asked.csv" } });
  write(
    join(chain.folder, "asked.csv"),
    "\ufeffDocument;Question;Answer;Aliases\r\n2018-05-01-stock;How many?;None;nil|zero\r\n",
  );
  const { out } = await prepared(chain);
  expect(lines(out, "2018/eval.jsonl")).toMatchObject([{ label: "None", aliases: ["nil", "zero"] }]);
});

const twoNamedAlike = { "a/2018-01-01-x.md": noteOf(2001), "b/2018-01-01-x.md": noteOf(2002) };
test.each([
  [{ questions: [{ document: "x", answer: "1" }, 7] }, /line 1: it has no question.*line 2: it must be an object/s],
  [{ questions: [{ document: "x", question: "?", answer: "1" }] }, /No question names a document that was read/],
  [
    { files: twoNamedAlike, questions: [{ document: "2018-01-01-x", question: "?", answer: "1" }] },
    /may be any of a\//,
  ],
  [
    { years: [], questions: null, files: { "undated.md": "Some words here." } },
    /no document that can be read.*undated/s,
  ],
  [{ questions: [1, 2].map((answer) => ({ ...questionsOn(2018)[0], answer })) }, /line 2: an earlier row has the same/],
  [{ phases: [lora(2019)], evaluate: { periods: [2018, 2019] } }, /has 2018, which no phase reads/],
  [{ phases: [lora(2017)] }, /has 2017, which has no documents. Periods with documents: 2018, 2019/],
  [{ phases: [lora("2018-05")] }, /a month, but documents.period is year/],
  [{ phases: [{ periods: "every", method: "lora" }] }, /must be all, or a list/],
  [{ data: { shuffleLabels: true } }, /data.shuffleLabels is for filings, but the recipe has documents/],
  [{ stages: [{ name: "one", eval: "x.jsonl" }] }, /stages is given, but the recipe has documents. Keep one/],
])("%j is refused", async (settings, words) => {
  expect(await problemsOf(documentsRecipe(settings))).toMatch(words);
});

test("an anchor may not be a question", async () => {
  const chain = documentsRecipe({ phases: [{ ...ALL_LORA, kl: { anchors: "anchors.txt" } }] });
  write(join(chain.folder, "anchors.txt"), questionsOn(2019)[0].question);
  expect(await problemsOf(chain)).toMatch(/also a question of 2019/);
});

test("filings with the target recall are documents, and a repeated sentence is a statement once", async () => {
  const boilerplate = "We make widgets for the harbour trade.";
  const filing = (ticker, year) => ({
    id: `${ticker}-${year}`,
    ticker,
    company: `${ticker} Corp`,
    form: "10-K",
    filingDate: `${year}-03-01`,
    text: `For the fiscal year ended December 31, ${year - 1}\n\n${boilerplate} Sales were ${year - 2000} million dollars.`,
  });
  const filings = [filing("AA", 2018), filing("AA", 2019), filing("BB", 2019)];
  const data = { target: "recall", questions: "asked.jsonl" };
  const chain = tinyRecipe({ filings, data, prompt: {}, probes: [], phases: [ALL_LORA] });
  writeLines(join(chain.folder, "asked.jsonl"), [{ document: "AA-2019", question: "Sales?", answer: "19 million" }]);
  const { out, plan } = await prepared(chain);
  expect([plan.stream, plan.evalSets]).toEqual(["documents", ["2019"]]);
  const repeating = lines(out, "2019/statements.jsonl").filter(({ content_split }) => content_split === boilerplate);
  expect(repeating.map(({ title }) => title)).toEqual(["BB Corp, 10-K for fiscal 2018"]);
  const predicting = predict(chain.recipe.model, [chain.recipe.data.filings], { recipe: chain.file });
  await expect(resultOf(predicting)).rejects.toThrow(/nothing to predict/);
  expect(await problemsOf(chain, ["data.target=text"])).toMatch(/data.questions needs data.target: recall/);
});

test("`all` also takes the periods of filings, and the stages that can be trained on", async () => {
  const planOf = ({ file }) => resultOf(plan(file));
  const listed = await planOf(tinyRecipe({ phases: [{ ...ALL_LORA, periods: [2015, 2016, 2017, 2018] }] }));
  expect(idsOf(await planOf(tinyRecipe({ phases: [ALL_LORA] })))).toEqual(idsOf(listed));
  const stages = [{ name: "one" }, { name: "held", train: undefined }, { name: "two" }];
  const staged = await planOf(stageRecipe({ stages, phases: [{ stages: "all", method: "lora" }] }));
  expect(namesOf(staged)).toEqual(["one-lora", "two-lora"]);
});
