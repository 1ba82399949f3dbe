// A plan as text for a terminal.

import { sumBy, uniq } from "es-toolkit";
import type { Preview } from "../api/plan.js";
import { type Characters, fileName, kindOfFile, type Manifest, summaryOf } from "../core/manifest.js";
import { type PlannedModel, type Training, trainingsOf, trialsOf } from "../core/plan.js";
import { RECOMPUTE_POLICY } from "../engines/memory/footprint.js";
import type { Protocol } from "../gain/chain.js";
import { sharesText } from "../gain/labels.js";
import { ASSUMED_DISAGREEMENT } from "../gain/stats/power.js";
import type { Detectable } from "../recipe/plan/power.js";
import type { SampleRow } from "../recipe/plan/sample-row.js";
import { bytes, cell, count, counted, duration, informative, percent, table } from "../support/words.js";
import { taskKindNamed } from "../tasks/kinds.js";

/** An episode's tokens aren't known until it is played. */
function tokensText(tokens: number, rows: number): string {
  return tokens === 0 && rows > 0 ? "unknown" : count(tokens);
}

/** The share of text that is cut off. It is never rounded to 0% or 100%. */
function cutShare(files: (Characters | undefined)[]): string {
  const whole = sumBy(files, (characters) => characters?.whole ?? 0);
  const kept = sumBy(files, (characters) => characters?.kept ?? 0);
  if (!whole) return "";
  const share = 1 - kept / whole;
  return share > 0 && share < 0.005 ? "under 1%" : share >= 0.995 && share < 1 ? "over 99%" : percent(share);
}

export function filesTable(data: Manifest, files: string[]): string {
  const rows = files.map((file) => {
    const { filings, classCounts, shortened, characters, rows, tokens } = summaryOf(data, file);
    const ofFilings = characters
      ? [count(filings), sharesText(classCounts), count(shortened), cutShare([characters])]
      : ["", sharesText(classCounts), "", ""];
    return [file, ...ofFilings, count(rows), tokensText(tokens, rows)];
  });
  return table(informative([["file", "filings", "labels", "shortened", "text cut off", "rows", "tokens"], ...rows]));
}

function cutText({ data, phases, recipe }: Preview): string[] {
  const files = uniq(phases.flatMap(trainingsOf).map(({ training }) => training.file)).map((file) =>
    summaryOf(data, file),
  );
  const cut = cutShare(files.map(({ characters }) => characters));
  if (!cut) return [];
  const text = recipe.data.sections ? "the text that data.sections picks" : "the filings' text";
  return cut === "0%"
    ? [`Training reads all of ${text}.`]
    : [
        `In training, ${cut} of ${text} is cut off, from each filing's end. data.maxChars and data.maxTokens set how much is kept.`,
      ];
}

function rowText({ phase, number, id, tokens, lossTokens, parts, caveats }: SampleRow): string {
  const marked = parts.map(({ text, carriesLoss }) => (carriesLoss ? `⟦${text}⟧` : text)).join("");
  const marks = lossTokens > 0 ? ` The ${count(lossTokens)} between ⟦ and ⟧ carry loss.` : "";
  const lead = [
    `Row ${count(number)} of ${phase} is ${cell(id, 80)}, and has ${counted(tokens, "token")}.${marks}`,
    ...caveats,
  ].join(" ");
  // Control characters in a user's text would act on the terminal.
  return `${lead}\n\n${marked.replace(/[^\P{Cc}\n\t]/gu, (char) => `\\x${char.charCodeAt(0).toString(16).padStart(2, "0")}`)}`;
}

function rowName(phase: string, reset: boolean): string {
  return reset ? "  its reset" : phase;
}

function stepsOf(training: Training): number {
  return sumBy(trialsOf(training), ({ identity }) => identity.schedule.steps);
}

function modelName({ source, revision, quantization }: PlannedModel): string {
  return (revision ? `${source} at ${revision.slice(0, 10)}` : source) + (quantization ? " in 4 bits" : "");
}

function memoryText(device: Preview["device"], fits: Preview["fits"]): string {
  const rows = fits.map(({ phase, reset, peakBytes, fits, sharded, microBatchTokens, kept }) => [
    rowName(phase, reset),
    `${bytes(peakBytes)}${fits ? "" : ", too much"}`,
    count(microBatchTokens),
    ...[RECOMPUTE_POLICY.all, RECOMPUTE_POLICY.attention, RECOMPUTE_POLICY.input].map((level) =>
      String(kept.filter((policy) => policy === level).length),
    ),
    device.processes === 1 ? "" : sharded ? "FSDP2" : "replicas",
  ]);
  const where = device.kind === "gpu" ? `${counted(device.processes, "GPU")} of ${bytes(device.bytes)}` : "the CPU";
  const header = ["phase", "peak memory", "tokens a pass", "layers kept", "attention kept", "recomputed"];
  return `On ${where}, in ${device.width === 2 ? "bfloat16" : "float32"}, by estimate\n${table([header, ...rows])}`;
}

