// Which of the numbers in a reply is its result. Only one is ever taken, so that naming many earns nothing.
import { maxBy } from "es-toolkit";
import { afterAnswerMarks, lastBoxed } from "./matching.js";
import { isClose, type NumberMatch, numbersIn, opening, plainText, SCALES, spelt } from "./numbers.js";

/** No pattern looks further from a number than this, so time is linear. */
const NEARBY_CHARS = 60;
const MOST_NUMBERS = 200;
const MONTH = String.raw`(?:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec|january|february|march|april|june|july|august|september|october|november|december)\b\.?`;
const ROUGHLY = `(?:(?:about|approximately|roughly|around|nearly|almost|just|only|over|under) |[~≈] ?)?`;
const FALL = String.raw`(?:(?:decreas|declin|reduc)\w*|fell|fall(?:en)?|drop(?:ped)?|shr[au]nk|down|lower|loss|lost|deficit|negative|minus)`;
const CHANGE = String.raw`(?:${FALL}|increas\w*|rose|rise[n]?|gr[eo]w(?:n|th)?|gain(?:ed)?|improv\w*|up|higher)`;

const ending = (pattern: string): RegExp => new RegExp(`(?:${pattern})$`, "i");
const beginning = (pattern: string): RegExp => new RegExp(`^(?:${pattern})`, "i");

/** Around a number that names something, as in "Item 7", "March 31", "10-K" and "3rd quarter". */
const NAME_BEFORE = ending(
  String.raw`\b(?:item|note|page|form|part|section|table|figure|exhibit|step|rule|asc|asu|ifrs|fy|fiscal|quarter|tier|level|s&p|${MONTH}) ?['’]?|\b(?:covid|[sf])-|\[`,
);
const NAME_AFTER = beginning(String.raw`-(?:K|Q|F)|\(k\)|[QH]\d{0,4}\b|(?:st|nd|rd|th)\b| ${MONTH}(?= ?,? ?\d)`);
const DATE = /\b(?:\d{4}-\d\d-\d\d|\d\d?\/\d\d?\/\d{2,4}|(?:19|20)\d\d[-/]\d\d(?![\d.]\d|\d))/g;
const STATED = ending(String.raw`(?:[=≈]|\b(?:is|was|are|were|equals|total of)) ${ROUGHLY}|=`);

/** Before a number that the result is only compared with, or explained by. */
const COMPARED = ending(
  String.raw`\b(?:compared (?:to|with)|versus|vs\.?|against|from|out of|(?<!more |less )than|over(?= (?:the |last |prior |previous )+year))(?: (?:the|an?|last|prior|previous|(?:year|\d{4})(?:['’]s)?|level|of))* ${ROUGHLY}`,
);
const EXPLAINED = ending(
  String.raw`\b(?:due to|driven by|because|including|reflecting|based on|of which|offset by|thanks to|calculated (?:as|by))\b(?:(?![.;] |, (?:the|it|we|they|he|she|there) |\b(?:so|therefore|thus)\b)[^=\n])*`,
);
const IN_PASSING = ending(
  String.raw`\([^()=]*|, (?:or|(?:an? )?(?:${CHANGE}(?: of| by)?)?) ${ROUGHLY}(?<!, )|\b${CHANGE} (?:by )?${ROUGHLY}[^ ]*\d[^ ]*(?: \w+)?,? to `,
);
/** Around a change or a place that trails the result, as in ", a 2% decrease" and "in 25 countries". */
const TRAILING: [before: RegExp, after: RegExp][] = [
  [
    ending(`, (?:an?|which (?:is|was)(?: an?)?) ${ROUGHLY}`),
    beginning(String.raw`(?: [\w-]+){0,2} (?:${CHANGE}|more|less|above|below)\b`),
  ],
  [ending(`(?<!result(?:s|ing|ed)?) (?:in|across) ${ROUGHLY}`), beginning(String.raw` [a-z]+s\b`)],
];
const ITS_YEAR = beginning(String.raw` (?:in|for)(?: fiscal)?(?: year)? (?:FY ?)?((?:19|20)\d\d)\b`);
const SPAN_BEFORE = ending(String.raw`\b(?:for|over|in|during|after|within|per|past|last|first)(?: the)? `);
const SPAN_AFTER = beginning(String.raw`[- ](?:fiscal )?(?:day|week|month|quarter|year)s?\b|-(?=[a-z])`);

const FALL_BEFORE = ending(String.raw`\b${FALL} (?:by |of |was )?${ROUGHLY}`);
const FALL_AFTER = beginning(String.raw` (?:net )?${FALL}\b`);
const SEPARATOR = /^[\s,;|/•*]*(?:(?<word>or|and)(?: maybe| perhaps)? )?$|^\s*\n\s*- $/i;
const CLAUSE_END = /[.;!?]\s|\n|=|\b(?:so|therefore|thus|hence)\b/i;
const SPELT_BEFORE_UNIT = /\b[a-z]{3,9}(?:-[a-z]{3,5})?(?= (?:per ?cent|thousand|million|billion|trillion)\b)/gi;

