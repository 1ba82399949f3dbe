// JSON whose numbers keep their digits. A double holds about 16, and Node 20's JSON can't read or write a number's own text.

import { randomInt } from "node:crypto";

/** The numbers of a value as they were written, by their place in the order that `JSON.stringify` visits its parts. */
export type Digits = Record<number, string>;

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/gs;
/** Stand-ins have 16 digits, and begin with these seven, which no caller can know. */
const STAND_IN_PREFIX = String(randomInt(1e6, 9e6));
const STAND_IN = new RegExp(`${STAND_IN_PREFIX}(\\d{9})`, "g");

/** By the object or list that holds them, so that they stay with it while the rest of a row is rearranged. */
const numeralsIn = new WeakMap<object, Map<string, string>>();

/** Whether a double would be written otherwise, as `10.50` is. */
export function isRespelt(numeral: string): boolean {
  return String(Number(numeral)) !== numeral;
}

/** Whether a double would have another value. */
export function isRounded(numeral: string): boolean {
  if (numeral.length < 16 || !isRespelt(numeral)) return false;
  const significant = numeral.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
  return /^-?\d+$/.test(numeral) || significant.length > 17;
}

/** Like `JSON.parse`, but `digitsOf` can then give back the numbers for which `isKept` holds. */
export function parseExactly(json: string, isKept: (numeral: string) => boolean): unknown {
  const value = JSON.parse(json);
  const numerals: string[] = [];
  const indexed = json.replace(STRING_OR_NUMBER, (part) => (part[0] === '"' ? part : `${numerals.push(part) - 1}`));
  if (!numerals.some(isKept)) return value;
  return JSON.parse(indexed, function (this: object, key, part) {
    if (typeof part !== "number") return part;
    const numeral = numerals[part] ?? "";
    if (isKept(numeral)) numeralsIn.set(this, (numeralsIn.get(this) ?? new Map()).set(key, numeral));
    return Number(numeral);
  });
}

/** Of any part of what `parseExactly` gave. Undefined if it has no kept number. */
export function digitsOf(value: unknown): Digits | undefined {
  const digits: Digits = {};
  let place = 0;
  JSON.stringify(value, function (this: object, key, part) {
    const numeral = numeralsIn.get(this)?.get(key);
    if (numeral) digits[place] = numeral;
    place++;
    return part;
  });
  return Object.keys(digits).length > 0 ? digits : undefined;
}

/** A copy of `value`, with what `replace` gives for each number that has digits. */
export function replaceNumbers(
  value: unknown,
  digits: Digits | undefined,
  replace: (numeral: string) => unknown,
): unknown {
  if (!digits) return value;
  let place = 0;
  return JSON.parse(
    JSON.stringify(value, (_, part) => {
      const numeral = digits[place++];
      return numeral === undefined ? part : replace(numeral);
    }),
  );
}

/** Gets exact texts through a writer that takes only doubles, such as a chat template. */
export class StandIns {
  private readonly texts: string[] = [];

  /** A number that `restore` turns into `text`. */
  readonly for = (text: string): number => Number(STAND_IN_PREFIX) * 1e9 + (this.texts.push(text) - 1);

  restore(written: string): string {
    return written.replace(STAND_IN, (found, place) => this.texts[Number(place)] ?? found);
  }
}

export function stringifyExactly(value: unknown, digits = digitsOf(value)): string {
  const standIns = new StandIns();
  return standIns.restore(JSON.stringify(replaceNumbers(value, digits, standIns.for)));
}
