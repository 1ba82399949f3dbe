// Messages for unknown keys, in a recipe or in what a user's code returns.
import { closest, distance } from "fastest-levenshtein";
import type { z } from "zod";
import { type Path, placeOf } from "./problems.js";

/** `plural` is what the known keys are called. */
export function keyAdvice(key: string, known: string[], plural = "keys"): string {
  const nearest = known.find((other) => other.toLowerCase() === key.toLowerCase()) ?? closest(key, known);
  const isNear = distance(key.toLowerCase(), nearest.toLowerCase()) <= Math.max(2, key.length / 3);
  const listed = known.filter((other) => !other.startsWith("$")).join(", ");
  return isNear ? `Did you mean ${nearest}?` : `The ${plural} here are ${listed}.`;
}

/** A zod error map for strict objects. Only an error map sees the schema, so the known keys travel in the message. */
export function knownKeys(issue: z.core.$ZodRawIssue): string | undefined {
  return issue.code === "unrecognized_keys" ? Object.keys((issue.inst as z.ZodObject).shape).join(" ") : undefined;
}

/** Completes "it gave …". */
export function unknownKeyText(path: Path, key: string, known: string[]): string {
  return `the key ${placeOf([...path, key])}, which gainchain doesn't read. ${keyAdvice(key, known)}`;
}

/** Describes the first unknown key among issues parsed with `knownKeys`. That key often explains the other issues. */
export function unknownKeyIn(issues: z.core.$ZodIssue[]): string | undefined {
  const first = issues.find((issue) => issue.code === "unrecognized_keys");
  return first && unknownKeyText(first.path, first.keys[0] ?? "", first.message.split(" "));
}

/** Catches a misspelt function: throws if one of `known` is absent, and the object has a function nothing calls. */
export function checkFunctions(exported: object, known: string[]): void {
  const absent = known.filter((name) => !(name in exported));
  const functions = Object.entries(exported).filter(([, value]) => typeof value === "function");
  function isUsed(name: string): boolean {
    const others = functions.flatMap(([other, value]) => (other === name ? [] : value));
    return [exported.constructor, ...others].some((caller) => String(caller).includes(`.${name}`));
  }
  const [stray] = functions.find(([name]) => !known.includes(name) && !name.startsWith("_") && !isUsed(name)) ?? [];
  if (stray === undefined || absent.length === 0) return;
  throw new Error(
    `it has the function ${stray}, which gainchain never calls. ${keyAdvice(stray, known, "functions")} ` +
      "A helper's name may begin with _.",
  );
}
