// The files of a Hugging Face checkpoint, whichever engine wrote its weights.

import { constants, existsSync } from "node:fs";
import { appendFile, chmod, copyFile, link, mkdir, readdir, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { uniq } from "es-toolkit";
import { z } from "zod";
import { InputError, ifMissing } from "../../support/errors.js";
import { readJson } from "../../support/files/text-files.js";
import { jsonText } from "../../support/json.js";
import type { ExportRequest, PhaseSetup } from "../contract.js";
import { childConfigText } from "./config-text.js";
import { BASE_FOLDER, CHANGES_FILE, changeFiles, isExactState } from "./exact-state.js";
import { readModelConfig } from "./model-config.js";
import { ADAPTER_CONFIG_FILE, ADAPTER_WEIGHTS_FILE, peftConfigOfPhase } from "./peft-config.js";
import { KEPT_STATE_FILES, keptStateFiles } from "./state-files.js";

export const SINGLE_WEIGHTS_FILE = "model.safetensors";
export const WEIGHTS_INDEX_FILE = "model.safetensors.index.json";
export { ADAPTER_WEIGHTS_FILE };
/** In an adapter checkpoint or an exact state: the whole checkpoint that it applies to. */
export const BASE_FILE = "base_model.json";
export const GRAPH_FILE = "model.onnx";
export const DATA_FILE = "model.onnx.data";
/** In an export or an upload: the prompt and sampling settings to use with it. */
export const USAGE_FILE = "gainchain.json";

export const GENERATION_FILE = "generation_config.json";
export const TEMPLATE_FILE = "chat_template.jinja";
export const TEMPLATES_FOLDER = "additional_chat_templates";

/** Copied from a checkpoint to its child, as are the templates in TEMPLATES_FOLDER. */
export const COMPANION_FILES = [
  GENERATION_FILE,
  "tokenizer.json",
  "tokenizer_config.json",
  "special_tokens_map.json",
  "added_tokens.json",
  TEMPLATE_FILE,
  "vocab.json",
  "merges.txt",
  "tokenizer.model",
];

export function isNamedTemplate(path: string): boolean {
  return dirname(path) === TEMPLATES_FOLDER && path.endsWith(".jinja");
}

/** Templates beside the default one, such as `tool_use`. A model's digest leaves them out, as stored runs' digests do. */
export async function namedTemplateFiles(folder: string): Promise<string[]> {
  const names = (await readdir(join(folder, TEMPLATES_FOLDER)).catch(ifMissing)) ?? [];
  return names
    .map((name) => `${TEMPLATES_FOLDER}/${name}`)
    .filter(isNamedTemplate)
    .sort();
}

// Shard names become paths that we write to, so none may leave the folder.
const weightsIndex = z.object({ weight_map: z.record(z.string(), z.string().regex(/^[^/\\]+\.safetensors$/)) });

export async function shardsInIndex(folder: string): Promise<string[]> {
  const path = join(folder, WEIGHTS_INDEX_FILE);
  const { data } = weightsIndex.safeParse(await readJson(path));
  if (!data) throw new InputError(`${path} must map each tensor to a .safetensors file in the same folder.`);
  return uniq(Object.values(data.weight_map)).sort();
}

/** Whether these files are an adapter, ours or PEFT's own. One that lies beside whole weights is passed over. */
export function holdsAdapter(has: (file: string) => boolean): boolean {
  return has(ADAPTER_CONFIG_FILE) && !has(SINGLE_WEIGHTS_FILE) && !has(WEIGHTS_INDEX_FILE);
}

export function isAdapter(folder: string): boolean {
  return holdsAdapter((file) => existsSync(join(folder, file)));
}

/** `source` is the adapter's name in messages. */
export function adapterFiles(has: (file: string) => boolean, source: string): string[] {
  if (!has(ADAPTER_WEIGHTS_FILE)) {
    throw new InputError(
      `${source} has no ${ADAPTER_WEIGHTS_FILE}. Only safetensors weights are loaded, since other formats can run code.`,
    );
  }
  return [
    ADAPTER_CONFIG_FILE,
    ADAPTER_WEIGHTS_FILE,
    ...["config.json", BASE_FILE, ...COMPANION_FILES, ...KEPT_STATE_FILES].filter(has),
  ];
}

/** Every file that makes up the checkpoint in `folder`. Throws if one that is needed is absent. */
export async function checkpointFiles(folder: string): Promise<string[]> {
  const has = (file: string): boolean => existsSync(join(folder, file));
  if (holdsAdapter(has)) return adapterFiles(has, folder);
  if (!has("config.json")) throw new InputError(`${folder} has no config.json, so it isn't a Hugging Face checkpoint.`);
  if (isExactState(folder)) {
    const inBase = has(BASE_FOLDER) ? await checkpointFiles(join(folder, BASE_FOLDER)) : [];
    const others = [BASE_FILE, ...COMPANION_FILES, ...KEPT_STATE_FILES].filter(has);
    const changes = await changeFiles(folder);
    const absent = changes.find((file) => !has(file));
    if (absent) throw new InputError(`${join(folder, absent)} is missing, though ${CHANGES_FILE} lists it.`);
    return ["config.json", CHANGES_FILE, ...changes, ...others, ...inBase.map((file) => join(BASE_FOLDER, file))];
  }
  if (isExport(folder))
    throw new InputError(`${folder} is an ONNX export. Only predict and score take one, on the onnx engine.`);
  if (!has(SINGLE_WEIGHTS_FILE) && !has(WEIGHTS_INDEX_FILE)) {
    throw new InputError(
      `${folder} has no ${SINGLE_WEIGHTS_FILE}. Only safetensors weights are loaded, since other formats can run code.`,
    );
  }
  const weights = has(SINGLE_WEIGHTS_FILE)
    ? [SINGLE_WEIGHTS_FILE]
    : [WEIGHTS_INDEX_FILE, ...(await shardsInIndex(folder))];
  const absent = weights.find((file) => !has(file));
  if (absent) throw new InputError(`${join(folder, absent)} is missing, though ${WEIGHTS_INDEX_FILE} lists it.`);
  return ["config.json", ...COMPANION_FILES.filter(has), ...weights, ...keptStateFiles(folder)];
}

async function copy(from: string, to: string): Promise<void> {
  // copyFile copies the mode too, so an empty file first shows the one that the umask gives.
  await appendFile(to, "");
  const { mode } = await stat(to);
  await copyFile(from, to, constants.COPYFILE_FICLONE);
  await chmod(to, mode);
}

/** Some file systems have no hard links. */
export function linkOrCopy(from: string, to: string): Promise<void> {
  return link(from, to).catch(() => copy(from, to));
}

/** Skips files that `from` lacks. */
export async function copyFiles(from: string, to: string, files: string[]): Promise<void> {
  for (const file of files.filter((name) => existsSync(join(from, name)))) {
    await mkdir(dirname(join(to, file)), { recursive: true });
    await copy(join(from, file), join(to, file));
  }
}

export async function copyCompanions(from: string, to: string, more: string[] = []): Promise<void> {
  await copyFiles(from, to, [...COMPANION_FILES, ...more, ...(await namedTemplateFiles(from))]);
}

export function isExport(folder: string): boolean {
  const has = (file: string): boolean => existsSync(join(folder, file));
  return has(GRAPH_FILE) && !has(SINGLE_WEIGHTS_FILE) && !has(WEIGHTS_INDEX_FILE);
}

/** Adds the config, the tokenizer and the unchanged shards to newly written weights. */
export async function completeCheckpoint(
  parent: string,
  setup: Pick<PhaseSetup, "lora" | "ttt">,
  request: ExportRequest,
  unchangedShards: string[],
  shardsFolder = parent,
): Promise<void> {
  for (const shard of unchangedShards)
    await (request.link ? linkOrCopy : copy)(join(shardsFolder, shard), join(request.folder, shard));
  await copyCompanions(parent, request.folder);
  await writeFile(join(request.folder, "config.json"), await childConfigText(parent, setup.ttt, request.dtype));
  if (request.adapter && setup.lora) {
    const { folder, base } = request.adapter;
    await writeFile(
      join(folder, ADAPTER_CONFIG_FILE),
      jsonText(peftConfigOfPhase(setup.lora, base, await readModelConfig(parent))),
    );
  }
}