function timeText({ engine, start, stateless, phases, total, caveats }: NonNullable<Preview["time"]>): string {
  const shown = (seconds: number | null): string => (seconds === null ? "not timed" : seconds ? duration(seconds) : "");
  const rows = [
    ["phase", "training", "validation", "evaluation"],
    ["stateless", "", "", shown(stateless)],
    ...phases.map(({ phase, reset, training, validation, evaluation }) => [
      rowName(phase, reset),
      ...[training, validation, evaluation].map(shown),
    ]),
  ];
  const device = engine.device === "cuda" ? (engine.gpus[0]?.name ?? "GPU") : "CPU";
  const overall = `${phases.some(({ training }) => training === null) ? "More than" : "About"} ${duration(total)} in all`;
  return [
    `Time on this machine's ${device} in ${engine.precision}, from a few steps and answers`,
    table(rows),
    `${overall}, with ${duration(start)} to start the engine.`,
    ...caveats,
  ].join("\n");
}

function smallestGainText({ smallestGain, byLoss }: Detectable): string {
  if (byLoss) return "not known for loss";
  if (smallestGain === null) return "none: one label only";
  return smallestGain < 1 ? smallestGain.toFixed(2) : "none: too few rows";
}

function powerText({ heldOut, verdict }: Preview["power"], { wording }: Protocol): string {
  const line = (name: string, detectable: Detectable) => [name, count(detectable.rows), smallestGainText(detectable)];
  const rows = [
    ...Object.entries(heldOut).map(([period, detectable]) => line(`held out of ${period}`, detectable)),
    ...(verdict.rows > 0 ? [line(`${wording.verdictOn}, for the verdict`, verdict)] : []),
  ];
  if (Object.values(heldOut).every(({ byLoss }) => byLoss))
    return `The measure is loss, in nats a token. The verdict rests on ${counted(verdict.rows, "row")} of ${wording.verdictOn}.`;
  const lead = `Gain in ${wording.skill.split(",")[0]?.toLowerCase()} that the rows would show four times in five, if two models disagree on ${percent(ASSUMED_DISAGREEMENT)}`;
  return `${lead}\n${table([["on", "rows", "smallest gain"], ...rows])}`;
}

function sweepText(runs: NonNullable<Preview["runs"]>): string {
  const rows = runs.map(({ folder, phases, diskBytes }) => {
    const trainings = phases.flatMap(trainingsOf).map(({ training }) => training);
    return [
      folder,
      count(sumBy(trainings, stepsOf)),
      count(sumBy(trainings, ({ tokens }) => tokens)),
      bytes(diskBytes),
    ];
  });
  const disk = bytes(sumBy(runs, ({ diskBytes }) => diskBytes));
  return `That is the first of ${counted(runs.length, "run")}, which take up to ${disk} in all\n${table([["run", "steps", "tokens", "disk"], ...rows])}`;
}

export function planText(preview: Preview): string {
  const { stream, recipe, model, baseline, data, phases, evalSets, diskBytes, device, fits, power, runs, time, row } =
    preview;
  const task = taskKindNamed(stream);
  const trainings = phases.flatMap((phase) =>
    trainingsOf(phase).map(({ training, reset }) => {
      const { file, rows, tokens, estimate } = training;
      const trials = trialsOf(training);
      return [
        ...[rowName(phase.name, reset) + (trials.length > 1 ? `, ${trials.length} trainings` : ""), file],
        ...[count(rows), tokensText(tokens, rows), count(stepsOf(training)), count(estimate.trainedValues)],
        estimate.checkpointBytes > 0 ? bytes(estimate.checkpointBytes) : "none",
      ];
    }),
  );
  const validation = Object.keys(data.files).filter((file) => kindOfFile(file) === "validation");
  const heldOut = evalSets.map((period) => fileName(period, "eval"));
  const header = ["phase", "learns from", "rows", "tokens", "steps", "trained values", "checkpoint"];
  const stateless = baseline.digest === model.digest ? "" : `, against ${modelName(baseline)}`;
  return [
    `${recipe.name}: ${modelName(model)}${stateless}\n${counted(data.read, task.noun)} read; rows of up to ${count(data.maxTokens)} tokens`,
    table([header, ...trainings]),
    ...cutText(preview),
    ...(validation.length > 0 ? [`Set aside for validation\n${filesTable(data, validation)}`] : []),
    ...(fits.length > 0 ? [memoryText(device, fits)] : []),
    `Each phase is evaluated on\n${filesTable(data, heldOut)}`,
    powerText(power, task.protocol),
    `Disk: up to ${bytes(diskBytes)}, besides the base model.`,
    ...(time ? [timeText(time)] : []),
    ...(runs ? [sweepText(runs)] : []),
    ...(row ? [rowText(row)] : []),
  ].join("\n\n");
}
