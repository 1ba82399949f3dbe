import util from "node:util";
import type * as Core from "@tensorflow/tfjs-core";
import { threadCount } from "../hardware/threads.js";
import { requireOptional } from "../in-process/common.js";

export const NATIVE = "@tensorflow/tfjs-node-gpu";

export type Library = typeof Core;
export type Tensor = Core.Tensor;

/** Set when the engine opens, since the library is optional. */
export let tf: Library;

export function useLibrary(library: Library): void {
  tf = library;
}

export function nativeLibrary(device: string): Library {
  // Node 23 removed these two, and its operations call them.
  const legacy = { isNullOrUndefined: (value: unknown) => value == null, isArray: Array.isArray };
  Object.assign(util, legacy);
  // Read when TensorFlow starts, and it takes no other settings.
  process.env.TF_CPP_MIN_LOG_LEVEL ??= "2";
  process.env.TF_FORCE_GPU_ALLOW_GROWTH ??= "true";
  process.env.TF_NUM_INTRAOP_THREADS ??= String(threadCount());
  // Operations come one at a time, so a second pool would only compete for the cores.
  process.env.TF_NUM_INTEROP_THREADS ??= "1";
  if (device === "cpu") process.env.CUDA_VISIBLE_DEVICES = "";
  return requireOptional<Library>(NATIVE, "tfjs", `npm install ${NATIVE}`);
}
