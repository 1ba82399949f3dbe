import { z } from "zod";

const line = z.string().regex(/^[^\p{Cc}]+$/u, { error: "must be one line of text" });
const TIME = /^(\d+-\d+(:\d\d?){0,2}|\d+(:\d\d?){0,2})$/;
const A_TIME = { error: "must be minutes, H:MM:SS or D-H:MM:SS" };

export const slurmSettings = z.strictObject({
  partition: line.optional().describe("By default the cluster's."),
  account: line.optional().describe("The account that is charged."),
  time: z
    .union([z.int().positive(A_TIME), z.string().regex(TIME, A_TIME)], A_TIME)
    .optional()
    .describe("Limit of each turn of the job: minutes, H:MM:SS or D-H:MM:SS. By default the partition's."),
  nodes: z.int().positive().optional().describe("By default engine.nodes."),
  gpus: z
    .int()
    .min(0)
    .optional()
    .describe("Per node, each with a process. By default engine.processes, or none with engine.device: cpu."),
  cpus: z.int().positive().optional().describe("Per node. By default 4 for each GPU, or with none 1 for each process."),
  memory: line.optional().describe("Per node, such as 200G. By default 32G for each GPU."),
  notice: z
    .int()
    .positive()
    .max(65_535)
    .default(300)
    .describe(
      "Seconds before the limit at which the run is told to save and stop. It must be enough to write a state.",
    ),
  setup: z
    .array(z.string())
    .default([])
    .describe("Shell lines that run first, as they are written, such as module load cuda."),
  flags: z
    .array(line.regex(/^-/, { error: "must be a flag, such as --constraint=h100" }))
    .default([])
    .describe("More flags for sbatch, each as --name=value."),
});

export type SlurmSettings = z.output<typeof slurmSettings>;

export function secondsOf(time: string | number): number {
  const [days, clock = ""] = String(time).includes("-") ? String(time).split("-") : [undefined, String(time)];
  const parts = clock.split(":").map(Number);
  // Without days, one part is minutes and two are minutes and seconds.
  const [hours = 0, minutes = 0, seconds = 0] = days === undefined && parts.length < 3 ? [0, ...parts] : parts;
  return ((Number(days ?? 0) * 24 + hours) * 60 + minutes) * 60 + seconds;
}