type Kind = "percent" | "money" | "year" | "plain";

interface Result {
  value: number;
  /** What else it may stand for, such as −5 for "fell by 5". */
  others: number[];
  kind: Kind;
}

interface Mention extends Result {
  /** A name or a date is never the result, unless a year is asked for. An aside is the result only if nothing else is. */
  role: "name" | "aside" | "main";
  clause: number;
  /** The year that the number is said to be for, or zero. */
  year: number;
  isListed: boolean;
}

function isYear(value: number): boolean {
  return Number.isInteger(value) && value >= 1900 && value < 2100;
}

function resultOf({ value, other, text, unit, hasCurrency }: NumberMatch, before: string, after: string): Result {
  const isPercent = /^[%p]/i.test(unit) || /^ (?:percentage points?|pct|pp)\b/i.test(after);
  const isMoney =
    hasCurrency || /\b(?:USD|EUR|GBP) ?$/.test(before) || /^ (?:dollars?|euros?|USD|EUR|GBP)\b/.test(after);
  const scaleAfterBracket = value < 0 ? after.match(/^\) (thousand|million|billion)\b/)?.[1] : undefined;
  if (scaleAfterBracket)
    return { value: value * 10 ** Number(SCALES[scaleAfterBracket]), others: [value], kind: "money" };
  const power = { K: 3, M: 6, B: 9 }[hasCurrency ? "" : unit] ?? (/^ ?MM\b/.test(after) ? 6 : 0);
  const others = [
    ...(other === undefined ? [] : [other]),
    ...(power ? [value * 10 ** power] : []),
    ...(/^ ?(?:basis points?|bps?)\b/i.test(after) ? [value / 100] : []),
  ];
  const hasFallen = value > 0 && (FALL_BEFORE.test(before) || FALL_AFTER.test(after));
  const isWrittenAsYear = isYear(value) && /^\d{4}$/.test(text);
  return {
    value,
    others: hasFallen ? [...others, ...[value, ...others].map((size) => -size)] : others,
    kind: isPercent ? "percent" : isMoney ? "money" : isWrittenAsYear ? "year" : "plain",
  };
}

