// A checkpoint's tokenizer files, read as transformers reads them.
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { pickBy, takeWhile } from "es-toolkit";
import { z } from "zod";
import { GENERATION_FILE, namedTemplateFiles, TEMPLATE_FILE } from "../../engines/checkpoint/files.js";
import { InputError } from "../../support/errors.js";
import { readJson, readText } from "../../support/files/text-files.js";
import { hasByteLevelClass, tokenizerClass } from "./tokenizer-classes.js";

export const TOKENIZER_CONFIG_FILE = "tokenizer_config.json";

const flag = z.boolean().default(false);
const addedToken = z
  .object({
    content: z.string(),
    single_word: flag,
    lstrip: flag,
    rstrip: flag,
    normalized: z.boolean().optional(),
    special: flag,
  })
  .transform((token) => ({ ...token, normalized: token.normalized ?? !token.special }));
const namedToken = z.preprocess(
  (value) => ({ ...(typeof value === "string" ? { content: value } : Object(value)), special: true }),
  addedToken,
);
const tokenizerFile = z.looseObject({
  added_tokens: z.array(z.looseObject({ id: z.int(), content: z.string() })).default([]),
  model: z.looseObject({}),
});
const tokenizerConfig = z.looseObject({
  tokenizer_class: z.string().nullish(),
  add_prefix_space: z.boolean().nullish(),
  legacy: z.boolean().nullish(),
  add_bos_token: z.boolean().nullish(),
  added_tokens_decoder: z.record(z.string(), addedToken).optional(),
  chat_template: z.union([z.string(), z.array(z.object({ name: z.string(), template: z.string() }))]).nullish(),
});
const generationConfig = z.looseObject({ eos_token_id: z.union([z.int(), z.array(z.int())]).nullish() });
const modelConfig = generationConfig.extend({
  model_type: z.string().optional(),
  tokenizer_class: z.string().nullish(),
  vocab_size: z.int().optional(),
  text_config: z.looseObject({ vocab_size: z.int().optional() }).nullish(),
});
const postProcessor = z.looseObject({
  single: z.array(z.looseObject({ SpecialToken: z.looseObject({ id: z.string() }).optional() })).default([]),
  get processors() {
    return z.array(postProcessor).default([]);
  },
});

type AddedToken = z.output<typeof addedToken>;

export interface TokenizerFiles {
  /** In the form of tokenizer.json, with all that transformers changes. */
  definition: string;
  /** The spellings of the special tokens. */
  special: string[];
  /** Such as `eos_token`. */
  names: Record<string, string>;
  /** The rows of the model's embedding. */
  vocabulary: number;
  /** What transformers puts before a text, such as BOS. */
  start: string[];
  modelType: string;
}

async function read<Shape>(folder: string, file: string, shape: z.ZodType<Shape>): Promise<Shape> {
  const path = join(folder, file);
  const { data, error } = shape.safeParse(existsSync(path) ? await readJson(path) : {});
  if (!error) return data;
  const [issue] = error.issues;
  throw new InputError(`${path} isn't a tokenizer's file: ${issue?.path.join(".")} is wrong. ${issue?.message}.`);
}

/** A token of the vocabulary keeps its id there. The others follow it, in order. */
function numbered(tokens: Iterable<AddedToken>, vocab: unknown): (AddedToken & { id: number })[] {
  const ids = new Map<string, number>(
    Array.isArray(vocab) ? vocab.map(([piece], id) => [piece, id]) : Object.entries(Object(vocab)),
  );
  let next = ids.size;
  return [...tokens].map((token) => ({ ...token, id: ids.get(token.content) ?? next++ }));
}

/** The special tokens that come before the text itself. */
function startOf({ single, processors }: z.output<typeof postProcessor>): string[] {
  const leading = takeWhile(single, ({ SpecialToken: token }) => token !== undefined);
  return [...leading.flatMap(({ SpecialToken: token }) => token?.id ?? []), ...processors.flatMap(startOf)];
}

/** In place of tokenizer.json, which older repositories such as OPT's lack. */
async function fromOlderFiles(folder: string, isByteLevel: boolean): Promise<z.output<typeof tokenizerFile>> {
  if (!isByteLevel || !["vocab.json", "merges.txt"].every((file) => existsSync(join(folder, file)))) {
    throw new InputError(
      `${folder} has no tokenizer.json, and other forms such as tokenizer.model aren't read. In a folder of your own ` +
        "that has the model, write one with transformers, sentencepiece and protobuf installed: " +
        "AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)",
    );
  }
  const vocab = await read(folder, "vocab.json", z.record(z.string(), z.int()));
  const lines = (await readText(join(folder, "merges.txt"))).split(/\r?\n/);
  const merges = lines.filter((line) => line && !line.startsWith("#version"));
  return { added_tokens: [], model: { vocab, merges } };
}

