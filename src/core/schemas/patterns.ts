// A schema's patterns are ECMAScript's, and llguidance's are Rust's, which can't look ahead. A lookahead is still a
// regular language, so it is compiled to an automaton and written out again without one.

import { attempt, takeWhile } from "es-toolkit";
import {
  type Assertion,
  CharSet,
  type Concatenation,
  DFA,
  type Element,
  JS,
  NFA,
  type NoParent,
  TooManyNodesError,
} from "refa";

type Part = NoParent<Element>;
type Alternatives = NoParent<Concatenation>[];

const SURROGATES = { min: 0xd800, max: 0xdfff };
/** Of one automaton, or of the pattern that it is written as. */
const MOST_NODES = 5000;
/** Anchors of Python and Rust, which ECMAScript would read as letters. */
const FOREIGN_ANCHOR = /(?<!\\)\\[AZz]/;

/** Undefined for a pattern in another dialect, such as `(?i)yes`, which llguidance alone then enforces or refuses. */
export function regExpOf(pattern: string): RegExp | undefined {
  if (FOREIGN_ANCHOR.test(pattern)) return undefined;
  return attempt(() => new RegExp(pattern, "u"))[1] ?? attempt(() => new RegExp(pattern))[1] ?? undefined;
}

/** refa reads `^` and `$` as "no character before" and "no character after". */
function isAnchor(part: Part | undefined, kind: Assertion["kind"]): boolean {
  if (part?.type !== "Assertion" || part.kind !== kind || !part.negate) return false;
  const [only, ...others] = part.alternatives.flatMap(({ elements }) => elements);
  return others.length === 0 && only?.type === "CharacterClass" && only.characters.isAll;
}

const isLookahead = (part: Part): part is NoParent<Assertion> =>
  part.type === "Assertion" && part.kind === "ahead" && !isAnchor(part, "ahead");

function contains(parts: Part[], isSought: (part: Part) => boolean): boolean {
  return parts.some(
    (part) =>
      isSought(part) ||
      ("alternatives" in part && part.alternatives.some(({ elements }) => contains(elements, isSought))),
  );
}

/** In Rust's syntax. Lookarounds are left out, so the result may admit more. */
function written(alternatives: Alternatives): string {
  const character = (code: number): string => `\\x{${code.toString(16)}}`;
  function partText(part: Part): string {
    switch (part.type) {
      case "CharacterClass": {
        const { ranges } = part.characters.without(SURROGATES);
        return `[${ranges.map(({ min, max }) => `${character(min)}-${character(max)}`).join("") || "a&&b"}]`;
      }
      case "Alternation":
        return `(?:${written(part.alternatives)})`;
      case "Quantifier":
        return `(?:${written(part.alternatives)}){${part.min},${Number.isFinite(part.max) ? part.max : ""}}`;
      default:
        return isAnchor(part, "behind") ? "^" : isAnchor(part, "ahead") ? "$" : "";
    }
  }
  return alternatives.map(({ elements }) => elements.map(partText).join("")).join("|");
}

const sequence = (elements: Part[]): Alternatives => [{ type: "Concatenation", elements }];

/** Builds automata from a pattern's end to its start, since a lookahead constrains all that follows it. */
class Automata {
  private readonly options: { maxCharacter: number };

  constructor(maxCharacter: number) {
    this.options = { maxCharacter };
  }

  private get nodes(): NFA.LimitedNodeFactory {
    return new NFA.LimitedNodeFactory(MOST_NODES);
  }

  private minimal(nfa: NFA): DFA {
    const dfa = DFA.fromFA(nfa, new DFA.LimitedNodeFactory(MOST_NODES));
    dfa.minimize();
    return dfa;
  }

