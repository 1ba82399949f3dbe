// The text of a config that is handed on with a few keys changed.
import { join } from "node:path";
import { parseJson, readText } from "../../support/files/text-files.js";
import { jsonText } from "../../support/json.js";
import type { Dtype, TttConfig } from "../contract.js";
import { childConfig, readModelConfig } from "./model-config.js";

const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;
const MARK = "gainchain_number ";

/**
 * Keeps each number as it is spelt. JavaScript would write a tokenizer's length of 31 digits as a float, and 50.0 as 50,
 * which transformers refuses where a config wants a float, as Gemma 2's soft caps do.
 */
export function editedJsonText(text: string, path: string, edit: (config: Record<string, unknown>) => object): string {
  const marked = text.replace(STRING_OR_NUMBER, (token) => (token.startsWith('"') ? token : `"${MARK}${token}"`));
  const edited = jsonText(edit(parseJson(marked, path) as Record<string, unknown>));
  return edited.replace(new RegExp(`"${MARK}([^"]+)"`, "g"), "$1");
}

export async function childConfigText(parent: string, ttt: TttConfig | null, stored: Dtype): Promise<string> {
  const path = join(parent, "config.json");
  const text = await readText(path);
  const edit = (config: Record<string, unknown>) => childConfig(config, ttt, stored);
  // Llama-shaped models take whole numbers, and their stored checkpoints are known by a digest of these bytes.
  if ((await readModelConfig(parent)).pass === "tuned") return jsonText(edit(Object(parseJson(text, path))));
  return editedJsonText(text, path, edit);
}