export async function readTokenizerFiles(folder: string): Promise<TokenizerFiles> {
  const config = await read(folder, TOKENIZER_CONFIG_FILE, tokenizerConfig);
  const model = await read(folder, "config.json", modelConfig);
  const modelType = model.model_type ?? "";
  const declared = config.tokenizer_class || model.tokenizer_class || "";
  const hasTokenizerJson = existsSync(join(folder, "tokenizer.json"));
  const file = hasTokenizerJson
    ? await read(folder, "tokenizer.json", tokenizerFile)
    : await fromOlderFiles(folder, hasByteLevelClass(modelType, declared));
  const isByteLevel = JSON.stringify([file.pre_tokenizer, file.decoder]).includes('"ByteLevel"');
  const knownClass = tokenizerClass(modelType, declared, isByteLevel);

  // added_tokens_decoder takes the place of two older files.
  const listed = config.added_tokens_decoder;
  const map = await read(folder, "special_tokens_map.json", z.looseObject({}));
  const older = listed ? {} : await read(folder, "added_tokens.json", z.record(z.string(), z.int()));
  const settings: Record<string, unknown> = {
    ...knownClass?.names,
    ...map,
    ...(listed ? config : { ...config, ...map }),
  };
  const tokensIn = (values: unknown[]): AddedToken[] =>
    values.flatMap((value) => namedToken.safeParse(value).data ?? []);
  const named = Object.entries(pickBy(settings, (_, key) => key.endsWith("_token"))).flatMap(([key, value]) =>
    tokensIn([value]).map((token) => [key, token] as const),
  );
  const unnamed = [settings.additional_special_tokens, settings.extra_special_tokens].flatMap((group) =>
    tokensIn(Object.values(group ?? {})),
  );

  const inFile = [...Object.entries(older).map(([content, id]) => ({ id, content })), ...file.added_tokens]
    .sort((a, b) => a.id - b.id)
    .flatMap((token) => addedToken.safeParse(token).data ?? []);
  const added = new Map(
    [...(knownClass && listed ? [] : inFile), ...Object.values(listed ?? {})].map((token) => [token.content, token]),
  );
  for (const token of [...named.map(([, entry]) => entry), ...unnamed]) {
    if (!added.has(token.content)) added.set(token.content, token);
  }
  const { vocab, merges } = file.model;
  const steps = knownClass?.steps(config);
  const names = Object.fromEntries(named.map(([key, { content }]) => [key, content]));
  const processor = postProcessor.safeParse(file.post_processor).data;
  // add_bos_token counts only where there is no tokenizer.json.
  const configuredStart = !hasTokenizerJson && config.add_bos_token && names.bos_token ? [names.bos_token] : [];
  return {
    definition: JSON.stringify({
      ...file,
      ...(steps && { ...steps, model: { type: "BPE", ...steps.model, vocab, merges } }),
      added_tokens: numbered(added.values(), vocab),
      // A template writes its own special tokens, and a post-processor would trim the offsets that mark a turn.
      ...{ post_processor: null, truncation: null, padding: null },
    }),
    special: [...added.values()].flatMap(({ content, special }) => (special && content ? content : [])),
    names,
    vocabulary: model.text_config?.vocab_size ?? model.vocab_size ?? Infinity,
    start: processor ? startOf(processor) : configuredStart,
    modelType,
  };
}

/** Those in tokenizer_config.json, by name. */
export async function readConfiguredTemplates(folder: string): Promise<Map<string, string>> {
  const { chat_template: configured } = await read(folder, TOKENIZER_CONFIG_FILE, tokenizerConfig);
  const named = typeof configured === "string" ? [{ name: "default", template: configured }] : configured;
  return new Map(configured ? named?.map(({ name, template }) => [name, template]) : []);
}

/** By name. chat_template.jinja hides all those in tokenizer_config.json. */
export async function readTemplates(folder: string): Promise<Map<string, string>> {
  const templates = new Map<string, string>();
  for (const file of [TEMPLATE_FILE, ...(await namedTemplateFiles(folder))]) {
    if (!existsSync(join(folder, file))) continue;
    templates.set(file === TEMPLATE_FILE ? "default" : basename(file, ".jinja"), await readText(join(folder, file)));
  }
  return templates.has("default") ? templates : new Map([...(await readConfiguredTemplates(folder)), ...templates]);
}

/** What stock `generate` starts from, which is config.json where there is no generation config. */
export async function readGeneration(folder: string): Promise<{ settings: object; stopTokens: number[] }> {
  const { bos_token_id, pad_token_id, eos_token_id } = await read(folder, "config.json", modelConfig);
  const settings = existsSync(join(folder, GENERATION_FILE))
    ? await read(folder, GENERATION_FILE, generationConfig)
    : { bos_token_id, pad_token_id, eos_token_id };
  return { settings, stopTokens: [settings.eos_token_id ?? []].flat() };
}
