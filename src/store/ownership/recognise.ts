// Recognises gainchain's files by their content, in a folder that has no list of them: one from the first release, or a
// copy made without its hidden files. A file that isn't recognised is taken for the user's.

import { existsSync } from "node:fs";
import { readdir, readFile, readlink } from "node:fs/promises";
import { join } from "node:path";
import { uniq } from "es-toolkit";
import { CHANGES_FILE, changeFiles } from "../../engines/checkpoint/exact-state.js";
import { BASE_FILE, COMPANION_FILES, DATA_FILE, GRAPH_FILE, USAGE_FILE } from "../../engines/checkpoint/files.js";
import { KEPT_STATE_FILES } from "../../engines/checkpoint/state-files.js";
import { readChecksummed } from "../../support/files/checksummed.js";
import { filesUnder } from "../../support/files/durable.js";

export const EVENTS_FILE = "events.out.tfevents.0.gainchain";

export const INTAKE_RECORD = /^\d{4}(-Q\d|-\d\d)?\.json$/;

export function intakeTextsOf(record: string): string {
  return record.replace(/json$/, "texts");
}

export const LATEST_LINK = "latest";

const PHASE_FILES = [
  ...[EVENTS_FILE, "phase.json", "steps.jsonl", "memory.txt", "cost.json", "loss-by-position.json"],
  ...["predictions.jsonl", "walk-forward.jsonl", "online.jsonl", "within.jsonl", "validation.jsonl", "candidates.json"],
];
/** A checkpoint's files besides its weights and config. */
const CHECKPOINT_FILES = [BASE_FILE, ...KEPT_STATE_FILES, ...COMPANION_FILES];
/** Some tools make a link absolute as they copy it. */
const LATEST_TARGET = /(^|\/)phases\/[^/]+(\/(model|exact))?$/;
const STATE_FOLDER = /^[0-9a-f]{16}-step-\d{9}(\.partial)?$/;
const LEARNER_FILE = /^(learner\.json|(feedback|replies)\.jsonl|states\/\d+\/(snapshot\.json|state\.safetensors))$/;
const WEIGHTS_OR_CONFIG = /^(adapter_)?(config\.json|model(-\d+-of-\d+)?\.safetensors(\.index\.json)?)$/;
/** A comparison puts `run-N-` before the names of each run's charts. */
const CHART = new RegExp(
  String.raw`^(run-\d+-)?(summary|sources|seeds|pnl|controls|pass-rate|(running|online)-gain|pareto-(gain|reward)|` +
    String.raw`(gain|matrix|loss|reward|within|walk-forward|online)-.+)\.svg$`,
);
/** A sweep with a run named `charts` uses the second. */
const CHART_FOLDERS = ["charts", "_charts"];
const RUN_PAGE = /^run-\d+\.html$/;
const PAGE = /^<!doctype html>\n.*<title>[^<]*gainchain[^<]*<\/title>/;
const STAMPED = /<!-- [0-9a-f]{16} -->\n$/;
const REPORT_FILES = {
  "report.html": PAGE,
  "gain.json": /^\{\n {2}"formatVersion": 1,/,
  "comparison.json": /^\{\n {2}"formatVersion": 1,\n {2}"stream"/,
  "gain.csv": /^phase,method,evalSet,relation\b/,
  "gain.svg": STAMPED,
  [EVENTS_FILE]: /brain\.Event/,
  "charts/gain.csv": /^rows,phase,evalSet,control,n,measure,/,
  "charts/predictions.csv": /^set,run,evalSet,id,/,
  "charts/cost.csv": /^phase,purpose,tokens,deviceSeconds/,
  "charts/gain-at-t.csv": /^t,gain(,meanGain)?\r?\n/,
  "charts/rows.csv": /^(t,time,question,output|run,t,id,reward),/,
};

/** The fields that identify a record, whichever kind it is. */
interface RecordFields {
  formatVersion?: unknown;
  recipe?: unknown;
  runs?: unknown;
  plan?: { phases?: { name: string }[]; data?: RecordFields } | null;
  sha256?: object;
  host?: unknown;
  pid?: unknown;
  checkpoints?: unknown;
  slurm?: unknown;
}

const namesIn = (...path: string[]): Promise<string[]> => readdir(join(...path)).catch(() => []);
const textOf = (...path: string[]): Promise<string> => readFile(join(...path), "utf8").catch(() => "");
const fieldsOf = (...path: string[]): Promise<RecordFields> =>
  textOf(...path)
    .then((text) => Object(JSON.parse(text)))
    .catch(() => ({}));
const under = (folder: string, files: string[]): string[] => files.map((file) => join(folder, file));

async function prepared(root: string, planned?: RecordFields): Promise<string[]> {
  const { formatVersion, sha256 } = planned ?? (await fieldsOf(root, "manifest.json"));
  return formatVersion === 1 && sha256 ? ["manifest.json", "dropped.jsonl", ...Object.keys(sha256)] : [];
}

async function training(root: string): Promise<string[]> {
  const { sha256 } = await fieldsOf(root, "phase.json");
  const files = [...PHASE_FILES, ...Object.keys(sha256 ?? {})];
  const whole = await readChecksummed<RecordFields>(join(root, "model.json"));
  if (whole) files.push("model.json", ...under("model", Object.keys(whole.sha256 ?? {})));
  for (const state of (await namesIn(root, "states")).filter((name) => STATE_FOLDER.test(name)))
    files.push(...under(join("states", state), ["state.json", "state.safetensors"]));
  for (const trial of (await namesIn(root, "candidates")).filter((name) => /^\d+$/.test(name)))
    files.push(...under(join("candidates", trial), await training(join(root, "candidates", trial))));
  // A crash while converting leaves a checkpoint that no record lists.
  for (const folder of sha256 ? [] : ["exact", "model", "adapter", "model.partial", "adapter.partial"]) {
    const names = await namesIn(root, folder);
    const changes = await changeFiles(join(root, folder)).catch(() => []);
    if (changes.length > 0) files.push(...under(folder, [CHANGES_FILE, ...changes]));
    files.push(...under(folder, [...CHECKPOINT_FILES, ...names.filter((name) => WEIGHTS_OR_CONFIG.test(name))]));
  }
  return files;
}

async function run(root: string): Promise<string[]> {
  const { formatVersion, recipe, plan } = await fieldsOf(root, "run.json");
  const hasRecord = Boolean(formatVersion && recipe);
  if (!hasRecord && !existsSync(join(root, "run.lock"))) return [];
  const files = under("jsonl", await prepared(join(root, "jsonl"), plan?.data));
  for (const name of await namesIn(root, "phases")) {
    const has = (file: string): boolean => existsSync(join(root, "phases", name, file));
    // A finished phase that isn't in the plan is the user's copy of one.
    const isRunPhase =
      plan?.phases?.some((phase) => phase.name === name) || (has(EVENTS_FILE) && !(plan && has("phase.json")));
    for (const folder of isRunPhase ? [join("phases", name), join("phases", name, "reset")] : [])
      files.push(...under(folder, await training(join(root, folder))));
  }
  if (!hasRecord && files.length === 0) return [];
  for (const name of (await namesIn(root, "intake")).filter((name) => INTAKE_RECORD.test(name))) {
    if (await readChecksummed(join(root, "intake", name))) files.push(...under("intake", [name, intakeTextsOf(name)]));
  }
  const { host, pid } = await fieldsOf(root, "activity.json");
  const hasLog = /^\d{4}-\d\d-\d\dT\S+Z The kernel/.test(await textOf(root, "kernel.log"));
  if (/^\[\s*\{\s*"source": "\w+",\s*"sha256"/.test(await textOf(root, "imports.json"))) files.push("imports.json");
  if (/^\{"time":"[^"]+","activity":/.test(await textOf(root, "progress.jsonl"))) files.push("progress.jsonl");
  if (/^\{\s*"statelessScores":/.test(await textOf(root, "stateless.json"))) files.push("stateless.json");
  for (const file of ["tracked.json", "pending.json"]) if (await readChecksummed(join(root, file))) files.push(file);
  if (LATEST_TARGET.test(await readlink(join(root, LATEST_LINK)).catch(() => ""))) files.push(LATEST_LINK);
  return [...files, "run.json", ...(host && pid ? ["activity.json"] : []), ...(hasLog ? ["kernel.log"] : [])];
}

async function charts(folder: string): Promise<string[]> {
  const names = await namesIn(folder);
  const files: string[] = [];
  for (const name of names) {
    const table = name.replace(/svg$/, "csv");
    if (CHART.test(name) && names.includes(table) && STAMPED.test(await textOf(folder, name))) files.push(name, table);
    if (RUN_PAGE.test(name) && PAGE.test(await textOf(folder, name))) files.push(name);
  }
  return files;
}

async function report(root: string): Promise<string[]> {
  const files: string[] = [];
  for (const [file, signature] of Object.entries(REPORT_FILES))
    if (signature.test(await textOf(root, file))) files.push(file);
  for (const folder of CHART_FOLDERS) files.push(...under(folder, await charts(join(root, folder))));
  return files;
}

async function sweep(root: string): Promise<string[]> {
  const { formatVersion, runs } = await fieldsOf(root, "sweep.json");
  return (formatVersion && runs) || existsSync(join(root, "shared.cache")) ? ["sweep.json"] : [];
}

async function slurm(root: string): Promise<string[]> {
  const recipe = await fieldsOf(root, "slurm", "recipe.json");
  const hasScript = (await textOf(root, "slurm", "job.sh")).includes(join("dist", "cli", "main.js"));
  return under("slurm", [
    ...(recipe.checkpoints && recipe.slurm ? ["recipe.json"] : []),
    ...(hasScript ? ["job.sh", "job-id", "job.log"] : []),
  ]);
}

async function onnxExport(root: string): Promise<string[]> {
  const hasSignature = (await readFile(join(root, GRAPH_FILE)).catch(() => "")).includes("gainchain");
  return hasSignature ? [GRAPH_FILE, DATA_FILE, USAGE_FILE, "config.json", ...COMPANION_FILES] : [];
}

async function learner(root: string): Promise<string[]> {
  if (!(await readChecksummed(join(root, "learner.json")))) return [];
  const files = await filesUnder(root);
  const isLearnerFile = (file: string): boolean => {
    const [, inModel] = file.match(/^(?:states\/\d+\/model|checkpoints\/\d+)\/(.*)/) ?? [];
    if (!inModel) return LEARNER_FILE.test(file);
    return WEIGHTS_OR_CONFIG.test(inModel) || CHECKPOINT_FILES.includes(inModel);
  };
  return files.filter(isLearnerFile);
}

const RECOGNISERS = { run, report, sweep, slurm, prepared, export: onnxExport, learner };

export type OutputKind = keyof typeof RECOGNISERS;

export const OUTPUT_KINDS = Object.keys(RECOGNISERS) as OutputKind[];

/** The files of this kind that exist in `root`, as relative paths. */
export async function recogniseFiles(root: string, kind: OutputKind): Promise<string[]> {
  const files = uniq(await RECOGNISERS[kind](root));
  return files.filter((file) => !file.split("/").includes("..") && existsSync(join(root, file)));
}
