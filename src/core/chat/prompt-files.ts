// What a checkpoint must say for stock transformers to prompt the model and stop as gainchain does.
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { uniq } from "es-toolkit";
import { GENERATION_FILE, TEMPLATE_FILE, TEMPLATES_FOLDER } from "../../engines/checkpoint/files.js";
import { ifBadInput } from "../../support/errors.js";
import { jsonText } from "../../support/json.js";
import { TEMPLATE_SETTINGS } from "./chat-template.js";
import { ChatTokenizer } from "./tokenizer.js";
import { readGeneration, readTemplates } from "./tokenizer-files.js";

/** No config file holds a template's variables, so their defaults are written into the template. */
function withDefaults(source: string): string {
  const defaults = Object.entries(TEMPLATE_SETTINGS)
    .filter(([name]) => source.includes(name))
    .map(([name, value]) => `{% if ${name} is not defined %}{% set ${name} = ${JSON.stringify(value)} %}{% endif %}\n`);
  return defaults.filter((line) => !source.includes(line)).join("") + source;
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
  const templates = uniq([...saved.keys(), "default"]).map(
    (name) => [name, withDefaults(used.sources.get(name) ?? used.source({}))] as const,
  );
  if (templates.every(([name, source]) => saved.get(name) === source)) return files;
  // All are written, since one file hides every template in tokenizer_config.json.
  for (const [name, source] of templates) {
    const file = name === "default" ? TEMPLATE_FILE : `${TEMPLATES_FOLDER}/${basename(name)}.jinja`;
    files[file] = source;
  }
  return files;
}
