// What the controller may ask of an engine. Engines own tensors and nothing else.
import { GainchainError, InputError } from "../support/errors.js";

export type Dtype = "float32" | "bfloat16" | "float16";

/** 4-bit NormalFloat, in blocks of 64, as bitsandbytes computes it. */
export type Quantization = "nf4";

/** A whole checkpoint, named so that no other can be taken for it. */
export interface PinnedBase {
  /** An absolute folder, or a Hub id with or without `@revision`. */
  source: string;
  /** The Hub commit; null for a folder. */
  revision: string | null;
  /** Changes whenever the weights, config or tokenizer do, and not when a folder moves. */
  digest: string;
}

/** What a checkpoint's folder can't tell an engine. Only the torch engine takes any of it. */
export interface Loading {
  /** For an adapter checkpoint or an exact state: the folder of the whole checkpoint that it applies to. */
  base?: string | undefined;
  /** The exact state whose changes go on that base: the checkpoint itself, or the one under an adapter. */
  changes?: string | undefined;
  /** Quantises the linear layers of that whole checkpoint, less its head. */
  quantization?: Quantization | undefined;
}

export interface OpenedCheckpoint extends Loading {
  folder: string;
}

/** The `ttt_*` keys of a checkpoint's config. */
export interface TttConfig {
  layers: number[];
  chunk: number;
  rate: number;
  projection: boolean;
  target: "hidden_states" | "input_embed";
  updateCap: number | null;
}

export interface LoraConfig {
  rank: number;
  alpha: number;
  layers: number[];
  modules: string[];
}

export interface PhaseSetup {
  seed: number;
  lora: LoraConfig | null;
  /** All the TTT layers that the model has from now on. New layers start at K = 0, and unlisted ones are removed. */
  ttt: TttConfig | null;
  /** The tensors that train, besides the adapters. */
  tensors: string[] | "all";
  /** Starts new TTT modules as a memory of the next token, scaled on the opening tokens, in place of K = 0. */
  tttStart?: "next-token";
  /** The layers whose down projections `ridgeStep` writes, in place of an optimiser. `tensors` names them too. */
  ridge?: number[];
  /** Trains a new key/value prefix of this many positions, which starts as that of the opening tokens. */
  prefix?: number;
  /** Keeps a teacher: a copy of the adapters that moves this share of the way to them with each `optimStep`. */
  teacherRate?: number;
}

/** Where a row's fast weights start. By default they are those that the checkpoint carries, if it has any. */
export interface FastWeightStart {
  /** Documents that are read first, in order. The row gets the fast weights that they leave, and doesn't attend to them. */
  earlier?: Int32Array[];
  /** Starts without the fast weights that the checkpoint carries. */
  fresh?: boolean;
}

export function tokensRead({ tokens, earlier = [] }: FastWeightStart & { tokens: Int32Array }): number {
  return earlier.reduce((total, { length }) => total + length, tokens.length);
}

export interface RidgeWrite {
  rate: number;
  damping: number;
}

/** Target i asks for `tokens[i]` after the row's tokens up to and including `positions[i]`. */
export interface Targets {
  positions: Int32Array;
  tokens: Int32Array;
}

export type TrainingRow = FastWeightStart &
  (
    | { tokens: Int32Array; targets: Targets & { weights: Float32Array } }
    | { tokens: Int32Array; nextTokenWeight: number }
  );

/** Without `targets`, every next token is one. */
export interface ScoredRow extends FastWeightStart {
  tokens: Int32Array;
  targets?: Targets;
}

export interface OptimSettings {
  /** The TTT modules take `ttt` where it is given. */
  rates: { default: number; ttt?: number };
  /** Applies to matrices, not to norms or biases. */
  weightDecay: number;
  clip: number | null;
  /**
   * The most that the TTT modules' step may change the loss, to first order. Each module has an equal share, and its
   * rate is held to that share over Σ √v̂, where v̂ is Adam's second moment. They are then outside the clip and its norm.
   */
  tttStepLimit?: number | undefined;
}

export interface SamplingParams {
  samples: number;
  maxNewTokens: number;
  /** Zero is greedy. */
  temperature: number;
  topP: number;
  stopTokens: number[];
  /** Continuations to score after every prompt. */
  given: number[][];
}

/** A JSON schema that a reply must keep to. */
export interface Schema {
  json: string;
  /** A string is ended after this many tokens, where the schema allows it. By default 512. */
  stringTokens?: number | undefined;
  /** The model's tokenizer.json, and the token that follows a finished reply. */
  vocabulary: { definition(): Promise<string>; endToken: number };
}

export interface Prompt extends FastWeightStart {
  tokens: Int32Array;
  seed: number;
  schema?: Schema | undefined;
  /** A later prompt will go on from this one, so an engine may keep each turn in its prefix cache. */
  continues?: boolean;
}

