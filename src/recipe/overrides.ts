// `--set key.path=value`
import { parse } from "yaml";
import { InputError, messageOf } from "../support/errors.js";
import { shown } from "../support/words.js";
import { type Path, placeOf } from "./problems.js";

const OVERRIDE = /^([A-Za-z]\w*(?:\.[A-Za-z0-9]\w*|\[\d+\])*)=(.*)$/s;

/** Changes `recipe` in place, and returns the path that it set. */
export function applyOverride(recipe: object, override: string): Path {
  const fault = (what: string): InputError => new InputError(`--set ${shown(override)}: ${what}.`);
  const [, keys, text = ""] = override.match(OVERRIDE) ?? [];
  if (!keys) throw fault("write it as key.path=value, such as data.train=100 or phases.0.rank=8");
  const path = (keys.match(/\w+/g) ?? []).map((key) => (/^\d+$/.test(key) ? Number(key) : key));
  let value: unknown;
  try {
    // A prompt is taken as typed, since its braces and colons would be read as YAML.
    value = path[0] === "prompt" && path.length > 1 ? text : parse(text);
  } catch (error) {
    throw fault(`the value isn't valid YAML. ${messageOf(error).split("\n")[0]}`);
  }
  let owner = recipe as Record<PropertyKey, unknown>;
  for (const [depth, key] of path.entries()) {
    const above = placeOf(path.slice(0, depth));
    if (typeof owner !== "object") throw fault(`${above} is ${shown(owner)}, which has no ${key}`);
    if (Array.isArray(owner) && !(typeof key === "number" && key <= owner.length)) {
      throw fault(`${above} is a list, so ${key} must be a position from 0 to ${owner.length}`);
    }
    if (depth === path.length - 1) owner[key] = value;
    else if (!Object.hasOwn(owner, key) || owner[key] === null)
      owner[key] = typeof path[depth + 1] === "number" ? [] : {};
    owner = owner[key] as Record<PropertyKey, unknown>;
  }
  return path;
}
