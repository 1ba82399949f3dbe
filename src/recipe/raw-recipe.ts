// A recipe as plain values, before any setting is looked at.
import { type Document, isMap, isNode, isScalar, Lexer, LineCounter, Parser, parseDocument, visit } from "yaml";
import { InputError, messageOf } from "../support/errors.js";
import { readText } from "../support/files/text-files.js";
import { LIMITS } from "../support/limits.js";
import type { Path } from "../support/problems.js";
import { bytes } from "../support/words.js";

export interface RawRecipe {
  value: unknown;
  lineOf: (path: Path) => number | undefined;
}

function tooDeep(source: string): InputError {
  return new InputError(`${source} is nested more than ${LIMITS.nesting} deep.`);
}

/** Aliases can make a short file stand for a value of any size, or one that holds itself. */
export function checkExtent(value: unknown, source: string): void {
  let size = 0;
  function walk(node: unknown, depth: number): void {
    size += typeof node === "string" ? node.length : 1;
    if (depth > LIMITS.nesting) throw tooDeep(source);
    if (size > LIMITS.recipeBytes) throw new InputError(`${source} is over the limit of ${bytes(LIMITS.recipeBytes)}.`);
    if (typeof node === "bigint") throw new InputError(`${source} has the BigInt ${node}. Give it as a number.`);
    if (typeof node === "object" && node) for (const inner of Object.values(node)) walk(inner, depth + 1);
  }
  walk(value, 0);
}

export async function readRawRecipe(source: string | object): Promise<RawRecipe> {
  if (typeof source !== "string") {
    checkExtent(source, "The recipe");
    return { value: source, lineOf: () => undefined };
  }
  const lineCounter = new LineCounter();
  const text = await readText(source, undefined, LIMITS.recipeBytes);
  checkNesting(text, source);
  const lineOf = (path: Path): number | undefined => {
    if (path.length === 0) return undefined;
    const owner = document.getIn(path.slice(0, -1), true);
    const node = isMap(owner)
      ? owner.items.find(({ key }) => isScalar(key) && key.value === path.at(-1))?.key
      : document.getIn(path, true);
    return isNode(node) && node.range ? lineCounter.linePos(node.range[0]).line : lineOf(path.slice(0, -1));
  };
  let document: Document;
  let value: unknown;
  try {
    // The library's check for duplicate keys, and its excerpts in errors, take quadratic time.
    document = parseDocument(text, {
      lineCounter,
      merge: true,
      uniqueKeys: false,
      prettyErrors: false,
      logLevel: "error",
    });
    const [error] = document.errors;
    if (error) throw new Error(`${error.message}, at line ${lineCounter.linePos(error.pos[0]).line}.`);
    checkKeys(document, lineCounter);
    value = document.toJS();
  } catch (error) {
    throw new InputError(`${source} isn't valid YAML or JSON. ${messageOf(error).trim()}`);
  }
  checkExtent(value, source);
  return { value, lineOf };
}

/** Checks the depth during lexing, since each open level costs the parser about a kilobyte. */
function checkNesting(text: string, source: string): void {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    Array.from(parser.next(lexeme));
    // The document and the current value are on the stack too.
    if (parser.stack.length > LIMITS.nesting + 3) throw tooDeep(source);
  }
}

function checkKeys(document: Document, lineCounter: LineCounter): void {
  let aliases = 0;
  visit(document, {
    Alias() {
      // Resolving an alias scans all the nodes before it.
      if (++aliases > LIMITS.phases) throw new Error(`It has more than ${LIMITS.phases} aliases.`);
    },
    Map(_, { items }) {
      const seen = new Set<unknown>();
      for (const { key } of items) {
        if (!isScalar(key)) continue;
        if (seen.has(key.value))
          throw new Error(
            `Keys must be unique, but line ${lineCounter.linePos(key.range?.[0] ?? 0).line} repeats ${key.value}.`,
          );
        seen.add(key.value);
      }
    },
  });
}
