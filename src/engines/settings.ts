import { z } from "zod";

export const ENGINE_KINDS = ["torch", "tfjs", "onnx"] as const;

export const DEFAULT_TIMEOUT = 120;

/** None of these changes what is computed beyond rounding, so a run may be resumed with others. */
export const engineSettings = z.strictObject({
  kind: z
    .enum(ENGINE_KINDS)
    .default("torch")
    .describe("What computes. tfjs needs no Python, and onnx only predicts and scores."),
  processes: z.int().positive().default(1).describe("Per node, one for each GPU. More than one start under torchrun."),
  nodes: z.int().positive().default(1).describe("More than one need a Slurm job; `submit` sets it."),
  sharding: z
    .enum(["auto", "on", "off"])
    .default("auto")
    .describe("FSDP2 in place of replicas. auto shards where all weights train, or they take over 60% of a GPU."),
  compile: z
    .enum(["auto", "on", "off"])
    .default("auto")
    .describe("Triton kernels and CUDA graphs, on a GPU. auto warns and does without if they fail, and on stops."),
  gpuMemory: z
    .number()
    .positive()
    .optional()
    .describe(
      "Gigabytes of each GPU to use. By default all that is free. Give it to plan for a GPU that this machine lacks.",
    ),
  device: z
    .enum(["auto", "cuda", "cpu"])
    .default("auto")
    .describe("auto takes CUDA where there is a GPU, and warns of one that it can't use."),
  precision: z
    .enum(["auto", "bfloat16", "float32"])
    .default("auto")
    .describe("Of the arithmetic. auto is bfloat16 on a GPU that has it. What trains is always held in float32."),
  matmul: z
    .enum(["fp8"])
    .optional()
    .describe(
      "fp8 multiplies by frozen weights in 8 bits while training. A CPU emulates it. By default, the engine's precision.",
    ),
  microBatchTokens: z
    .int()
    .positive()
    .optional()
    .describe(
      "Tokens in one pass; a longer row goes alone. By default 16,384 on a GPU and 1,024 on the CPU, or what fits.",
    ),
  recompute: z
    .enum(["auto", "all"])
    .default("auto")
    .describe("Which layers' activations are recomputed instead of kept. auto keeps as many as memory allows."),
  timeout: z
    .number()
    .min(2)
    .default(DEFAULT_TIMEOUT)
    .describe(
      "Seconds of silence after which the kernel is restarted. If changed, a call with no progress gets 15 times this.",
    ),
  restarts: z.int().min(0).default(3).describe("Restarts of a failed kernel, per training or evaluation."),
});

export type EngineSettings = z.output<typeof engineSettings>;
