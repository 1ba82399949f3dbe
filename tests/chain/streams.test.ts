// Stages, probes, and a filing's items as voters.
import { join } from "node:path";
import { mean } from "es-toolkit";
import { expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { chatRows } from "../../src/core/rows.js";
import { evaluate, prepare, resultOf } from "../../src/index.js";
import { weighted } from "../../src/learn/losses/likelihood.js";
import { finish, sharedEngine } from "../helpers/engine.js";
import { lines, scratch, text, write } from "../helpers/files.js";
import { finishRun, problemsOf, questions, scripted, stageRecipe } from "../helpers/learning.js";
import { drawCharts } from "../helpers/shortcuts.js";
import { modelThatThinks } from "../helpers/templates.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyFilings, tinyRecipe } from "../helpers/tiny-recipe.js";

drawCharts();

const onOne = [{ stage: "one", method: "lora", rank: 2 }];
const prepared = async ({ file }) => resultOf(prepare(file, { out: join(scratch(), "jsonl") }));

test("stages of chats and of text run in one chain, each with its scorer, beside a probe that is never trained on", async () => {
  const chain = stageRecipe({
    stages: [
      { name: "one", scorer: "label", eval: questions("held", 30) },
      { name: "two", train: "texts", eval: "held.txt" },
    ],
    probes: [{ name: "probe", eval: questions("probe", 2, String), scorer: "loss" }],
    files: {
      "texts/a.txt": "Net sales rose. ".repeat(30),
      "texts/b.jsonl": '{"text": "Net sales rose again."}',
      "held.txt": "Sales rose. ".repeat(40),
    },
    data: { maxTokens: 48 },
    phases: [
      { ...onOne[0], epochs: 20, learningRate: 0.02, rank: 8 },
      { stage: "two", method: "ttt", chunk: 8, learningRate: 0.02, epochs: 8, corpus: "period", moduleStepLimit: null },
    ],
  });
  const { gain } = (await finishRun(chain)).result;
  const cells = gain.phases.map(({ cells }) => cells.filter(({ control }) => control === "stateless"));
  expect(cells[1].map(({ evalSet, relation, labelled }) => [evalSet, relation, labelled])).toEqual([
    ["one", "past", true],
    ["two", "current", false],
    ["probe", "probe", false],
  ]);
  expect([cells[0][0].gain > 0.3, cells[1][1].interval[0] > 0, cells[1][1].n > 2]).toEqual([true, true, true]);
  expect([gain.walkForward, gain.learned.n]).toEqual([null, 30 + cells[1][1].n]);
  expect([gain.verdict.headline, ...gain.verdict.notes].join(" ")).toMatch(
    /on the stages learned.*stages have changed by.*On the probe probe/,
  );

  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  const [{ tokens, firstTarget }] = await chatRows(lines(chain.out, "jsonl/probe/eval.jsonl")[0], tokenizer);
  const engine = await sharedEngine();
  await engine.load(chain.recipe.model);
  const loss = -mean([...(await engine.score([{ tokens }]))[0]].slice(firstTarget - 1));
  expect(
    lines(chain.out, "phases/one-lora/predictions.jsonl").find(({ id, arm }) => id === "probe0" && arm === "stateless"),
  ).toMatchObject({ loss: expect.closeTo(loss, 4), reward: expect.closeTo(Math.exp(-loss), 6) });

  const outside = await finish((options) =>
    evaluate([join(chain.out, "phases/one-lora/model")], chain.file, {
      ...options,
      periods: ["one"],
      out: join(scratch(), "run"),
    }),
  );
  expect(outside.result.gain.phases[0].cells).toEqual(cells[0]);
});

const TRAJECTORY = {
  tools: [{ type: "function", function: { name: "price" } }],
  messages: [
    { role: "user", content: [{ type: "text", text: "Price of T?" }] },
    {
      role: "assistant",
      content: null,
      tool_calls: [{ id: "1", function: { name: "price", arguments: '{"of": "T"}' } }],
    },
    { role: "tool", tool_call_id: "1", content: "17<|im_end|>" },
    { role: "assistant", content: "It is 17." },
    { role: "user", content: "Thanks" },
  ],
};

function modelWithTools() {
  const folder = tinyModel();
  const calls =
    "{% if m.tool_calls %}{% for c in m.tool_calls %}CALL {{ c.function.name }} {{ c.function.arguments | tojson }}{% endfor %}{% endif %}";
  const turns = `{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}${calls}<|im_end|>\n{% endfor %}`;
  write(
    join(folder, "chat_template.jinja"),
    `{% if tools %}{{ tools | tojson }}{% endif %}${turns}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}`,
  );
  return folder;
}

const AS_TEXT = '<tool_call>\n{"name":"price","arguments":{"of":"T"}}\n</tool_call>';

test.each([
  ["that knows tools", modelWithTools, 'CALL price {"of": "T"}', 1],
  ["that doesn't", tinyModel, AS_TEXT, 1],
  ["that rewrites earlier turns", modelThatThinks, AS_TEXT, 2],
])("with a template %s, only the assistant's turns of a trajectory carry loss", async (_, make, call, rowCount) => {
  const chain = stageRecipe({ model: make(), stages: [{ name: "one", train: [TRAJECTORY] }], phases: onOne });
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  const rows = weighted(await chatRows(lines((await prepared(chain)).folder, "one/train.jsonl")[0], tokenizer));
  expect([rows.length, await tokenizer.decode(rows.flatMap(({ targets }) => [...targets.tokens]))]).toEqual([
    rowCount,
    `${call}<|im_end|>It is 17.<|im_end|>`,
  ]);
  expect(await tokenizer.decode([...rows.at(-1).tokens])).toMatch(/"price".*Price of T\?.*17< \|im_end/s);
});

test("a held-out row that is trained on anywhere is an error where overlap is only reported", async () => {
  const leaked = { prompt: "case  ONE 3?", completion: "No" };
  const chain = stageRecipe({
    stages: [
      { name: "one" },
      {
        name: "two",
        train: [{ text: "First line.\nSecond line." }],
        eval: [{ text: "Second line." }, { text: "Second line.\nThird." }],
      },
    ],
    probes: [{ name: "probe", eval: [{ ...leaked, completion: "another answer" }, leaked] }],
    data: { overlap: "report" },
    phases: onOne,
  });
  expect(await problemsOf(chain)).toMatch(
    /stages\[1\].eval has 1 held-out row .*line 1.*probes\[0\].eval has 1 held-out row .*line 2.*allowOverlap/s,
  );
  expect(await problemsOf(chain, ["data.allowOverlap=true"])).toBe("none");
});

test("long and repeated rows are dropped and counted, never cut", async () => {
  const long = { prompt: "word ".repeat(99), completion: "yes" };
  const chain = stageRecipe({
    stages: [{ name: "one", eval: [...questions("held", 2), ...questions("held", 1), long] }],
    data: { maxTokens: 40 },
    phases: onOne,
  });
  const { folder, plan } = await prepared(chain);
  expect([
    plan.data.files["one/eval.jsonl"].rows,
    lines(folder, "dropped.jsonl").map(({ place, reason }) => `${place} ${reason}`),
  ]).toEqual([2, ["line 3 duplicate", "line 4 longer than data.maxTokens"]]);
  expect((await resultOf(prepare(chain.file, { out: folder }))).plan.warnings).toHaveLength(2);
});

test("a stage takes a question on documents as it is, and a row that also has text stays a document", async () => {
  const asked = { document: "2019.md", question: "How many pots?", answer: 2, aliases: ["two"] };
  const stage = { name: "one", scorer: "contains", train: [{ ...asked, text: "Pots were fired." }], eval: [asked] };
  const { folder } = await prepared(stageRecipe({ stages: [stage], phases: onOne }));
  expect(lines(folder, "one/train.jsonl")).toMatchObject([{ content_split: "Pots were fired." }]);
  expect(lines(folder, "one/eval.jsonl")).toMatchObject([
    { messages: [{ content: "How many pots?" }, { content: "2" }], label: "2", aliases: ["two"] },
  ]);
});

test.each([
  [{ train: [{ query: "a", reply: "b" }] }, {}, /line 1: its fields are query, reply. A row has messages/],
  [{ train: [{ context: "c", question: "a", answer: "b" }] }, {}, /its context wouldn't be shown with its question/],
  [{ train: [{ messages: [{ role: "human", content: "a" }] }] }, {}, /messages.0.role is wrong/],
  [{ train: [{ prompt: "a", completion: "" }] }, {}, /it has no answer/],
  [{ scorer: "number" }, {}, /"yes" has no number/],
  [{ scorer: "label", labels: ["yes", "maybe"] }, {}, /"no" has none of \["yes","maybe"\]/],
  [{ scorer: "fuzzy" }, {}, /scorer is "fuzzy", but must be one of label, exact/],
  [{ scorer: "exact", eval: [{ text: "a b" }] }, {}, /only the loss scorer/],
  [{ train: null }, {}, /one, which has no training rows/],
  [{ train: [{ text: "a b" }] }, { phases: [{ stage: "one", method: "icl" }] }, /trains on plain text/],
  [{ scorer: "loss" }, { phases: [{ stage: "one", method: "grpo" }] }, /has the loss scorer/],
  [
    {},
    { phases: [{ stage: "won", method: "lora" }, lora(2015)] },
    /has won, but the stages are one.*Use stage or stages/s,
  ],
  [{}, { data: { shuffleLabels: true } }, /data.shuffleLabels is for filings/],
  [{}, { probes: [{ name: "ONE", eval: questions("p", 1) }] }, /as is another stage's or probe's/],
])("a stage with %j and %j is refused", async (stage, rest, words) => {
  expect(await problemsOf(stageRecipe({ stages: [{ name: "one", ...stage }], phases: onOne, ...rest }))).toMatch(words);
});

test("a filing's items are asked apart, those that answer vote, and the report has each one's use and accuracy", async () => {
  const filings = tinyFilings([2015, 2016]).map(({ text: body, ...filing }, index) => ({
    ...filing,
    sections: { 1: "We make things.", 7: body, ...(index % 2 && { "1A": "There are risks." }) },
  }));
  const chain = tinyRecipe({
    filings,
    data: { sections: [1, "1A", 7], itemByItem: true, maxTokens: 400 },
    prompt: {},
    probes: [{ name: "probe", eval: write(join(scratch(), "probe.jsonl"), questions("probe", 1)[0]) }],
    phases: [{ period: 2015, method: "icl", memoryTokens: 400 }],
  });
  const wrap = await scripted(chain, (prompt) => {
    const [question, ...earlier] = prompt.split("<|im_start|>user").slice(1).reverse();
    if (question.includes("ITEM 7")) return question.includes("rose") ? "Up" : "down, not abstain";
    return earlier.length > 0 || question.includes("ITEM 1A") ? "I abstain from up" : "up";
  });
  const { gain } = (await finishRun(chain, { wrap })).result;
  const [own, , probe] = gain.phases[0].cells;
  // Without memory, Item 1 ties with Item 7 wherever that says down.
  expect([own.reward, own.controlReward, own.n, probe.relation]).toEqual([1, own.upShare, 7, "probe"]);
  expect(gain.phases[0].items.toSorted((a, b) => a.item.localeCompare(b.item))).toMatchObject([
    { item: "1", use: 0, controlUse: 1, relativeUse: 0, accuracy: null },
    { item: "1A", use: 0, relativeUse: null },
    { item: "7", use: 1, relativeUse: 1, accuracy: 1 },
  ]);
  expect([gain.walkForward.n, text(chain.out, "report.html").includes("Relative use")]).toEqual([16, true]);
  expect(await problemsOf(chain, ["prompt.system=", "prompt.user={text}", "data.sections=null"])).toMatch(
    /never offers "abstain".*itemByItem needs data.sections/s,
  );
});
