// For these classes, transformers 5 takes only the vocabulary and the merges from tokenizer.json, and builds the other
// steps itself. So SmolLM2, a GPT2Tokenizer, doesn't split digits as its file says.

interface ClassSettings {
  add_prefix_space?: boolean | null | undefined;
  legacy?: boolean | null | undefined;
}

interface TokenizerClass {
  /** Special tokens that it has unless tokenizer_config.json names others. */
  names: Record<string, string>;
  /** In the form of tokenizer.json. `model` lacks the vocabulary and the merges. */
  steps(settings: ClassSettings): { model: object; normalizer: object | null; pre_tokenizer: object; decoder: object };
}

const END = "<|endoftext|>";
const NFC = { type: "NFC" };
const QWEN_WORDS = String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;
const QWEN_3_5_WORDS = String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;

function byteLevel({ add_prefix_space: space }: ClassSettings, splitsWords = true): object {
  return { type: "ByteLevel", add_prefix_space: space ?? false, trim_offsets: false, use_regex: splitsWords };
}

const gpt2: TokenizerClass = {
  names: { unk_token: END, bos_token: END, eos_token: END },
  steps: (settings) => ({ model: {}, normalizer: null, pre_tokenizer: byteLevel(settings), decoder: byteLevel({}) }),
};

const gptNeoX: TokenizerClass = {
  names: { ...gpt2.names, pad_token: "<|padding|>" },
  steps: (settings) => ({ ...gpt2.steps(settings), normalizer: NFC }),
};

function qwen(pattern: string): TokenizerClass {
  return {
    names: { unk_token: END, eos_token: END, pad_token: END },
    steps(settings) {
      const words = { type: "Split", pattern: { Regex: pattern }, behavior: "Isolated", invert: false };
      const pretokenizers = [words, byteLevel(settings, false)];
      return { ...gptNeoX.steps(settings), pre_tokenizer: { type: "Sequence", pretokenizers } };
    },
  };
}

const cohere: TokenizerClass = {
  names: {
    ...{ unk_token: "<UNK>", bos_token: "<BOS_TOKEN>", eos_token: "<|END_OF_TURN_TOKEN|>", pad_token: "<PAD>" },
    ...{ cls_token: "<CLS>", sep_token: "<SEP>", mask_token: "<MASK_TOKEN>" },
  },
  steps(settings) {
    const pretokenizers = [{ type: "Digits", individual_digits: true }, byteLevel(settings)];
    return { ...gptNeoX.steps(settings), pre_tokenizer: { type: "Sequence", pretokenizers } };
  },
};

const PIECES_TO_TEXT = [
  { type: "Replace", pattern: { String: "▁" }, content: " " },
  { type: "ByteFallback" },
  { type: "Fuse" },
];

const gemma: TokenizerClass = {
  names: { unk_token: "<unk>", bos_token: "<bos>", eos_token: "<eos>", pad_token: "<pad>", mask_token: "<mask>" },
  steps: () => ({
    model: { fuse_unk: true, byte_fallback: true, unk_token: "<unk>" },
    normalizer: { type: "Replace", pattern: { String: " " }, content: "▁" },
    pre_tokenizer: { type: "Split", pattern: { String: " " }, behavior: "MergedWithPrevious", invert: false },
    decoder: { type: "Sequence", decoders: PIECES_TO_TEXT },
  }),
};

const llama: TokenizerClass = {
  names: { unk_token: "<unk>", bos_token: "<s>", eos_token: "</s>" },
  steps({ add_prefix_space: space, legacy }) {
    const scheme = space === false ? "never" : legacy ? "always" : "first";
    const decoders = [
      ...PIECES_TO_TEXT,
      ...(space === false ? [] : [{ type: "Strip", content: " ", start: 1, stop: 0 }]),
    ];
    return {
      model: { fuse_unk: true, byte_fallback: true },
      normalizer: null,
      pre_tokenizer: { type: "Metaspace", replacement: "▁", prepend_scheme: scheme, split: false },
      decoder: { type: "Sequence", decoders },
    };
  },
};

const codeLlama: TokenizerClass = { ...llama, steps: (settings) => llama.steps({ ...settings, legacy: false }) };

const CLASSES = new Map([
  ["GPT2Tokenizer", gpt2],
  ["CodeGenTokenizer", gpt2],
  ["GPTNeoXTokenizer", gptNeoX],
  ["Qwen2Tokenizer", qwen(QWEN_WORDS)],
  ["Qwen3_5Tokenizer", qwen(QWEN_3_5_WORDS)],
  ["CohereTokenizer", cohere],
  ["GemmaTokenizer", gemma],
  ["LlamaTokenizer", llama],
  ["CodeLlamaTokenizer", codeLlama],
]);

const AS_IN_FILE = "TokenizersBackend";

function byType(types: Record<string, string>): Map<string, string> {
  return new Map(
    Object.entries(types).flatMap(([name, list]) => list.split(/\s+/).map((type) => [type, name] as const)),
  );
}

/** The class of a type of model, where its files name none. */
const USUAL = byType({
  GPT2Tokenizer: "codegen dbrx emu3 gpt2 gpt_neo gptj jais2 opt phi starcoder2",
  GPTNeoXTokenizer: "falcon_mamba gpt_neox mamba mamba2 mpt olmo olmoe rwkv xlstm",
  Qwen2Tokenizer: "qwen2_moe qwen3 qwen3_moe qwen3_next",
  Qwen3_5Tokenizer: "qwen3_5_text qwen4 qwen4_moe qwen4_moe_text qwen4_text",
  CohereTokenizer: "cohere cohere2",
  GemmaTokenizer: "gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text recurrent_gemma zaya",
});

/** The class of a type of model, whichever its files name. */
const IMPOSED = byType({
  Qwen2Tokenizer: "qwen2",
  Qwen3_5Tokenizer: "qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen4_exp",
  [AS_IN_FILE]: `mistral mixtral ministral ministral3 phi3 phimoe stablelm persimmon fuyu gpt_bigcode jamba nemotron
    olmo2 olmo3 olmo_hybrid flex_olmo glm glm4 glm4_moe glm4_moe_lite granite granitemoe granitemoehybrid granitemoeshared
    ernie4_5 ernie4_5_moe hyperclovax internlm3 iquestcoder minicpm3 minimax_m2 kimi_linear mimo_v2_flash modernbert-decoder`,
});

/** The class that AutoTokenizer picks. Undefined where tokenizer.json is used as it is. */
export function tokenizerClass(modelType: string, declared: string, isByteLevel: boolean): TokenizerClass | undefined {
  const picked = CLASSES.get(IMPOSED.get(modelType) ?? (declared.replace(/Fast$/, "") || USUAL.get(modelType)) ?? "");
  return picked === llama && isByteLevel ? undefined : picked;
}

/** For a folder that has only vocab.json and merges.txt, which don't say how a text is split. */
export function hasByteLevelClass(modelType: string, declared: string): boolean {
  const picked = tokenizerClass(modelType, declared, true);
  return picked !== undefined && JSON.stringify(picked.steps({}).decoder).includes("ByteLevel");
}
