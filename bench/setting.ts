// What every measurement of one benchmark run shares: a model with random weights, a row, and the peer.
import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import { range } from "es-toolkit";
import { execa } from "execa";
import { layeredPython } from "../scripts/layered-python.js";
import { Display } from "../src/cli/display.js";
import type { Engine, EngineInfo } from "../src/engines/contract.js";
import { type ModelConfig, readModelConfig } from "../src/engines/model-config.js";
import { openEngine } from "../src/engines/open.js";
import { type EngineSettings, engineSettings } from "../src/engines/settings.js";
import { ensurePython } from "../src/engines/torch/python.js";
import type { Job } from "../src/support/job.js";
import { cacheFolder, packageFolder } from "../src/support/places.js";
import { draw } from "../src/support/random.js";

const PEERS = join(packageFolder, "bench", "peers");

const SHAPES = {
  "smollm2-135m": {
    tokens: 2048,
    config: {
      ...{
        model_type: "llama",
        num_hidden_layers: 30,
        hidden_size: 576,
        intermediate_size: 1536,
        num_attention_heads: 9,
      },
      ...{ num_key_value_heads: 3, vocab_size: 49_152, max_position_embeddings: 8192, tie_word_embeddings: true },
    },
  },
  "qwen3-8b": {
    tokens: 16_384,
    config: {
      ...{
        model_type: "qwen3",
        num_hidden_layers: 36,
        hidden_size: 4096,
        intermediate_size: 12_288,
        num_attention_heads: 32,
      },
      ...{ num_key_value_heads: 8, head_dim: 128, vocab_size: 151_936, max_position_embeddings: 40_960 },
    },
  },
};

export interface Measurement {
  work: string;
  who: string;
  seconds: number;
  tokens: number;
  peakBytes?: number;
  /** Arithmetic that the work needs, with nothing recomputed. */
  operations?: number;
  gradNorm?: number;
  predictedBytes?: number;
  /** Share of the training's time spent outside the engine's calls. */
  outsideEngine?: number;
}

export interface PeerFigures {
  seconds: number[];
  wallSeconds: number;
  gradNorm?: number;
  peakBytes: number;
}

export interface Setting {
  shape: string;
  scratch: string;
  folder: string;
  model: ModelConfig;
  row: Int32Array;
  /** Timed ones, besides a first that warms up. */
  rounds: number;
  engine: EngineSettings;
  info: EngineInfo;
  /** Operations a second in a plain matrix product. */
  rate: number;
  /** Undefined if it fails, as when it runs out of memory. */
  peer: (job: object, env?: Record<string, string>) => Promise<PeerFigures | undefined>;
}

export const display = new Display();
export const job: Job = { emit: (event) => display.show(event), signal: new AbortController().signal };

/** Each measurement has a kernel of its own, so that its peak memory is its own. */
export async function withEngine<Result>(
  settings: EngineSettings,
  work: (engine: Engine) => Promise<Result>,
): Promise<Result> {
  const engine = await openEngine(settings, job);
  return work(engine).finally(() => engine.close());
}

async function python(interpreter: string, script: string, input: object, more = {}): Promise<{ wallSeconds: number }> {
  const env = { HF_HUB_OFFLINE: "1", PYTHONDONTWRITEBYTECODE: "", ...more };
  const { stdout, durationMs } = await execa(interpreter, [join(PEERS, script)], { input: JSON.stringify(input), env });
  return { ...JSON.parse(stdout.split("\n").at(-1) ?? ""), wallSeconds: durationMs / 1000 };
}

export async function setUp(
  scratch: string,
  options: {
    shape?: string | undefined;
    tokens?: number | undefined;
    rounds: number;
    compile: string;
    withPeer: boolean;
  },
): Promise<Setting> {
  const engine = engineSettings.parse({ compile: options.compile });
  const info = await withEngine(engine, async (opened) => opened.info);
  const { device, precision } = info;
  const shape = options.shape ?? (device === "cuda" ? "qwen3-8b" : "smollm2-135m");
  if (!(shape in SHAPES)) throw new Error(`--shape must be one of ${Object.keys(SHAPES).join(", ")}.`);
  const { config, tokens: usual } = SHAPES[shape as keyof typeof SHAPES];
  const [folder, tokens] = [join(scratch, "model"), options.tokens ?? usual];
  const common = { model: folder, device, precision, scratch };
  const machine: object = await python(await ensurePython(job), "machine.py", { ...common, config, tokens });
  for (const file of ["tokenizer.json", "tokenizer_config.json"]) {
    await copyFile(join(packageFolder, "tests", "vectors", "qwen3-ttt", file), join(folder, file));
  }
  const requirements = join(PEERS, device === "cuda" ? "requirements-gpu.txt" : "requirements.txt");
  const peerPython = options.withPeer && (await layeredPython(cacheFolder("bench-trl"), requirements));

  async function peer(own: object, env = {}): Promise<PeerFigures | undefined> {
    if (!peerPython) return undefined;
    return (python(peerPython, "trl_peer.py", { ...common, settings: {}, ...own }, env) as Promise<PeerFigures>).catch(
      (error) => {
        display.line(`The peer failed: ${String(error.stderr).split("\n").at(-1)}`);
        return undefined;
      },
    );
  }
  const row = Int32Array.from(range(tokens), (position) => 3 + Math.floor(draw("bench", position) * 1000));
  const { rate } = machine as { rate: number };
  return {
    shape,
    scratch,
    folder,
    model: await readModelConfig(folder),
    row,
    rounds: options.rounds,
    engine,
    info,
    rate,
    peer,
  };
}
