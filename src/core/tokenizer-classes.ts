// For these classes, transformers 5 takes only the vocabulary and the merges from tokenizer.json, and builds the other
// steps itself. So SmolLM2, a GPT2Tokenizer, doesn't split digits as its file says.

export interface ClassSettings {
  add_prefix_space?: boolean | null | undefined;
  legacy?: boolean | null | undefined;
}

export interface TokenizerClass {
  /** Special tokens that it has unless tokenizer_config.json names others. */
  names: Record<string, string>;
  /** In the form of tokenizer.json. `model` lacks the vocabulary and the merges. */
  steps(settings: ClassSettings): { model: object; normalizer: object | null; pre_tokenizer: object; decoder: object };
}

const END = "<|endoftext|>";
const NFC = { type: "NFC" };
const QWEN_WORDS = String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;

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

const qwen2: TokenizerClass = {
  names: { unk_token: END, eos_token: END, pad_token: END },
  steps(settings) {
    const words = { type: "Split", pattern: { Regex: QWEN_WORDS }, behavior: "Isolated", invert: false };
    const pretokenizers = [words, byteLevel(settings, false)];
    return { ...gptNeoX.steps(settings), pre_tokenizer: { type: "Sequence", pretokenizers } };
  },
};

const llama: TokenizerClass = {
  names: { unk_token: "<unk>", bos_token: "<s>", eos_token: "</s>" },
  steps({ add_prefix_space: space, legacy }) {
    const scheme = space === false ? "never" : legacy ? "always" : "first";
    const decoders = [
      { type: "Replace", pattern: { String: "▁" }, content: " " },
      { type: "ByteFallback" },
      { type: "Fuse" },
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
  ["GPTNeoXTokenizer", gptNeoX],
  ["Qwen2Tokenizer", qwen2],
  ["LlamaTokenizer", llama],
  ["CodeLlamaTokenizer", codeLlama],
]);

/** The class that AutoTokenizer picks. Undefined where tokenizer.json is used as it is. */
export function tokenizerClass(
  modelType: string | undefined,
  declared: string | undefined,
  isByteLevel: boolean,
): TokenizerClass | undefined {
  if (modelType === "qwen2" || (modelType === "qwen3" && !declared)) return qwen2;
  const found = CLASSES.get(declared?.replace(/Fast$/, "") ?? "");
  return found === llama && isByteLevel ? undefined : found;
}
