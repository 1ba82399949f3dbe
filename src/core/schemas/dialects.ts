// Walking a JSON schema, and bringing older drafts and OpenAPI's form to draft 2020-12.

import { isPlainObject, mapValues, omit } from "es-toolkit";

export type JsonSchema = Record<string, unknown>;

const HOLD_SCHEMAS = [
  ...["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"],
  ...["additionalProperties", "unevaluatedProperties", "propertyNames"],
  ...["allOf", "anyOf", "oneOf", "not", "if", "then", "else"],
];
const HOLD_NAMED_SCHEMAS = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];

/** Applies `change` to every subschema, innermost first, and never to data such as a `const` or a `default`. */
export function mapSchemas(schema: JsonSchema, change: (schema: JsonSchema) => JsonSchema): JsonSchema {
  const mapped = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(mapped) : isPlainObject(value) ? mapSchemas(value, change) : value;
  return change(
    mapValues(schema, (value, keyword) => {
      if (HOLD_NAMED_SCHEMAS.includes(keyword) && isPlainObject(value)) return mapValues(value, mapped);
      return HOLD_SCHEMAS.includes(keyword) ? mapped(value) : value;
    }),
  );
}

/** Early versions of zod 4 name these formats beside a pattern that they contradict, as for a time with no zone. */
const YIELD_TO_A_PATTERN: unknown[] = ["time", "date-time", "duration"];

function modernised(written: JsonSchema): JsonSchema {
  // Ajv refuses draft 4's `id`, and would answer `$async` with a promise.
  const schema: JsonSchema = omit(written, ["$schema", "id", "$async", "nullable", "additionalItems"]);
  if (written.nullable === true && typeof schema.type === "string") schema.type = [schema.type, "null"];
  if (Array.isArray(schema.items)) {
    schema.prefixItems = schema.items;
    schema.items = written.additionalItems ?? true;
  }
  for (const [bound, exclusive] of [
    ["minimum", "exclusiveMinimum"],
    ["maximum", "exclusiveMaximum"],
  ] as const) {
    if (schema[exclusive] === true) schema[exclusive] = schema[bound];
    if (schema[exclusive] === false) delete schema[exclusive];
  }
  if (YIELD_TO_A_PATTERN.includes(schema.format) && /^\^.*\$$/.test(String(schema.pattern))) delete schema.format;
  return schema;
}

export function asDraft2020(schema: JsonSchema): JsonSchema {
  return mapSchemas(schema, modernised);
}