  /** The texts that begin with a match of `part` and go on as `rest`. Lookbehinds are ignored. */
  private before(part: Part, rest: NFA): NFA {
    if (part.type === "Assertion") {
      if (part.kind === "behind") return rest;
      const ahead = this.minimal(this.anyOf(part.alternatives, NFA.all(this.options)));
      if (part.negate) ahead.complement();
      return NFA.fromIntersection(ahead, rest, this.nodes);
    }
    if (contains([part], ({ type }) => type === "Assertion")) {
      if (part.type === "Alternation") return this.anyOf(part.alternatives, rest);
      if (part.type === "Quantifier" && part.max === 1)
        return this.anyOf([...part.alternatives, ...(part.min === 0 ? sequence([]) : [])], rest);
    }
    const nfa = NFA.fromRegex(sequence([part]), this.options, { assertions: "ignore" }, this.nodes);
    nfa.append(rest, this.nodes);
    return nfa;
  }

  private anyOf(alternatives: Alternatives, rest: NFA): NFA {
    const union = NFA.empty(this.options);
    for (const { elements } of alternatives)
      union.union(
        elements.reduceRight((after, part) => this.before(part, after), rest),
        this.nodes,
      );
    return union;
  }

  /** One pattern for the texts in which all of `patterns` are found. */
  patternOf(patterns: Alternatives[]): string {
    const characters = CharSet.all(this.options.maxCharacter);
    const anyCharacter = sequence([{ type: "CharacterClass", characters }]);
    const anything: Part = { type: "Quantifier", lazy: false, min: 0, max: Infinity, alternatives: anyCharacter };
    const searched = ({ elements }: NoParent<Concatenation>): Alternatives =>
      sequence(isAnchor(elements[0], "behind") ? elements : [anything, ...elements]);
    const all = patterns
      .map((alternatives) => this.anyOf(alternatives.flatMap(searched), NFA.all(this.options)))
      .reduce((first, second) => NFA.fromIntersection(first, second, this.nodes));
    return `^(?:${written(this.minimal(all).toRegex({ maxNodes: MOST_NODES }).alternatives)})$`;
  }
}

/** If the automaton would be too large, this admits more than the patterns do, and the validator has the last word. */
function joined(patterns: Alternatives[], maxCharacter: number): string {
  const [first = [], ...others] = patterns;
  if (others.length === 0 && !first.some(({ elements }) => contains(elements, isLookahead))) return written(first);
  try {
    return new Automata(maxCharacter).patternOf(patterns);
  } catch (error) {
    if (error instanceof TooManyNodesError) return written(first);
    throw error;
  }
}

function parsed(regExp: RegExp): { alternatives: Alternatives; maxCharacter: number } {
  const { expression, maxCharacter } = JS.Parser.fromLiteral(regExp).parse({
    backreferences: "unknown",
    simplify: false,
  });
  const { alternatives } = expression;
  if (alternatives.some(({ elements }) => contains(elements, ({ type }) => type === "Unknown")))
    throw new Error(`the pattern ${regExp.source} has a backreference`);
  return { alternatives, maxCharacter };
}

/**
 * Patterns for llguidance that together say what this one does. Lookaheads at its start become patterns of their own,
 * since llguidance intersects them lazily, and their product here could be huge.
 */
export function grammarPatterns(pattern: string): string[] {
  const regExp = regExpOf(pattern);
  if (!regExp) return [pattern];
  const { alternatives, maxCharacter } = parsed(regExp);
  const [start, ...parts] = alternatives[0]?.elements ?? [];
  if (alternatives.length > 1 || !start || !isAnchor(start, "behind")) return [joined([alternatives], maxCharacter)];
  const lookaheads = takeWhile(parts, isLookahead) as NoParent<Assertion>[];
  const conditions = lookaheads.map((part): Part[] => [
    part.negate ? part : { type: "Alternation", alternatives: part.alternatives },
  ]);
  return [parts.slice(lookaheads.length), ...conditions].map((elements) =>
    joined([sequence([start, ...elements])], maxCharacter),
  );
}

/** The same as one pattern, which is all that a key can have. */
export function grammarPattern(patterns: string[]): string {
  const regExps = patterns.map(regExpOf);
  if (!regExps.every((regExp) => regExp?.unicode)) return patterns[0] ?? "";
  return joined(
    regExps.map((regExp) => parsed(regExp as RegExp).alternatives),
    0x10ffff,
  );
}
