// What a checkpoint must say for transformers and other tools to prompt the model and stop as gainchain does.
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { isEqual, uniq } from "es-toolkit";
import { editedJsonText } from "../../engines/checkpoint/config-text.js";
import { GENERATION_FILE, TEMPLATE_FILE, TEMPLATES_FOLDER } from "../../engines/checkpoint/files.js";
import { ifBadInput } from "../../support/errors.js";
import { readText } from "../../support/files/text-files.js";
import { jsonText } from "../../support/json.js";
import { TEMPLATE_SETTINGS } from "./chat-template.js";
import { ChatTokenizer } from "./tokenizer.js";
import { readConfiguredTemplates, readGeneration, readTemplates, TOKENIZER_CONFIG_FILE } from "./tokenizer-files.js";

/** No config file holds a template's variables, so their defaults are written into the template. */
function withDefaults(source: string): string {
  const defaults = Object.entries(TEMPLATE_SETTINGS)
    .filter(([name]) => source.includes(name))
    .map(([name, value]) => `{% if ${name} is not defined %}{% set ${name} = ${JSON.stringify(value)} %}{% endif %}\n`);
  return defaults.filter((line) => !source.includes(line)).join("") + source;
}

async function tokenizerConfigWith(folder: string, templates: Map<string, string>): Promise<string> {
  const path = join(folder, TOKENIZER_CONFIG_FILE);
  const named = [...templates].map(([name, template]) => ({ name, template }));
  const chat_template = templates.size > 1 ? named : templates.get("default");
  return editedJsonText(existsSync(path) ? await readText(path) : "{}", path, (config) => ({
    ...config,
    chat_template,
  }));
}

/**
 * The text of each file that `folder` lacks, or has otherwise. A model that can't be used for chat needs none. `template`
 * is the recipe's, and takes the place of the named templates too.
 */
export async function handOverFiles(folder: string, template?: string): Promise<Record<string, string>> {
  const tokenizer = await ChatTokenizer.open(folder, folder, template).catch(ifBadInput);
  if (!tokenizer) return {};
  const files: Record<string, string> = {};
  const { settings, stopTokens: known } = await readGeneration(folder);
  const stopTokens = uniq([...known, ...tokenizer.stopTokens]);
  if (stopTokens.some((id) => !known.includes(id)) || !existsSync(join(folder, GENERATION_FILE)))
    files[GENERATION_FILE] = jsonText({ ...settings, eos_token_id: stopTokens });

  const saved = await readTemplates(folder);
  const used = tokenizer.template;
  const templates = new Map(
    uniq([...saved.keys(), "default"]).map((name) => [name, withDefaults(used.sources.get(name) ?? used.source({}))]),
  );
  const configured = await readConfiguredTemplates(folder);
  if (isEqual(saved, templates) && (configured.size === 0 || isEqual(configured, templates))) return files;
  // transformers prefers the files, and llama.cpp the config, so both get every template.
  files[TOKENIZER_CONFIG_FILE] = await tokenizerConfigWith(folder, templates);
  for (const [name, source] of templates) {
    const file = name === "default" ? TEMPLATE_FILE : `${TEMPLATES_FOLDER}/${basename(name)}.jinja`;
    files[file] = source;
  }
  return files;
}
