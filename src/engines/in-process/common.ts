// What the engines that run in the controller's own process share.
import { createRequire } from "node:module";
import { setImmediate } from "node:timers/promises";
import { GainchainError, InputError, messageOf } from "../../support/errors.js";
import { throwIfStopped } from "../../support/job.js";
import { at } from "../../support/lists.js";
import { packageFolder } from "../../support/places.js";
import type { CallOptions, Engine, EngineInfo, ScoredRow, Targets } from "../contract.js";
import { threadCount } from "../hardware/threads.js";
import type { EngineSettings } from "../settings.js";
import { likeliestFirst } from "./decode.js";

const require = createRequire(import.meta.url);

/** Beside gainchain, or in the working folder's project, since a package installed by path is only linked. */
export function findOptional(name: string): string | undefined {
  try {
    return require.resolve(name, { paths: [packageFolder, process.cwd()] });
  } catch {
    return undefined;
  }
}

export function requireOptional<Library>(name: string, engine: string, install: string): Library {
  const path = findOptional(name);
  if (!path)
    throw new GainchainError(
      `The ${engine} engine needs ${name}, which isn't installed. Install it with:\n  ${install}`,
    );
  try {
    return require(path);
  } catch (error) {
    throw new GainchainError(`${name} is installed, but doesn't load. See docs/engines.md. ${messageOf(error)}`);
  }
}

export function checkSettings({ kind, processes, nodes, precision }: EngineSettings): void {
  if (processes * nodes === 1 && precision !== "bfloat16") return;
  throw new InputError(
    `The ${kind} engine has one process, in float32. Change engine.processes, nodes and precision, or use torch.`,
  );
}

export function infoOf(onGpu: boolean, versions: Record<string, string>): EngineInfo {
  return {
    device: onGpu ? "cuda" : "cpu",
    precision: "float32",
    threads: threadCount(),
    processes: 1,
    gpus: [],
    versions,
  };
}

export const peakMemory: Engine["peakMemory"] = async () => process.resourceUsage().maxRSS * 1024;

/** Reports more tokens done, lets signals in, and throws if one asked for a stop. */
export type Pause = (tokens: number) => Promise<void>;

export function pauseFor({ signal, onProgress }: CallOptions = {}): Pause {
  let done = 0;
  return async (tokens) => {
    done += tokens;
    if (tokens > 0) onProgress?.(Math.round(done));
    await setImmediate();
    if (signal) throwIfStopped({ signal });
  };
}

export function targetsIn({ tokens, targets }: ScoredRow): Targets {
  return targets ?? { positions: tokens.subarray(1).map((_, position) => position), tokens: tokens.subarray(1) };
}

export function topOf(distributions: Float32Array[], count: number): { tokens: Int32Array; logprobs: Float32Array } {
  const tokens = Int32Array.from(distributions.flatMap((logprobs) => [...likeliestFirst(logprobs).subarray(0, count)]));
  return {
    tokens,
    logprobs: Float32Array.from(tokens, (token, index) => at(at(distributions, Math.floor(index / count)), token)),
  };
}
