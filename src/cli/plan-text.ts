// A plan as text for a terminal.

import { sum, uniq } from "es-toolkit";
import type { Preview } from "../api/plan.js";
import { type Characters, fileName, kindOfFile, type Manifest, summaryOf } from "../core/manifest.js";
import { type PlannedModel, trainingsOf, trialsOf } from "../core/plan.js";
import { RECOMPUTE_POLICY } from "../engines/memory/footprint.js";
import type { Protocol } from "../gain/chain.js";
import { sharesText } from "../gain/labels.js";
import { ASSUMED_DISAGREEMENT } from "../gain/stats/power.js";
import type { Detectable } from "../recipe/plan/power.js";
import type { SampleRow } from "../recipe/plan/sample-row.js";
import { bytes, cell, count, counted, duration, informative, percent, table } from "../support/words.js";
import { taskKindNamed } from "../tasks/kinds.js";

/** An episode's aren't known until it is played. */
function tokensText(tokens: number, rows: number): string {
  return tokens === 0 && rows > 0 ? "unknown" : count(tokens);
}

/** A share that isn't all or nothing never prints as that. */
function cutShare(all: (Characters | undefined)[]): string {
  const [whole, kept] = (["whole", "kept"] as const).map((key) => sum(all.map((own) => own?.[key] ?? 0)));
  if (!whole) return "";
  const share = 1 - Number(kept) / whole;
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
  return `${lead}\n\n${marked.replace(/[^\P{Cc}\n\t]/gu, (own) => `\\x${own.charCodeAt(0).toString(16).padStart(2, "0")}`)}`;
}

function modelName({ source, revision, quantization }: PlannedModel): string {
  return (revision ? `${source} at ${revision.slice(0, 10)}` : source) + (quantization ? " in 4 bits" : "");
}

function memoryText(device: Preview["device"], fits: Preview["fits"]): string {
  const rows = fits.map(({ phase, reset, peakBytes, fits, sharded, microBatchTokens, kept }) => [
    reset ? "  its reset" : phase,
    `${bytes(peakBytes)}${fits ? "" : ", too much"}`,
    count(microBatchTokens),
    ...[RECOMPUTE_POLICY.all, RECOMPUTE_POLICY.attention, RECOMPUTE_POLICY.input].map((level) =>
      String(kept.filter((own) => own === level).length),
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
    ...phases.map((own) => [
      own.reset ? "  its reset" : own.phase,
      ...[own.training, own.validation, own.evaluation].map(shown),
    ]),
  ];
  const device = engine.device === "cuda" ? (engine.gpus[0]?.name ?? "GPU") : "CPU";
  const sum = `${phases.some((own) => own.training === null) ? "More than" : "About"} ${duration(total)} in all`;
  return [
    `Time on this machine's ${device} in ${engine.precision}, from a few steps and answers`,
    table(rows),
    `${sum}, with ${duration(start)} to start the engine.`,
    ...caveats,
  ].join("\n");
}

function powerText({ heldOut, verdict }: Preview["power"], { wording }: Protocol): string {
  const line = (name: string, { rows, smallestGain, byLoss }: Detectable): string[] => [
    name,
    count(rows),
    byLoss
      ? "not known for loss"
      : smallestGain === null
        ? "none: one label only"
        : smallestGain < 1
          ? smallestGain.toFixed(2)
          : "none: too few rows",
  ];
  const rows = [
    ...Object.entries(heldOut).map(([period, own]) => line(`held out of ${period}`, own)),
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
    const totals = [
      sum(trainings.flatMap(trialsOf).map(({ identity }) => identity.schedule.steps)),
      sum(trainings.map(({ tokens }) => tokens)),
    ];
    return [folder, ...totals.map(count), bytes(diskBytes)];
  });
  const disk = bytes(sum(runs.map(({ diskBytes }) => diskBytes)));
  return `That is the first of ${counted(runs.length, "run")}, which take up to ${disk} in all\n${table([["run", "steps", "tokens", "disk"], ...rows])}`;
}

export function planText(preview: Preview): string {
  const { stream, recipe, model, baseline, data, phases, evalSets, diskBytes, device, fits, power, runs, time, row } =
    preview;
  const task = taskKindNamed(stream);
  const trainings = phases.flatMap((phase) =>
    trainingsOf(phase).map(({ training, reset }) => {
      const [{ file, rows, tokens, estimate }, trials] = [training, trialsOf(training)];
      const steps = sum(trials.map(({ identity }) => identity.schedule.steps));
      return [
        ...[(reset ? "  its reset" : phase.name) + (trials.length > 1 ? `, ${trials.length} trainings` : ""), file],
        ...[count(rows), tokensText(tokens, rows), count(steps), count(estimate.trainedValues)],
        estimate.checkpointBytes > 0 ? bytes(estimate.checkpointBytes) : "none",
      ];
    }),
  );
  const validation = Object.keys(data.files).filter((file) => kindOfFile(file) === "validation");
  const header = ["phase", "learns from", "rows", "tokens", "steps", "trained values", "checkpoint"];
  const stateless = baseline.digest === model.digest ? "" : `, against ${modelName(baseline)}`;
  return [
    `${recipe.name}: ${modelName(model)}${stateless}\n${counted(data.read, task.noun)} read; rows of up to ${count(data.maxTokens)} tokens`,
    table([header, ...trainings]),
    ...cutText(preview),
    ...(validation.length > 0 ? [`Set aside for validation\n${filesTable(data, validation)}`] : []),
    ...(fits.length > 0 ? [memoryText(device, fits)] : []),
    `Each phase is evaluated on\n${filesTable(
      data,
      evalSets.map((period) => fileName(period, "eval")),
    )}`,
    powerText(power, task.protocol),
    `Disk: up to ${bytes(diskBytes)}, besides the base model.`,
    ...(time ? [timeText(time)] : []),
    ...(runs ? [sweepText(runs)] : []),
    ...(row ? [rowText(row)] : []),
  ].join("\n\n");
}
