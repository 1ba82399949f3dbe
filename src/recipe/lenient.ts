// Parses past mistakes, so that a misspelt key doesn't hide a missing layer or an empty period.
import type { z } from "zod";
import { isWithin, type Path, type Problems, placeOf } from "../support/problems.js";
import { keyAdvice, knownKeys } from "../support/unknown-keys.js";
import { shown } from "../support/words.js";
import { KIND_SETTINGS } from "../tasks/kinds.js";

const KINDS: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a mapping of keys to values",
};

/** These settings govern the rest of a recipe, so replacing a bad one by its default would cause false problems. */
const DECISIVE = [
  ...Object.keys(KIND_SETTINGS),
  ...["documents.files", "documents.period"],
  ...["data", "prompt", "data.target", "data.period", "data.prices", "data.index"],
];

function requirement(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case "invalid_type":
      return `must be ${KINDS[issue.expected] ?? issue.expected}`;
    case "invalid_value":
      return `must be one of ${issue.values.join(", ")}`;
    case "invalid_union":
      return "options" in issue && Array.isArray(issue.options)
        ? `must be one of ${issue.options.join(", ")}`
        : undefined;
    case "too_small":
      if (issue.origin === "array" || issue.origin === "string") return "must not be empty";
      return `must be ${issue.inclusive ? "at least" : "above"} ${issue.minimum}`;
    case "too_big":
      return `must be ${issue.inclusive ? "at most" : "below"} ${issue.maximum}`;
    default:
      return knownKeys(issue);
  }
}

function valueAt(root: unknown, path: Path): unknown {
  return path.reduce((value, key) => (value as Record<PropertyKey, unknown> | null | undefined)?.[key], root);
}

function drop(root: unknown, path: Path): boolean {
  const owner = valueAt(root, path.slice(0, -1));
  const key = path.at(-1);
  return key !== undefined && valueAt(root, path) !== undefined && Reflect.deleteProperty(owner as object, key);
}

/** For a union with no message of its own, returns the issues of the one branch that the value's type matches. */
function unwrapUnion(issue: z.core.$ZodIssue): z.core.$ZodIssue[] {
  if (issue.code !== "invalid_union" || issue.message !== "Invalid input") return [issue];
  const branches = issue.errors.filter(
    (branch) => !branch.some(({ code, path }) => code === "invalid_type" && path.length === 0),
  );
  if (branches.length > 1) return [issue];
  const inner = branches[0] ?? issue.errors[0] ?? [];
  return inner.length > 0
    ? inner.flatMap((nested) => unwrapUnion({ ...nested, path: [...issue.path, ...nested.path] }))
    : [issue];
}

/**
 * Reports each bad setting and deletes it from `value`, so that its default applies. Undefined if none will do.
 * `otherKeys` may be null even where the schema lacks them, as a former method's settings are once they are unset.
 */
export function parseLeniently<Output>(
  schema: z.ZodType<Output>,
  value: unknown,
  base: Path,
  problems: Problems,
  otherKeys: readonly string[] = [],
): Output | undefined {
  const refused: Path[] = [];
  for (;;) {
    const { data, error } = schema.safeParse(value, { error: requirement });
    if (!error) return DECISIVE.some((place) => refused.map(placeOf).includes(place)) ? undefined : data;
    const earlier = [...refused];
    const faulty: Path[] = [];
    for (const issue of error.issues.flatMap(unwrapUnion)) {
      const place = [...base, ...issue.path];
      const input = valueAt(value, issue.path);
      if (issue.code === "unrecognized_keys") {
        const isUnset = (key: string): boolean =>
          issue.path.length === 0 && otherKeys.includes(key) && valueAt(value, [key]) === null;
        for (const key of issue.keys.filter((key) => !isUnset(key)))
          problems.add([...place, key], `isn't a setting. ${keyAdvice(key, issue.message.split(" "), "settings")}`);
        faulty.push(...issue.keys.map((key) => [...issue.path, key]));
        continue;
      }
      // A bad item takes its whole list with it.
      const setting = issue.path.slice(0, issue.path.findLastIndex((key) => typeof key === "string") + 1);
      faulty.push(setting);
      // A key with nothing after it means "not set".
      if (input === null && setting.length > 0 && setting.length === issue.path.length) continue;
      // What is left of a value after a bad part has been deleted isn't what the user wrote.
      const isRemnant = earlier.some((path) => isWithin(path, place));
      const fault =
        input === undefined ? `is missing. It ${issue.message}.` : `is ${shown(input)}, but ${issue.message}.`;
      if (!isRemnant && (input !== undefined || !problems.has(place))) problems.add(place, fault);
      refused.push([...base, ...setting]);
      problems.refuse([...base, ...setting]);
    }
    if (faulty.filter((path) => drop(value, path)).length === 0) return undefined;
  }
}
