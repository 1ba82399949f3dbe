// Changes to a recipe as it is written, from `--set key.path=value` or a sweep.

import { parse } from "yaml";
import { InputError, messageOf } from "../support/errors.js";
import { LIMITS } from "../support/limits.js";
import { type Path, placeOf } from "../support/problems.js";
import { shown } from "../support/words.js";
import { checkExtent } from "./raw-recipe.js";
import { KEY_PATH } from "./sweep.js";

const OVERRIDE = new RegExp(`^(${KEY_PATH.source})=(.*)$`, "s");

type Key = string | number;

/** Sets a key path in `root`, in place, and returns the paths that it set. `*` stands for every item of a list. */
export function setAt(root: object, keys: string, value: unknown, fault: (what: string) => Error): Path[] {
  function descend(owner: Record<Key, unknown>, above: Key[], [key = "", ...rest]: Key[]): Path[] {
    const place = placeOf(above);
    if (typeof owner !== "object") throw fault(`${place} is ${shown(owner)}, which has no ${key}`);
    if (key === "*") {
      if (!Array.isArray(owner)) throw fault(`${place} isn't a list, so * can't stand for its items`);
      return owner.flatMap((_, index) => descend(owner, above, [index, ...rest]));
    }
    if (Array.isArray(owner) && !(typeof key === "number" && key <= owner.length)) {
      throw fault(`${place} is a list, so ${key} must be a position from 0 to ${owner.length}`);
    }
    if (rest.length === 0) {
      owner[key] = JSON.parse(JSON.stringify(value ?? null));
      return [[...above, key]];
    }
    if (!Object.hasOwn(owner, key) || owner[key] === null) owner[key] = typeof rest[0] === "number" ? [] : {};
    return descend(owner[key] as Record<Key, unknown>, [...above, key], rest);
  }
  const path = (keys.match(/\w+|\*/g) ?? []).map((key) => (/^\d+$/.test(key) ? Number(key) : key));
  if (path.length > LIMITS.nesting) throw fault(`it is nested more than ${LIMITS.nesting} deep`);
  return descend(root as Record<Key, unknown>, [], path);
}

export function applyOverride(recipe: object, override: string): Path[] {
  const fault = (what: string): InputError => new InputError(`--set ${shown(override)}: ${what}.`);
  const [, keys, text = ""] = override.match(OVERRIDE) ?? [];
  if (!keys) throw fault("write it as key.path=value, such as data.train=100 or phases.0.rank=8");
  let value: unknown;
  try {
    // A prompt is taken as typed, since its braces and colons would be read as YAML.
    value = /^prompt\.(system|user)$/.test(keys) ? text : parse(text, { logLevel: "error" });
  } catch (error) {
    throw fault(`the value isn't valid YAML. ${messageOf(error).split("\n")[0]}`);
  }
  checkExtent(value, `--set ${keys}`);
  return setAt(recipe, keys, value, fault);
}