/** What only a served request can ask for. */
export interface LogitControls {
  /** Added to the log-probabilities of these tokens. */
  bias?: [token: number, size: number][] | undefined;
  presencePenalty?: number | undefined;
  frequencyPenalty?: number | undefined;
  /** Asks for each token's log-probability, and for this many of the likeliest beside it. */
  logprobs?: number | undefined;
}

export interface DecodeRequest extends Prompt {
  id: number;
  /** The first stop token is the one that ends a turn. */
  decoding: SamplingParams & LogitControls;
  /** Only prompts with the same salt share entries of the prefix cache. */
  cacheSalt?: string;
}

/** One sample's new tokens. */
export interface OutputDelta {
  id: number;
  sample: number;
  tokens: number[];
  /** The model's raw ones, before any logit bias, penalty, schema or temperature. */
  logprobs: { logprob: number; top: [token: number, logprob: number][] }[];
  hasEnded: boolean;
  /** How many of the prompt's tokens weren't cached. */
  computed: number;
}

export interface Serving {
  /**
   * Advances the open batch: admits new prompts, drops whole prompts or single samples, prefills a part of what
   * waits, and decodes a few tokens of every sample. A call that fails, or changes the weights, ends them all.
   */
  decode(admit: DecodeRequest[], drop: [id: number, sample: number | null][]): Promise<OutputDelta[]>;
  /** As `scoreTop`, but each position has one more entry, first: its token of `next`. */
  scorePrompts(
    rows: { tokens: Int32Array; positions: Int32Array; next: Int32Array }[],
    count: number,
  ): ReturnType<Scorer["scoreTop"]>;
  /**
   * After `beginPhase`: from now on, calls have this slot's trained tensors, optimiser and open prompts. A new
   * slot starts as the phase did. The slot null stays so, and must not be trained.
   */
  useSlot(name: string | null): Promise<void>;
  /** Frees a slot, and uses the slot null. */
  dropSlot(name: string): Promise<void>;
}

export interface Sampled {
  /** Each sample includes its stop token, if it reached one. */
  samples: number[][];
  /** The log-probability of each given continuation. */
  given: Float64Array;
}

export interface CallOptions {
  /** Ends the call with a StoppedError. */
  signal?: AbortSignal;
  /** Gets the number of the call's tokens done so far. */
  onProgress?: (tokens: number) => void;
}

/** All are on unless set to false. */
export interface Switches {
  fastWeights?: boolean;
  /**
   * Off, the adapters are as the phase found them: absent, or as the loaded checkpoint has them. `teacher` takes the
   * teacher's in their place.
   */
  adapters?: boolean | "teacher";
  prefix?: boolean;
}

export interface ExportRequest {
  /** An empty folder for the checkpoint. */
  folder: string;
  dtype: Dtype;
  /** An empty folder for the adapter in PEFT's format, and the name of the model it applies to. */
  adapter?: { folder: string; base: string };
  /** Whether unchanged shards may be hard links to the parent's. */
  link: boolean;
  /** Asks for an adapter checkpoint, which holds only what differs from this base. */
  base?: PinnedBase;
  /** Asks for an exact state, of an engine that has `writeWhole`. Its base, unless the run wrote the parent, or the parent has one. */
  exact?: PinnedBase;
  /** False leaves the TTT modules out of a whole checkpoint. */
  fastWeights?: boolean;
}

export interface ExportResult {
  /** The share of the change in the weights that the model has when it is loaded from these files. */
  updateKept: number | null;
  /** For each file that is the parent's, its name there. */
  linked?: Record<string, string>;
}

export interface WholeRequest {
  /** The folders of an exact state and of its base. */
  state: string;
  base: string;
  /** An empty folder for the checkpoint. */
  folder: string;
}

export interface WholeWritten {
  /** The share of the state's change to its base that survived rounding. */
  updateKept: number | null;
  /** The norm of what rounding did to the changed tensors, over their norm. */
  distance: number | null;
  /** The hashes that were taken as files were written. */
  sha256: Record<string, string>;
}

export interface EngineInfo {
  device: string;
  precision: string;
  threads: number;
  /** Counted over all nodes. */
  processes: number;
  gpus: { name: string; bytes: number }[];
  versions: Record<string, string>;
}

/** What every engine has, whichever of the three parts below it offers. */
export interface BaseEngine {
  readonly info: EngineInfo;
  /** Opens a Hugging Face checkpoint, with any TTT layers, prefix and carried fast weights. Stopping it closes the engine. */
  load(folder: string, options?: CallOptions & Loading): Promise<void>;
  /** After an OutOfMemoryError: trades speed for memory and says how, or returns null if it can't. */
  reduceMemory(): Promise<string | null>;
  /** The most bytes that its first process has held: of tensors on a GPU, and in all on the CPU. */
  peakMemory(): Promise<number>;
  close(): Promise<void>;
}

