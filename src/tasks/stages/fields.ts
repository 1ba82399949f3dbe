// The values in a row, before anything is known of their types.
import { attempt } from "es-toolkit";
import { InputError } from "../../support/errors.js";
import { isRounded, parseExactly } from "../../support/exact-json.js";
import { LIMITS } from "../../support/limits.js";
import { shown } from "../../support/words.js";

export type Fields = Record<string, unknown>;

/** What is wrong with a row, for the caller to give its file and line. */
export class RowFault extends InputError {}

export function wrong(path: string, value: unknown, wanted: string): RowFault {
  return new RowFault(`${path} is wrong. It is ${shown(value)}, but must be ${wanted}`);
}

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** An object without its nulls, which exporters write for every field that some other row has. */
export function fieldsOf(value: unknown, path: string): Fields {
  if (!isFields(value)) throw wrong(path, value, "an object");
  return Object.fromEntries(Object.entries(value).filter(([, field]) => field != null));
}

export function listOf(value: unknown, path: string): unknown[] {
  if (!Array.isArray(value)) throw wrong(path, value, "a list");
  return Array.from(value);
}

export function textOf(value: unknown, path: string): string {
  if (!["string", "number", "boolean"].includes(typeof value)) throw wrong(path, value, "text");
  return String(value);
}

export function optionalText(value: unknown, path: string): string | undefined {
  return value === undefined ? undefined : textOf(value, path);
}

export function isBlank(value: unknown): boolean {
  return value == null || value === "" || (typeof value === "object" && Object.keys(value).length === 0);
}

/** Bounds the depth of a row, since all other code that walks one is recursive. */
export function checkNesting(value: unknown, depth = 1): void {
  if (typeof value === "bigint") throw new RowFault(`it holds the BigInt ${value}, which JSON can't. Make it text`);
  if (typeof value !== "object" || value === null) return;
  if (depth > LIMITS.nesting) throw new RowFault(`its lists and objects are nested over ${LIMITS.nesting} deep`);
  for (const inner of Object.values(value)) checkNesting(inner, depth + 1);
}

/** A number that a double holds is written as the double is, so that stored runs' rows stay the same. */
export function parseRow(json: string): unknown {
  return /\d[\d.]{15}/.test(json) ? parseExactly(json, isRounded) : JSON.parse(json);
}

/** Tables hold lists and objects as JSON in a string. */
export function parsedIfJson(value: unknown): unknown {
  if (typeof value !== "string") return value;
  const [error, parsed] = attempt(() => parseRow(value));
  if (error) return value;
  checkNesting(parsed);
  return parsed;
}