function roleOf({ text, isAttached }: NumberMatch, kind: Kind, before: string, after: string): Mention["role"] {
  const isBare = /^\d+$/.test(text) && kind !== "money";
  const isEnumerator = /(?:^|\n)[# ]*$/.test(before) && /^[.)] \p{L}/u.test(after);
  if (isBare && (isAttached || isEnumerator || NAME_BEFORE.test(before) || NAME_AFTER.test(after))) return "name";
  if (COMPARED.test(before)) return kind === "year" ? "name" : "aside";
  if (kind === "year" && !STATED.test(before)) return "name";
  const isSpan = isBare && SPAN_AFTER.test(after) && (after.startsWith("-") || SPAN_BEFORE.test(before));
  const isTrailing = TRAILING.some(([lead, tail]) => lead.test(before) && tail.test(after));
  return isSpan || isTrailing || EXPLAINED.test(before) || IN_PASSING.test(before) ? "aside" : "main";
}

/** Marks three or more numbers with only separators between them, and two that are offered as alternatives. */
function markLists(mentions: Mention[], gaps: string[]): void {
  let start = 0;
  let hasAlternatives = false;
  for (const [index, mention] of mentions.entries()) {
    const separator = gaps[index + 1]?.match(SEPARATOR);
    // "$5 million, or 12%" restates one result.
    const isAlternative =
      separator?.groups?.word?.toLowerCase() === "or" &&
      mentions[index + 1]?.kind === mention.kind &&
      !gaps[index + 1]?.includes(",");
    hasAlternatives ||= isAlternative;
    if (separator) continue;
    const run = mentions.slice(start, index + 1);
    const isList = hasAlternatives || run.filter(({ role, kind }) => role !== "name" || kind === "year").length > 2;
    for (const listed of run) listed.isListed = isList;
    start = index + 1;
    hasAlternatives = false;
  }
}

/** The last numbers of a text, each with the part that it plays there. */
export function mentionsIn(reply: string): Mention[] {
  const text = plainText(reply)
    .replace(SPELT_BEFORE_UNIT, (word) => String(spelt(word)?.value ?? word))
    .replace(DATE, (date) => `FY${date.match(/\d{4}/)?.[0] ?? ""}`);
  const mentions: Mention[] = [];
  const gaps: string[] = [];
  let clause = 0;
  let lastEnd = 0;
  for (const match of numbersIn(text).slice(-MOST_NUMBERS)) {
    const end = match.start + match.text.length;
    const before = text.slice(Math.max(0, match.start - NEARBY_CHARS), match.start);
    const after = text.slice(end, end + NEARBY_CHARS);
    const gap = text.slice(lastEnd, match.start);
    if (CLAUSE_END.test(gap)) clause++;
    const result = resultOf(match, before, after);
    mentions.push({
      ...result,
      role: roleOf(match, result.kind, before, after),
      clause,
      year: Number(after.match(ITS_YEAR)?.[1] ?? 0),
      isListed: false,
    });
    gaps.push(gap.slice(-NEARBY_CHARS));
    lastEnd = end;
  }
  markLists(mentions, gaps);
  return mentions;
}

/** The result in the last clause that states one, since working comes before a result. */
function concluding(mentions: Mention[], wanted: Kind): Mention | undefined {
  const years = wanted === "year" ? mentions.filter(({ value }) => isYear(value)) : [];
  if (years.length > 0) return years.findLast(({ role }) => role === "main") ?? years[0];
  const isRival = ({ kind }: Mention): boolean => kind === { percent: "money", money: "percent" }[wanted as string];
  const amounts = mentions.filter(({ role }) => role !== "name");
  const possible = amounts.every(isRival) ? amounts : amounts.filter((mention) => !isRival(mention));
  const { clause } = possible.findLast(({ role }) => role === "main") ?? possible.at(-1) ?? {};
  const hasUnit = wanted === "percent" || wanted === "money";
  const fit = ({ kind, role }: Mention): number => 2 * Number(hasUnit && kind === wanted) + Number(role === "main");
  const inClause = possible.filter((mention) => mention.clause === clause);
  // Of one figure for several years, a report means the latest.
  const latest = Math.max(...inClause.map(({ year, role }) => (role === "main" ? year : 0)));
  const last = inClause.filter(({ year }) => year === 0 || year >= latest);
  // Of several asides the first is nearest to the question, as in "up 5%, compared with 3%".
  return maxBy(last.some(({ role }) => role === "main") ? last.reverse() : last, fit);
}

/** The result that a reply boxes, announces, puts on its first line or alone puts in bold. */
export function markedResultIn(text: string, wanted: Kind): Mention | undefined {
  const boxed = concluding(mentionsIn(lastBoxed(text) ?? ""), wanted);
  if (boxed) return boxed;
  for (const announced of afterAnswerMarks(plainText(text))) {
    const [first] = mentionsIn(announced);
    if (opening(announced) && first && (first.role !== "name" || first.kind === "year")) return first;
  }
  const [, firstLine] = text.match(/^([^\p{L}\n]{1,30}(?:percent|[mb]illion)?\W{0,3})\n+[*#( ]*\p{L}/u) ?? [];
  const bold = text.includes("=") ? [] : [...text.matchAll(/\*\*([^*\n]{1,60})\*\*/g)].map(([, inside]) => inside);
  const stressed = [firstLine, bold.join("; ")].map((part) =>
    mentionsIn(part ?? "").filter(({ role }) => role === "main"),
  );
  return stressed.find(({ length }) => length === 1)?.[0];
}

/** `wanted` is the kind of the right answer, which the question makes plain to a model too. */
export function resultIn(text: string, wanted: Kind = "plain"): Result | null {
  const mentions = mentionsIn(text);
  const inWords = [lastBoxed(text) ?? "", ...afterAnswerMarks(text), text].map(spelt).find(Boolean);
  const stated = markedResultIn(text, wanted) ?? concluding(mentions, wanted);
  if (!stated && inWords) return { ...inWords, others: [], kind: "plain" };
  const result = stated ?? mentions.at(-1);
  return result && !result.isListed && Number.isFinite(result.value) ? result : null;
}

/** A right answer as a row's label, which keeps its unit. */
export function numberLabelOf(answer: string): string | null {
  const result = resultIn(answer);
  if (!result) return null;
  const { value, kind } = result;
  return kind === "percent" ? `${value}%` : kind === "money" ? `$${value}` : String(value);
}

export function rightNumber(label: string): Pick<Result, "value" | "kind"> {
  const value = Number(label.replace(/^\$|%$/g, ""));
  const kind = label.endsWith("%") ? "percent" : label.startsWith("$") ? "money" : isYear(value) ? "year" : "plain";
  return { value, kind };
}

export function isRightNumber({ value, others, kind }: Result, label: string): boolean {
  const right = rightNumber(label);
  // A hundredth of a year's number is twenty years.
  if (kind === "year" && right.kind === "year") return value === right.value;
  if (right.kind === "percent" && kind === "percent")
    return [value, ...others.filter((other) => other === -value)].some((size) => isClose(size, right.value));
  if (new Set([kind, right.kind, "percent", "money"]).size === 2 && kind !== right.kind) return false;
  const asShare = right.kind === "percent" && Math.abs(value) < 1 ? [value * 100] : [];
  return [value, ...others, ...asShare].some((size) => isClose(size, right.value));
}
