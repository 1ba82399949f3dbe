// Tells gainchain's files by what they hold, in a folder that has no list of them: one from the first release, or a
// copy made without its hidden files. What can't be told is taken for the user's.

import { existsSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { uniq } from "es-toolkit";
import { CHANGES_FILE, changeFiles } from "../../engines/checkpoint/exact-state.js";
import { BASE_FILE, COMPANION_FILES, DATA_FILE, GRAPH_FILE, USAGE_FILE } from "../../engines/checkpoint/files.js";
import { KEPT_STATE_FILES } from "../../engines/checkpoint/state-files.js";
import { readChecksummed } from "../../support/files/checksummed.js";
import { filesUnder } from "../../support/files/durable.js";

export const EVENTS_FILE = "events.out.tfevents.0.gainchain";

const PHASE_FILES = [
  ...[EVENTS_FILE, "phase.json", "steps.jsonl", "memory.txt", "cost.json", "loss-by-position.json"],
  ...["predictions.jsonl", "walk-forward.jsonl", "online.jsonl", "within.jsonl", "validation.jsonl", "candidates.json"],
];
const STATE_FOLDER = /^[0-9a-f]{16}-step-\d{9}(\.partial)?$/;
const LEARNER_FILE = /^(learner\.json|(feedback|replies)\.jsonl|states\/\d+\/(snapshot\.json|state\.safetensors))$/;
const WEIGHTS_OR_CONFIG = /^(adapter_)?(config\.json|model(-\d+-of-\d+)?\.safetensors(\.index\.json)?)$/;
const CHART =
  /^(sources|seeds|pnl|controls|(running|online)-gain|pareto-(gain|reward)|(gain|matrix|loss|reward|within|walk-forward|online)-.+)\.svg$/;
const STAMPED = /<!-- [0-9a-f]{16} -->\n$/;
const REPORT_FILES = {
  "report.html": /^<!doctype html>\n.*<title>[^<]*gainchain[^<]*<\/title>/,
  "gain.json": /^\{\n {2}"formatVersion": 1,/,
  "comparison.json": /^\{\n {2}"formatVersion": 1,\n {2}"stream"/,
  "gain.csv": /^phase,method,evalSet,relation,control,/,
  "gain.svg": STAMPED,
  [EVENTS_FILE]: /brain\.Event/,
  "charts/predictions.csv": /^set,run,evalSet,id,/,
  "charts/cost.csv": /^phase,purpose,tokens,deviceSeconds/,
  "charts/gain-at-t.csv": /^t,gain\r?\n/,
};

/** The fields that are looked at, in any of the records. */
interface Signs {
  formatVersion?: unknown;
  recipe?: unknown;
  runs?: unknown;
  plan?: { phases?: { name: string }[]; data?: Signs } | null;
  sha256?: object;
  host?: unknown;
  pid?: unknown;
  checkpoints?: unknown;
  slurm?: unknown;
}

const namesIn = (...path: string[]): Promise<string[]> => readdir(join(...path)).catch(() => []);
const textOf = (...path: string[]): Promise<string> => readFile(join(...path), "utf8").catch(() => "");
const signsOf = (...path: string[]): Promise<Signs> =>
  textOf(...path)
    .then((text) => Object(JSON.parse(text)))
    .catch(() => ({}));
const under = (folder: string, files: string[]): string[] => files.map((file) => join(folder, file));

async function prepared(root: string, planned?: Signs): Promise<string[]> {
  const { formatVersion, sha256 } = planned ?? (await signsOf(root, "manifest.json"));
  return formatVersion === 1 && sha256 ? ["manifest.json", "dropped.jsonl", ...Object.keys(sha256)] : [];
}

async function training(root: string): Promise<string[]> {
  const { sha256 } = await signsOf(root, "phase.json");
  const files = [...PHASE_FILES, ...Object.keys(sha256 ?? {})];
  const whole = await readChecksummed<Signs>(join(root, "model.json"));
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
    files.push(
      ...under(folder, [
        BASE_FILE,
        ...KEPT_STATE_FILES,
        ...COMPANION_FILES,
        ...names.filter((name) => WEIGHTS_OR_CONFIG.test(name)),
      ]),
    );
  }
  return files;
}

async function run(root: string): Promise<string[]> {
  const { formatVersion, recipe, plan } = await signsOf(root, "run.json");
  const hasRecord = Boolean(formatVersion && recipe);
  if (!hasRecord && !existsSync(join(root, "run.lock"))) return [];
  const files = under("jsonl", await prepared(join(root, "jsonl"), plan?.data));
  for (const name of await namesIn(root, "phases")) {
    const has = (file: string): boolean => existsSync(join(root, "phases", name, file));
    // A finished phase that isn't in the plan is the user's copy of one.
    const isOurs =
      plan?.phases?.some((phase) => phase.name === name) || (has(EVENTS_FILE) && !(plan && has("phase.json")));
    for (const folder of isOurs ? [join("phases", name), join("phases", name, "reset")] : [])
      files.push(...under(folder, await training(join(root, folder))));
  }
  if (!hasRecord && files.length === 0) return [];
  const { host, pid } = await signsOf(root, "activity.json");
  const hasLog = /^\d{4}-\d\d-\d\dT\S+Z The kernel/.test(await textOf(root, "kernel.log"));
  if (/^\[\s*\{\s*"source": "\w+",\s*"sha256"/.test(await textOf(root, "imports.json"))) files.push("imports.json");
  if (/^\{"time":"[^"]+","activity":/.test(await textOf(root, "progress.jsonl"))) files.push("progress.jsonl");
  return [...files, "run.json", ...(host && pid ? ["activity.json"] : []), ...(hasLog ? ["kernel.log"] : [])];
}

async function report(root: string): Promise<string[]> {
  const files: string[] = [];
  for (const [file, sign] of Object.entries(REPORT_FILES)) if (sign.test(await textOf(root, file))) files.push(file);
  for (const chart of (await namesIn(root, "charts")).filter((name) => CHART.test(name))) {
    const pair = under("charts", [chart, chart.replace(/svg$/, "csv")]);
    if (pair.every((file) => existsSync(join(root, file))) && STAMPED.test(await textOf(root, "charts", chart)))
      files.push(...pair);
  }
  return files;
}

async function sweep(root: string): Promise<string[]> {
  const { formatVersion, runs } = await signsOf(root, "sweep.json");
  return (formatVersion && runs) || existsSync(join(root, "shared.cache")) ? ["sweep.json"] : [];
}

async function slurm(root: string): Promise<string[]> {
  const recipe = await signsOf(root, "slurm", "recipe.json");
  const hasScript = (await textOf(root, "slurm", "job.sh")).includes(join("dist", "cli", "main.js"));
  return under("slurm", [
    ...(recipe.checkpoints && recipe.slurm ? ["recipe.json"] : []),
    ...(hasScript ? ["job.sh", "job-id", "job.log"] : []),
  ]);
}

async function onnxExport(root: string): Promise<string[]> {
  const isOurs = (await readFile(join(root, GRAPH_FILE)).catch(() => "")).includes("gainchain");
  return isOurs ? [GRAPH_FILE, DATA_FILE, USAGE_FILE, "config.json", ...COMPANION_FILES] : [];
}

function present(recognise: (root: string) => Promise<string[]>): (root: string) => Promise<string[]> {
  return async (root) =>
    uniq(await recognise(root)).filter((file) => !file.split("/").includes("..") && existsSync(join(root, file)));
}

async function learner(root: string): Promise<string[]> {
  if (!(await readChecksummed(join(root, "learner.json")))) return [];
  const files = await filesUnder(root);
  const isOwn = (file: string): boolean => {
    const [, inModel] = file.match(/^(?:states\/\d+\/model|checkpoints\/\d+)\/(.*)/) ?? [];
    if (!inModel) return LEARNER_FILE.test(file);
    return WEIGHTS_OR_CONFIG.test(inModel) || [BASE_FILE, ...COMPANION_FILES, ...KEPT_STATE_FILES].includes(inModel);
  };
  return files.filter(isOwn);
}

/** Each gives paths relative to the folder. */
export const RECOGNISERS = {
  run: present(run),
  report: present(report),
  sweep: present(sweep),
  slurm: present(slurm),
  prepared: present((root) => prepared(root)),
  export: present(onnxExport),
  learner: present(learner),
};

export type OutputKind = keyof typeof RECOGNISERS;
