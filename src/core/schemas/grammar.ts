// Rewrites a schema so that llguidance enforces as much of it as it can. llguidance ignores the rest, such as `not`.

import { compact, isEqual, isPlainObject, mapKeys, omit } from "es-toolkit";
import { get } from "es-toolkit/compat";
import { type JsonSchema, mapSchemas } from "./dialects.js";
import { FORMAT_PATTERNS } from "./formats.js";
import { grammarPattern, grammarPatterns } from "./patterns.js";

/** llguidance computes with 64-bit integers. This is the last double below 2^63. */
const LARGEST_BOUND = 2 ** 63 - 1024;
/** Above a double's precision, so that a number which is within a moved bound as text is within it once parsed. */
const RELATIVE_STEP = 1e-14;

function withBounds(written: JsonSchema): JsonSchema {
  const schema = { ...written };
  for (const [sign, bound, exclusive] of [
    [1, "minimum", "exclusiveMinimum"],
    [-1, "maximum", "exclusiveMaximum"],
  ] as const) {
    for (const keyword of [bound, exclusive])
      if (-sign * Number(schema[keyword]) > LARGEST_BOUND) schema[keyword] = -sign * LARGEST_BOUND;
    // llguidance admits 0 in (0, 0.5], and 1 in (1, 1.5]. So an open bound on the side of zero is closed, just inside.
    const open = schema[exclusive];
    if (typeof open !== "number" || sign * open < 0 || schema.type === "integer") continue;
    const inside = Number((sign * open + RELATIVE_STEP * Math.max(1, sign * open)).toPrecision(15));
    schema[bound] = sign * Math.max(inside, sign * Number(schema[bound] ?? 0));
    delete schema[exclusive];
  }
  return schema;
}

function patternsOf({ pattern, format }: JsonSchema): string[] {
  return compact([typeof pattern === "string" && pattern, FORMAT_PATTERNS.get(format)]);
}

function withPatterns(written: JsonSchema): JsonSchema {
  const schema: JsonSchema = omit(written, ["pattern", "format"]);
  const patterns = patternsOf(written).flatMap(grammarPatterns);
  if (patterns.length > 0) schema.allOf = [schema.allOf ?? [], patterns.map((pattern) => ({ pattern }))].flat();
  return schema;
}

function resolved(schema: JsonSchema, root: JsonSchema): JsonSchema {
  return typeof schema.$ref === "string" ? { ...get(root, schema.$ref.split("/").slice(1)), ...schema } : schema;
}

/** llguidance has no `propertyNames`, so a record's keys are listed, or given as one pattern. */
function withKeys(schema: JsonSchema, root: JsonSchema): JsonSchema {
  const { propertyNames, patternProperties, additionalProperties: value = true, ...rest } = schema;
  if (isPlainObject(patternProperties)) {
    // With no other key named, this is how Pydantic writes a dictionary, and it takes no key outside the pattern.
    const closed = !schema.properties && !schema.required && { additionalProperties: false };
    const rewritten = mapKeys(patternProperties, (_, pattern) => grammarPattern([String(pattern)]));
    return { ...closed, ...schema, patternProperties: rewritten };
  }
  if (!isPlainObject(propertyNames) || schema.properties) return schema;
  const key = resolved(propertyNames, root);
  const names = "const" in key ? [key.const] : key.enum;
  if (Array.isArray(names))
    return { ...rest, properties: Object.fromEntries(names.map((name) => [name, value])), additionalProperties: false };
  const { minLength = 0, maxLength = "" } = key;
  const patterns = [key, key.allOf ?? []].flat().flatMap((part) => patternsOf(Object(part)));
  if (minLength !== 0 || maxLength !== "") patterns.push(`^[^]{${minLength},${maxLength}}$`);
  if (patterns.length === 0) return schema;
  return { ...rest, patternProperties: { [grammarPattern(patterns)]: value }, additionalProperties: false };
}

/** zod writes `never` as `not: {}`. */
function withNever(schema: JsonSchema): JsonSchema {
  return isEqual(schema.not, {}) ? { ...schema, allOf: [false] } : schema;
}

/** `root` is of draft 2020-12. */
export function grammarOf(root: JsonSchema): JsonSchema {
  // In a pass of their own, while the keys' schemas still have the patterns that they were written with.
  const keyed = mapSchemas(root, (schema) => withKeys(schema, root));
  return mapSchemas(keyed, (schema) => withNever(withPatterns(withBounds(schema))));
}
