// transformers rebuilds the tokenizers of some classes, whatever their files say.
import { join } from "node:path";
import { expect, test } from "vitest";
import { ChatTokenizer, TextTokenizer } from "../../src/core/chat/tokenizer.js";
import { chatRows } from "../../src/core/rows.js";
import { json, write } from "../helpers/files.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { assistant, sentencePiece, stock, user } from "./helpers.js";

const TEXTS = [
  "Sales of  12 rose\n\n\n345 times, and IT'S (up)\n\nto   7",
  " cafe\u0301 up<|im_end|>up <extra> up<|pad|> 😀",
  // Long enough for the cache, which the models share.
  "It rose by  12 in   2019. ".repeat(100),
];

function changed(type, config, edit) {
  const folder = tinyModel({ config: { model_type: type, vocab_size: 2000 } });
  // Other types would refuse Qwen3's settings.
  if (!/^(llama|qwen[23])$/.test(type)) write(join(folder, "config.json"), { model_type: type });
  write(join(folder, "tokenizer_config.json"), { ...json(folder, "tokenizer_config.json"), ...config });
  write(join(folder, "tokenizer.json"), edit(json(folder, "tokenizer.json")));
  return folder;
}

/** As SmolLM2's file does. It has a token for two spaces, as real vocabularies do. */
function splittingDigits({ model, pre_tokenizer: words, ...file }) {
  const pretokenizers = [{ type: "Digits", individual_digits: true }, words];
  const more = model.vocab.ĠĠ ? {} : { vocab: { ...model.vocab, ĠĠ: 1024 }, merges: [["Ġ", "Ġ"], ...model.merges] };
  return { ...file, model: { ...model, ...more }, pre_tokenizer: { type: "Sequence", pretokenizers } };
}

const added = (...contents) =>
  Object.fromEntries(
    contents.map(([id, content, more]) => [id, { content, special: true, normalized: false, ...more }]),
  );
const LISTED = added([0, "<|endoftext|>"], [2, "<|im_end|>", { rstrip: true }], [1025, "<extra>", { lstrip: true }]);

const MODELS = [
  ...[
    "GPT2Tokenizer",
    "GPT2TokenizerFast",
    "GPTNeoXTokenizer",
    "Qwen2Tokenizer",
    "LlamaTokenizerFast",
    "PreTrainedTokenizerFast",
    undefined,
  ].flatMap((name) => ["llama", "qwen2", "qwen3"].map((type) => [type, { tokenizer_class: name }, splittingDigits])),
  ...[undefined, "GPT2Tokenizer", "PreTrainedTokenizerFast"].flatMap((name) =>
    "gpt2 opt phi gpt_neox olmo olmo2 falcon bloom granite stablelm gpt_bigcode qwen3_moe qwen3_5 cohere"
      .split(" ")
      .map((type) => [type, { tokenizer_class: name }, splittingDigits]),
  ),
  ["bloom", { tokenizer_class: "BloomTokenizerFast" }, splittingDigits],
  ["codegen", { tokenizer_class: "CodeGenTokenizer" }, splittingDigits],
  ...["mistral", "mixtral", "phi3", "gemma"].map((type) => [
    type,
    { tokenizer_class: "LlamaTokenizer" },
    sentencePiece,
  ]),
  ...["gemma", "gemma2", "gemma3_text"].flatMap((type) =>
    [undefined, "GemmaTokenizer"].map((name) => [type, { tokenizer_class: name }, sentencePiece]),
  ),
  ["llama", { tokenizer_class: "GPT2Tokenizer", add_prefix_space: true }, splittingDigits],
  ["llama", { tokenizer_class: "GPT2Tokenizer", added_tokens_decoder: LISTED }, splittingDigits],
  ["llama", { added_tokens_decoder: LISTED }, splittingDigits],
  ["llama", { pad_token: "<|pad|>", additional_special_tokens: ["<extra>"] }, splittingDigits],
  ...[
    {},
    { legacy: true },
    { add_prefix_space: false },
    { tokenizer_class: "CodeLlamaTokenizer" },
    { tokenizer_class: undefined },
  ].map((more) => ["llama", { tokenizer_class: "LlamaTokenizer", ...more }, sentencePiece]),
];

test("ids equal transformers' own, for every class of tokenizer", async () => {
  const folders = MODELS.map((model) => changed(...model));
  const { ids } = await stock({ ids: folders.map((folder) => ({ folder, texts: TEXTS })) });
  for (const [place, folder] of folders.entries()) {
    const tokenizer = await TextTokenizer.open(folder);
    const ours = await Promise.all(TEXTS.map((text) => tokenizer.encode(text)));
    expect.soft(ours, JSON.stringify(MODELS[place])).toEqual(ids[place]);
  }
});

test("a label's probability is asked for the tokens that it is trained as", async () => {
  const tokenizer = await ChatTokenizer.open(changed("llama", { tokenizer_class: "LlamaTokenizer" }, sentencePiece));
  const [{ tokens, firstTarget }] = await chatRows({ id: "1", messages: [user("?"), assistant("up")] }, tokenizer);
  const answer = await tokenizer.encodeAnswer("up");
  expect(answer).toEqual([...tokens.subarray(firstTarget, -1)]);
  expect(answer).not.toEqual(await tokenizer.encode("up"));
});
