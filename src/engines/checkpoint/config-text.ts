// The text of a child's config.json.
import { join } from "node:path";
import { parseJson, readText } from "../../support/files/text-files.js";
import { jsonText } from "../../support/json.js";
import type { Dtype, TttConfig } from "../contract.js";
import { childConfig, readModelConfig } from "./model-config.js";

const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;
const MARK = "gainchain_float ";

/** JavaScript writes 50.0 as 50, which transformers refuses where a config wants a float, as Gemma 2's soft caps do. */
export function keepingFloats(text: string, path: string, edit: (config: Record<string, unknown>) => object): string {
  const marked = text.replace(STRING_OR_NUMBER, (token) => (/^-?\d+[.eE]/.test(token) ? `"${MARK}${token}"` : token));
  const edited = jsonText(edit(parseJson(marked, path) as Record<string, unknown>));
  return edited.replace(new RegExp(`"${MARK}([^"]+)"`, "g"), "$1");
}

export async function childConfigText(parent: string, ttt: TttConfig | null, stored: Dtype): Promise<string> {
  const path = join(parent, "config.json");
  const text = await readText(path);
  const edit = (config: Record<string, unknown>) => childConfig(config, ttt, stored);
  // Llama-shaped models take whole numbers, and their stored checkpoints are known by a digest of these bytes.
  if ((await readModelConfig(parent)).pass === "tuned") return jsonText(edit(Object(parseJson(text, path))));
  return keepingFloats(text, path, edit);
}
