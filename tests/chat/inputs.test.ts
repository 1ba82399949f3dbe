// Files with a trait from a bug report or a real export, each through `prepare`.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { InputError, prepare, resultOf } from "../../src/index.js";
import { lines, scratch, text } from "../helpers/files.js";
import { problemsOf, questions, stageRecipe } from "../helpers/learning.js";
import { modelWith } from "../helpers/templates.js";
import { input, trainedOn } from "./helpers.js";

const phases = [{ stage: "one", method: "lora", rank: 2 }];

function recipeOf(name, train = "train.jsonl", model = {}, stage = {}) {
  const template = existsSync(input(name, "chat_template.jinja"))
    ? text(input(name, "chat_template.jinja"))
    : undefined;
  const stages = [{ name: "one", train: input(name, train), eval: input(name, "eval.jsonl"), ...stage }];
  return stageRecipe({ model: modelWith({ template, ...model }), stages, phases });
}

async function prepared({ file }, side = "train") {
  return lines((await resultOf(prepare(file, { out: join(scratch(), "jsonl") }))).folder, `one/${side}.jsonl`);
}

const turn = (role, content) => `<|im_start|>${role}\n${content}<|im_end|>`;
const SUM = turn("user", "What is 2 and 2?");
const THOUGHT = "<think>\nx\n</think>\n\n4";
const CALL = '<tool_call>\n{"name": "quote", "arguments": {"ticker": "LARK"}}\n</tool_call>';
const TWO_TRIES = [SUM, turn("assistant", "It is five, surely."), turn("user", "Try again."), turn("assistant", "4")];

test.each([
  ["think-block-twice", "plain.jsonl", [SUM, turn("assistant", "<think>\n\n</think>\n\n4")], ["4"]],
  ["think-block-twice", "block.jsonl", [SUM, turn("assistant", THOUGHT)], [THOUGHT]],
  ["think-block-twice", "close-only.jsonl", [SUM, turn("assistant", THOUGHT)], [THOUGHT]],
  ["weight-zero-trained", "masked.jsonl", TWO_TRIES, ["4"]],
  ["weight-zero-trained", "unmasked.jsonl", TWO_TRIES, ["It is five, surely.", "4"]],
  [
    "system-column-dropped",
    "train.jsonl",
    [turn("system", "Answer in French."), SUM, turn("assistant", "Quatre")],
    ["Quatre"],
  ],
  ["tool-calls-null", "train.jsonl", [SUM, turn("assistant", "4")], ["4"]],
  ["sharegpt", "train.jsonl", [turn("system", "Be brief."), SUM, turn("assistant", "Four")], ["Four"]],
  ["json-array", "train.json", [SUM, turn("assistant", "Four")], ["Four"]],
])("%s/%s", async (name, file, turns, targets) => {
  const chain = recipeOf(name, file);
  const [line] = await prepared(chain);
  expect(await trainedOn(line, await ChatTokenizer.open(chain.recipe.model))).toMatchObject({
    texts: [turns.join("\n")],
    targets: targets.map((target) => `${target}<|im_end|>`).join(""),
  });
});

test("think-erases-tool-call", async () => {
  const chain = recipeOf("think-erases-tool-call");
  const tokenizer = await ChatTokenizer.open(chain.recipe.model);
  expect(await Promise.all((await prepared(chain)).map((line) => trainedOn(line, tokenizer)))).toMatchObject([
    { line: { label: CALL }, targets: `${CALL}<|im_end|>` },
    { line: { label: CALL }, targets: `<think>\nI should look it up.\n</think>\n\n${CALL}<|im_end|>` },
  ]);
});

test("number-latex", async () => {
  const held = await prepared(recipeOf("number-latex", "train.jsonl", {}, { scorer: "number" }), "eval");
  expect(held.map(({ label }) => label)).toEqual(["9500", "8000", "72", "0.75", "0.5"]);
});

test("added-token-beyond-vocab, in a chat or a text, and only where it is used", async () => {
  const model = { added: ["<|tool|>"], rows: 1024 };
  const refusal = await prepared(recipeOf("added-token-beyond-vocab", "train.jsonl", model)).catch((error) => error);
  expect(refusal).toBeInstanceOf(InputError);
  expect(refusal.message).toMatch(/train.jsonl, line 1: The token "<\|tool\|>" has the id 1024.*only 1,024 rows/);
  const stages = [{ name: "one", train: [{ text: `${"Long. ".repeat(400)}<|tool|>` }] }];
  expect(await problemsOf(stageRecipe({ model: modelWith({ added: model.added }), stages, phases }))).toBe("none");
  expect(await problemsOf(stageRecipe({ model: modelWith(model), stages, phases }))).toMatch(/line 1: The token/);
  expect(await problemsOf(stageRecipe({ model: modelWith(model), phases }))).toBe("none");
});

const ROWS = questions("q", 2);
const AS_LINES = ROWS.map((row) => JSON.stringify(row)).join("\r\n");

test.each([
  ["lines in a .json file", "a.json", { "a.json": AS_LINES }],
  ["a list in a .jsonl file", "a.jsonl", { "a.jsonl": `\ufeff\n ${JSON.stringify(ROWS)}` }],
  ["a gzipped list", "a.json.gz", { "a.json.gz": gzipSync(JSON.stringify(ROWS, null, 2)) }],
  [
    "a folder with a list, one row and a description",
    "set",
    {
      "set/a.json": [ROWS[0]],
      "set/b.json": JSON.stringify(ROWS[1], null, 2),
      "set/dataset_info.json": JSON.stringify({ features: { text: "string" } }, null, 2),
    },
  ],
])("%s gives the rows", async (_, train, files) => {
  const read = await prepared(stageRecipe({ stages: [{ name: "one", train }], files, phases }));
  expect(read.map(({ id, label }) => `${id} ${label}`)).toEqual(["q0 yes", "q1 no"]);
});

test("a bad entry of a list is named", async () => {
  const chain = stageRecipe({ stages: [{ name: "one", train: "a.json" }], files: { "a.json": [ROWS[0], 7] }, phases });
  expect(await problemsOf(chain)).toMatch(/a.json, entry 2: it is 7, but must be an object/);
});
