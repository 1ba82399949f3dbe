// Numbers as models write them. Every repetition in a pattern is bounded or can't fail, so time is linear.
import { afterAnswerMarks, lastBoxed } from "./matching.js";

const TOLERANCE = { share: 0.01, absolute: 0.001 };
const SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻";
export const SCALES: Record<string, number> = {
  thousand: 3,
  k: 3,
  million: 6,
  mn: 6,
  m: 6,
  billion: 9,
  bn: 9,
  b: 9,
  trillion: 12,
};
const SMALL = (
  "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen " +
  "eighteen nineteen"
).split(" ");
const TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split(" ");

/** Applied in order, these turn LaTeX, markdown and typography into plain text. */
const REWRITES: [RegExp, string | ((whole: string, ...groups: string[]) => string)][] = [
  [/[⁰¹²³⁴-⁹⁻]+/g, (raised) => `^${[...raised].map((sign) => "0123456789-"[SUPERSCRIPTS.indexOf(sign)]).join("")}`],
  [/[¼-¾⅐-⅞]/g, (fraction) => ` ${fraction.normalize("NFKC")}`],
  [/[０-９．％－]/g, (wide) => wide.normalize("NFKC")],
  [/[−–‑]/g, "-"],
  [/⁄/g, "/"],
  [/\\(?:left|right|!)|\*\*(?!\d)|(?<!\d)\*\*|`/g, ""],
  [/\{([,.])\}/g, "$1"],
  [/\\([$%])/g, "$1"],
  [/(?:\\[,;: ]|[^\S\n]){1,100}/g, " "],
  [/\^ ?\{?\\circ\}?/g, "°"],
  [/\^ ?[{(] ?([-+]?\d{1,4}) ?[})]/g, "^$1"],
  [/\\(?:text|math|operatorname)[a-z]{0,6} ?\{([^{}]{0,80})\}/g, "$1"],
  [/\\(?:times|cdot)(?![a-z])/g, "×"],
  [/ ?\\pi(?![a-z])/g, "π"],
  [/ ?(?:\\sqrt|√) ?[{(]?(\d{1,20}(?:\.\d{1,20})?)[})]?/g, "√$1"],
  [
    /\\[dtc]?frac ?(?:\{ ?([^{}]{1,60}?) ?\}|(\d)) ?(?:\{ ?([^{}]{1,60}?) ?\}|(\d))/g,
    (_, a, b, c, d) => ` ${a ?? b}/${c ?? d}`,
  ],
  [/ {2,}/g, " "],
  [/- (?=[\d.,√π]{1,30}\/)/g, "-"],
];

const GROUPED = String.raw`\d{1,3}(?:(?:,\d{3}){1,12}|(?:[ '’]\d{3}){1,12}(?!/)|(?:,\d\d){1,8},\d{3})(?!\d)(?:\.\d+)?`;
const DECIMAL_COMMA = String.raw`\d{1,3}(?:(?:\.\d{3}){2,12}(?:,\d+)?|(?:[. ]\d{3}){1,12},\d+)(?!\d)|(?<!\d,)(?:0,\d{1,20}|\d{1,20},\d\d?)(?![,.]?\d)`;
const PLAIN = String.raw`\d+(?:\.\d+)?|(?<![\p{L}.])\.\d+`;
const POWER = String.raw`e[-+]?\d+| ?[×x*·] ?10\^[-+]?\d+|\^[-+]?\d+`;
const TERM = String.raw`(?:(?:${DECIMAL_COMMA}|${GROUPED}|${PLAIN})(?:${POWER})?|(?=π|√\d))(?:√\d+(?:\.\d+)?)?π?`;
const CURRENCY = "[$€£¥₹]";
const NUMBER = new RegExp(
  String.raw`(?<sign>(?<![\p{L}\p{N})%])-)?(?:(?<currency>${CURRENCY}) ?(?<inner>-|\((?=[\d,.]{1,30}\)))?)?` +
    String.raw`(?:(?<whole>\d{1,9}) (?=\d{1,9}/\d))?(?<top>${TERM})(?:(?<!/\d{1,4}) ?/ ?(?<bottom>-?${TERM})(?!\d*/\d))?` +
    String.raw`(?<unit> ?(?:%|per ?cent\b|(?:thousand|million|billion|trillion|bn|mn)\b)|[kmb]\b)?`,
  "giu",
);
const TERM_PARTS = new RegExp(
  String.raw`^(?<sign>-)?(?:(?<comma>${DECIMAL_COMMA})|(?<point>${GROUPED}|${PLAIN}))?(?<power>${POWER})?(?:√(?<root>[\d.]+))?(?<pi>π)?$`,
  "iu",
);

interface ParsedNumber {
  value: number;
  /** What else it may stand for: 0.5 for "50%", and 2 for "2 million" where a question asks in millions. */
  other?: number;
}

function termValue(term: string): number {
  const { sign, comma, point = "1", power = "", root = "1", pi } = term.match(TERM_PARTS)?.groups ?? { point: "NaN" };
  const digits = comma ? comma.replace(/[. ]/g, "").replace(",", ".") : point.replace(/[, '’]/g, "");
  const exponent = Number(power.slice(Math.max(power.lastIndexOf("^"), 0) + 1));
  const size = power.startsWith("^") ? Number(digits) ** exponent : Number(`${digits}e${exponent}`);
  return (sign ? -size : size) * Math.sqrt(Number(root)) * (pi ? Math.PI : 1);
}

function numberOf({ groups = {} }: RegExpMatchArray): ParsedNumber {
  const { sign, currency, inner, whole, top = "", bottom } = groups;
  const unit = groups.unit?.trim() ?? "";
  const ratio = termValue(top) / (bottom ? termValue(bottom) : 1);
  // In "in 2020 3/2", the year is no part of a mixed number.
  const size = whole && bottom && ratio < 1 ? Number(whole) + ratio : ratio;
  const value = sign || inner ? -size : size;
  if (/^[%p]/i.test(unit)) return { value, other: value / 100 };
  // Without a currency, "5m" is as likely to be metres.
  const scale = unit.length > 1 || currency ? SCALES[unit.toLowerCase()] : undefined;
  return scale ? { value: Number((value * 10 ** scale).toPrecision(15)), other: value } : { value };
}

export function plainText(text: string): string {
  return REWRITES.reduce((plain, [pattern, by]) => plain.replace(pattern, by as string), text);
}

export interface NumberMatch extends ParsedNumber {
  text: string;
  start: number;
  unit: string;
  hasCurrency: boolean;
  /** Whether it is part of a word, as the digits of "m^2", "x_1" and "Q3" are. */
  isAttached: boolean;
}

export function numbersIn(plain: string): NumberMatch[] {
  return [...plain.matchAll(NUMBER)].map((match) => {
    const { 0: text, index: start, groups = {} } = match;
    const before = plain.slice(Math.max(0, start - 3), start);
    const isAttached = /^[\d-]/.test(text) && /(?:[A-Za-z]|\^[{(]?|[A-Za-z]_\{?)$/.test(before);
    const unit = groups.unit?.trim() ?? "";
    return { ...numberOf(match), text, start, unit, hasCurrency: Boolean(groups.currency), isAttached };
  });
}

function lastIn(plain: string): ParsedNumber | undefined {
  const numbers = numbersIn(plain);
  return numbers.findLast(({ isAttached }) => !isAttached) ?? numbers.at(-1);
}

/** A number that opens the text, unless it only begins a sum. */
export function opening(plain: string): ParsedNumber | undefined {
  const rest = plain.replace(/^(?:[\s*_:$~≈]|\\[([]|about|approximately|roughly)+(?<!\$)/i, "");
  const [match] = rest.replace(/^\$(?=\D)/, "").matchAll(NUMBER);
  const isResult = match?.index === 0 && !/^(?: ?[-+*×x/÷^] ?[\d($]|[^\n.]{0,80}=)/.test(rest.slice(match[0].length));
  return isResult ? numberOf(match) : undefined;
}

/** A number in words, up to ninety-nine, and only as the whole text, since "one" is so often no number. */
export function spelt(text: string): ParsedNumber | undefined {
  const [, first = "", second] = text.toLowerCase().match(/^[^a-z]*([a-z]+)(?:[ -]([a-z]+))?[^a-z]*$/) ?? [];
  const tens = TENS.indexOf(first);
  const ones = SMALL.indexOf(second ?? "zero");
  if (tens >= 0 && ones >= 0 && ones < 10) return { value: 20 + 10 * tens + ones };
  return !second && SMALL.includes(first) ? { value: SMALL.indexOf(first) } : undefined;
}

/** The number in the last box, or after the last "answer is", or else the last. For `data.numberRule: last`. */
export function lastNumberIn(text: string): ParsedNumber | null {
  const boxed = plainText(lastBoxed(text) ?? "");
  const plain = plainText(text);
  const announced = afterAnswerMarks(plain);
  const number =
    lastIn(boxed) ??
    announced.map(opening).find(Boolean) ??
    lastIn(plain) ??
    [boxed, ...announced, plain].map(spelt).find(Boolean);
  return number && Number.isFinite(number.value) ? number : null;
}

export function isClose(value: number, right: number): boolean {
  // A hair more, since 1.01 − 1 is above 0.01 in floating point.
  return Math.abs(value - right) <= Math.max(TOLERANCE.share * Math.abs(right), TOLERANCE.absolute) * (1 + 1e-9);
}
