// A JSON schema as replies are held to it: a grammar for decoding, and a validator for what the grammar can't enforce.

import { createContext, Script } from "node:vm";
import { Ajv2020, type ErrorObject, type ValidateFunction } from "ajv/dist/2020.js";
import { fullFormats } from "ajv-formats/dist/formats.js";
import { attempt, pickBy } from "es-toolkit";
import { type Node, parseTree } from "jsonc-parser";
import { LRUCache } from "lru-cache";
import { SchemaError } from "../../engines/contract.js";
import { messageOf } from "../../support/errors.js";
import { at } from "../../support/lists.js";
import { asDraft2020, type JsonSchema } from "./dialects.js";
import { FORMAT_PATTERNS } from "./formats.js";
import { grammarOf } from "./grammar.js";
import { regExpOf } from "./patterns.js";

const MOST_SECONDS = 10;
const sandbox = createContext();
const callWork = new Script("work()");

/** A caller's pattern can take exponential time, and only `vm` can interrupt a regular expression. */
function withinTime<Result>(work: () => Result): Result {
  try {
    sandbox.work = work;
    return callWork.runInContext(sandbox, { timeout: 1000 * MOST_SECONDS });
  } catch (error) {
    throw new SchemaError(`${messageOf(error)}.`);
  }
}

/** Ajv's own test divides exactly, and so finds that 0.3 is no multiple of 0.1. */
function isMultiple(step: number, value: number): boolean {
  const quotient = value / step;
  return Math.abs(quotient - Math.round(quotient)) <= 4 * Number.EPSILON * Math.abs(quotient);
}

function validatorOf(schema: JsonSchema): ValidateFunction {
  const regExp = Object.assign((pattern: string) => regExpOf(pattern) ?? /(?:)/, { code: "" });
  const formats = pickBy(fullFormats, (_, name) => FORMAT_PATTERNS.has(name));
  const lenient = { strict: false, meta: false, validateSchema: false, logger: false } as const;
  // An instance for each schema, since it keeps all that it has compiled, by `$id` too.
  return new Ajv2020({ ...lenient, strictNumbers: true, ownProperties: true, formats, code: { regExp } })
    .removeKeyword("multipleOf")
    .addKeyword({
      keyword: "multipleOf",
      type: "number",
      validate: isMultiple,
      errors: false,
      error: { message: ({ schema: step }) => `must be a multiple of ${step}` },
    })
    .compile(schema);
}

/** Cuts the text and doesn't write it anew, so that numbers keep their digits. */
function withoutRepeat(json: string, { instancePath, params }: ErrorObject): string {
  let list = parseTree(json) as Node;
  for (const step of instancePath.split("/").slice(1)) {
    const key = step.replaceAll("~1", "/").replaceAll("~0", "~");
    // Of two equal keys, JSON.parse takes the last.
    const property = list.children?.findLast(({ children }) => children?.[0]?.value === key);
    list = (list.type === "array" ? list.children?.[Number(key)] : property?.children?.[1]) as Node;
  }
  const endOf = (index: number): number => {
    const { offset, length } = at(list.children ?? [], index);
    return offset + length;
  };
  const later = Math.max(params.i, params.j);
  return json.slice(0, endOf(later - 1)) + json.slice(endOf(later));
}

/** Whether `check` may shorten a reply. No grammar can keep items unique. */
export function mayDropRepeats(schema: object): boolean {
  return JSON.stringify(schema).includes('"uniqueItems":true');
}

interface Checked {
  /** The reply, less the items that it repeats where they must be unique. */
  json: string;
  /** How it breaks the schema, if it does. */
  fault?: string;
}

class ReplySchema {
  /** The schema for llguidance, as JSON. */
  readonly grammar: string;
  private readonly validate: ValidateFunction;

  constructor(json: string) {
    const schema = asDraft2020(JSON.parse(json));
    this.validate = validatorOf(schema);
    this.grammar = JSON.stringify(grammarOf(schema));
  }

  check(reply: string): Checked {
    if (attempt(() => JSON.parse(reply))[0]) return { json: reply, fault: "it isn't whole JSON" };
    return withinTime(() => {
      let json = reply;
      while (!this.validate(JSON.parse(json))) {
        const errors = this.validate.errors ?? [];
        const repeat = errors.find(({ keyword }) => keyword === "uniqueItems");
        // The last error is the outermost, such as the `anyOf` of which no branch fits.
        const { instancePath, message, keyword } = at(errors, errors.length - 1);
        if (!repeat) return { json, fault: `${instancePath || "it"} ${message} (${keyword})` };
        json = withoutRepeat(json, repeat);
      }
      return { json };
    });
  }
}

const compiled = new LRUCache<string, ReplySchema>({
  max: 64,
  memoMethod: (json) => withinTime(() => new ReplySchema(json)),
});

/** Throws a SchemaError that says why, if the schema can't be used. */
export function replySchema(schema: object): ReplySchema {
  return compiled.memo(JSON.stringify(schema));
}
