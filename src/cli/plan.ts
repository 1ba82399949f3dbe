import type { Command } from "commander";
import { type PlanOptions, type PrepareOptions, type Preview, plan, prepare } from "../chain/preview.js";
import { KEPT } from "../engines/memory.js";
import { type PlannedModel, trainingsOf } from "../recipe/plan.js";
import { bytes, count, counted, table } from "../support/words.js";
import { fileName, type Manifest, summaryOf } from "../tasks/manifest.js";
import { jsonOption, setOption } from "./options.js";
import { nearPath, type Shell } from "./shell.js";

function filesTable(data: Manifest, files: string[]): string {
  const rows = files.map((file) => {
    const { filings, upShare, shortened, rows, tokens } = summaryOf(data, file);
    return [file, count(filings), `${Math.round(100 * upShare)}%`, count(shortened), count(rows), count(tokens)];
  });
  return table([["file", "filings", "up", "shortened", "rows", "tokens"], ...rows]);
}

function modelName({ source, revision }: PlannedModel): string {
  return revision ? `${source} at ${revision.slice(0, 10)}` : source;
}

function memoryText(device: Preview["device"], fits: Preview["fits"]): string {
  const rows = fits.map(({ phase, reset, peakBytes, fits, sharded, microBatchTokens, kept }) => [
    reset ? "  its reset" : phase,
    `${bytes(peakBytes)}${fits ? "" : ", too much"}`,
    count(microBatchTokens),
    ...[KEPT.all, KEPT.attention, KEPT.input].map((level) => String(kept.filter((own) => own === level).length)),
    device.processes === 1 ? "" : sharded ? "FSDP2" : "replicas",
  ]);
  const where = device.kind === "gpu" ? `${counted(device.processes, "GPU")} of ${bytes(device.bytes)}` : "the CPU";
  const header = ["phase", "peak memory", "tokens a pass", "layers kept", "attention kept", "recomputed"];
  return `On ${where}, in ${device.width === 2 ? "bfloat16" : "float32"}, by estimate\n${table([header, ...rows])}`;
}

function planText({ recipe, model, baseline, data, phases, evalSets, diskBytes, device, fits }: Preview): string {
  const trainings = phases.flatMap((phase) =>
    trainingsOf(phase).map(({ training: { file, rows, tokens, identity, estimate }, reset }) => [
      ...[reset ? "  its reset" : phase.name, file],
      ...[rows, tokens, identity.schedule.steps, estimate.trainedValues].map(count),
      bytes(estimate.checkpointBytes),
    ]),
  );
  const header = ["phase", "learns from", "rows", "tokens", "steps", "trained values", "checkpoint"];
  const stateless = baseline.digest === model.digest ? "" : `, against ${modelName(baseline)}`;
  return [
    `${recipe.name}: ${modelName(model)}${stateless}\n${counted(data.read, "filing")} read; rows of up to ${count(data.maxTokens)} tokens`,
    table([header, ...trainings]),
    memoryText(device, fits),
    `Each phase is evaluated on\n${filesTable(
      data,
      evalSets.map((period) => fileName(period, "eval")),
    )}`,
    `Disk: up to ${bytes(diskBytes)}, besides the base model.`,
  ].join("\n\n");
}

export function addPlanAndPrepare(program: Command, shell: Shell): void {
  const { signal } = shell;
  program
    .command("plan")
    .description("check a recipe and show what it would do, without loading weights")
    .argument("<recipe>")
    .addOption(setOption())
    .addOption(jsonOption())
    .action(async (recipe: string, options: PlanOptions & { json?: boolean }) => {
      const preview = await shell.follow(plan(recipe, { ...options, signal }));
      if (options.json) shell.printJson(preview);
      else shell.print(planText(preview));
    });

  program
    .command("prepare")
    .description("write a recipe's JSONL only")
    .argument("<recipe>")
    .option("--out <dir>", "where to write it (default: jsonl/<name>)")
    .option("--fetch", "also get the weights and Python, for nodes with no network")
    .addOption(setOption())
    .action(async (recipe: string, options: PrepareOptions) => {
      const { folder, plan: planned } = await shell.follow(prepare(recipe, { ...options, signal }));
      shell.print(`${filesTable(planned.data, Object.keys(planned.data.files).sort())}\n\nWrote ${nearPath(folder)}`);
    });
}
