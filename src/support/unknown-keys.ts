// What to say of a key that nothing reads, in a recipe or in what a user's code gives.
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

/** An error map for a strict object. Its schema is only at hand here, so its keys travel in the message. */
export function knownKeys(issue: z.core.$ZodRawIssue): string | undefined {
  return issue.code === "unrecognized_keys" ? Object.keys((issue.inst as z.ZodObject).shape).join(" ") : undefined;
}

/** Completes "it gave …". */
export function unknownKeyText(path: Path, key: string, known: string[]): string {
  return `the key ${placeOf([...path, key])}, which gainchain doesn't read. ${keyAdvice(key, known)}`;
}

/** Of the first unknown key among issues that were parsed with `knownKeys`. It often explains the others. */
export function unknownKeyIn(issues: z.core.$ZodIssue[]): string | undefined {
  const issue = issues.find((found) => found.code === "unrecognized_keys");
  return issue && unknownKeyText(issue.path, issue.keys[0] ?? "", issue.message.split(" "));
}

/** Throws at a function that stands where one of `known` is absent, unless the object's other functions use it. */
export function checkFunctions(given: object, known: string[]): void {
  const absent = known.filter((name) => !(name in given));
  const functions = Object.entries(given).filter(([, value]) => typeof value === "function");
  function isUsed(name: string): boolean {
    const others = functions.flatMap(([other, value]) => (other === name ? [] : value));
    return [given.constructor, ...others].some((caller) => String(caller).includes(`.${name}`));
  }
  const [stray] = functions.find(([name]) => !known.includes(name) && !name.startsWith("_") && !isUsed(name)) ?? [];
  if (stray === undefined || absent.length === 0) return;
  throw new Error(
    `it has the function ${stray}, which gainchain never calls. ${keyAdvice(stray, known, "functions")} ` +
      "A helper's name may begin with _.",
  );
}