export interface Scorer extends BaseEngine {
  /** Each target's log-probability. */
  score(rows: ScoredRow[], options?: CallOptions & Switches): Promise<Float32Array[]>;
  /** The `count` likeliest next tokens at each position, position by position. */
  scoreTop(
    rows: { tokens: Int32Array; positions: Int32Array }[],
    count: number,
    options?: CallOptions & Switches,
  ): Promise<{ tokens: Int32Array; logprobs: Float32Array }[]>;
}

/** Only core/generate calls `sample` and `serving.decode`. */
export interface Sampler extends BaseEngine {
  /** Prefills each prompt once, however many samples and given continuations there are. */
  sample(prompts: Prompt[], decoding: SamplingParams, options?: CallOptions & Switches): Promise<Sampled[]>;
  /** The positions that the loaded model has, unless it can read past its context. GPT-2, for one, can't. */
  positionLimit?(): Promise<number | undefined>;
  /** Throws a SchemaError if no reply can be held to it. */
  checkSchema?(schema: Schema): Promise<void>;
  serving?: Serving;
}

export interface Trainer extends BaseEngine {
  /**
   * Attaches what this phase trains, and a fresh optimiser. Once per `load`. Some setups start from `opening` tokens.
   * Adapters continue those that the checkpoint came with. `merges` says that the phase will end in an exact state.
   */
  beginPhase(setup: PhaseSetup, opening?: Int32Array, merges?: boolean): Promise<{ trainedValues: number }>;
  /** Adds the gradient of −Σ weight · log p(token), and returns each row's part of that sum. */
  forwardBackward(rows: TrainingRow[], options?: CallOptions): Promise<Float64Array>;
  discardGradients(): Promise<void>;
  /** Clips, applies AdamW and returns the norm before clipping. Applies nothing if that isn't finite. */
  optimStep(settings: OptimSettings): Promise<number>;
  /**
   * Adds the rows since the last step to ridge's sums, and returns their gradient's norm. With `write`, it then solves
   * for the down projections, and B starts again. Does nothing if the norm isn't finite.
   */
  ridgeStep?(write: RidgeWrite | null): Promise<number>;
  /** From now on documents start from `scale` times the sum of the fast weights that these leave. `fold` puts that into the slow weights. */
  carryFastWeights?(
    rows: { tokens: Int32Array }[],
    how: { scale: number; fold: boolean },
    options?: CallOptions,
  ): Promise<void>;
  /** The norm of the phase's change to the checkpoint's weights, over the norm of the tensors that it changes. */
  relativeChange(): Promise<number>;
  /**
   * Moves what the phase trains back towards the loaded checkpoint, keeping `share` of the change in each weight. An
   * adapter's B is scaled, as is a new K; its A and a new P stay. A continued adapter becomes the nearest of its rank.
   */
  blend(share: number): Promise<void>;
  /** One safetensors file with `value/`, `exp_avg/`, `exp_avg_sq/` and `step/` before each trained tensor's name, and any `teacher/`. */
  saveState(file: string): Promise<void>;
  loadState(file: string): Promise<void>;
  /** Stopping it closes the engine. */
  exportCheckpoint(request: ExportRequest, options?: CallOptions): Promise<ExportResult>;
  /** Makes a whole checkpoint from files alone, and leaves the loaded model as it is. Stopping it closes the engine. */
  writeWhole?(request: WholeRequest, options?: CallOptions): Promise<WholeWritten>;
}

/** Every engine can score and sample. */
export type InferenceEngine = Scorer & Sampler;

/** The torch and tfjs engines also train. */
export type Engine = InferenceEngine & Trainer;

/** Throws unless the engine can train. */
export function trainable(engine: InferenceEngine): Engine {
  if ("forwardBackward" in engine) return engine as Engine;
  throw new InputError("The onnx engine can't train. Use torch or tfjs.");
}

/** The engine died. A new one may succeed. */
export class EngineCrashError extends GainchainError {
  override name = "EngineCrashError";
}

/** The engine was ended because it made no progress. */
export class EngineHangError extends EngineCrashError {
  override name = "EngineHangError";
}

export class SchemaError extends InputError {
  override name = "SchemaError";

  constructor(reason: string) {
    super(`A reply can't be held to this schema: ${reason}`);
  }
}

export class NotFiniteError extends GainchainError {
  override name = "NotFiniteError";
}

/** The engine lives on, but holds part of the failed call's gradient. */
export class OutOfMemoryError extends GainchainError {
  override name = "OutOfMemoryError";
}
