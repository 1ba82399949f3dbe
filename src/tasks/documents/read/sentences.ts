// Splits a paragraph into sentences, and a long sentence into clauses.

import { minBy } from "es-toolkit";

const segmenter = new Intl.Segmenter("en", { granularity: "sentence" });
/** Node 20 copies the whole input for each segment, so a long paragraph is segmented a window at a time. */
const WINDOW_CHARS = 2000;
/** In scripts without spaces, two characters count as a word. */
const WORD = /[\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\s\u3040-\u30ff\u3400-\u9fff]+/g;

const OPENERS =
  "The|This|These|That|There|In|On|At|As|For|During|We|Our|It|Its|They|Their|He|She|An?|If|However|Additionally|See";
const STARTS_WITH_OPENER = new RegExp(`^(?:${OPENERS}),? `);
/** Text that was extracted from HTML often lacks the space between two paragraphs, as in "billion.In April". */
const GLUED_OPENER = new RegExp(`(?<=(?:[A-Za-z]{2}|[\\d%)])\\.["”]?)(?=(?:${OPENERS}),? [\\w$])`, "g");
/** Before another word, both sides must read as prose, which keeps most names such as React.Component whole. */
const GLUED_SENTENCES = [
  /\.(?=[A-Z][a-z]{2,}(?: \S+){3})(?<=(?:\S+ ){3}(?<!\b(?:an?|to|with|of|from|for|use) )[a-z-]{5,}\.)/g,
  /\.(?=[A-Z][a-z]{2,} \S)(?<=(?: \d{4}|\d%|[mb]illion|percent|[a-z]{2}\))\.)/g,
  /\.(?=[A-Z][a-z]+ [A-Z][a-z]+ [a-z])(?<=(?: \S+){4}[a-z]{2}\.)/g,
];
const GLUED_HEADING =
  /(?<=\b(?:Highlights|Overview|Summary|Outlook|\d{4}))(?=[A-Z][a-z]+ [a-z\d])|(?<=[a-z]{3}|\))(?=(?:The|We|Our) [A-Za-z])/g;

/** Abbreviations that never end a sentence. */
const NEVER_FINAL = /(?:^|[\s(])(?:Mrs?|Ms|Messrs|Dr|Prof|Gen|Gov|Sen|Rep|Mt|vs?|cf|e\.g|i\.e|E\.g|approx|incl)\.$/;
const BEFORE_NUMBER =
  /\b(?:Nos?|Figs?|Vol|Sec|Art|Ch|Eq|pp?|Rev|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\.$|^(?:\d+|[a-z])\.$/i;
/** Initials and abbreviations that end a sentence only if a usual first word follows. */
const SELDOM_FINAL = /(?:^|[\s(.-])(?:[A-Z]|Inc|Corp|Co|Ltd|Bros|Jr|Sr|St|Dept|Ph\.D|al|[ap]\.m)\.$/;
const LIST_NUMBER = /^(?:Item |Note )?\d{1,2}[A-Z]?\.$/i;
/** Unicode's rules don't break before a figure or a name such as iPhone, if lower case follows, nor at a bullet. */
const MISSED_BREAK =
  /(?<=(?:[a-z]{4}|\d{4}|[%)])\.)(?<!approx\.|incl\.) (?=[a-z]+[A-Z]|[$€£]?\d)|(?<=^|[.:;]|; and) ?[•●]/;

/** Where a long sentence may be cut, best first. */
const CLAUSE_BREAKS = [
  /[;；] ?/g,
  /[,:] (?=(?:and|but|or|which|while|whereas|partially|partly|primarily|including|as well as) )| [—–] /g,
  /[,:] |[，、]/g,
  / /g,
];

export function wordCount(text: string): number {
  return text.match(WORD)?.length ?? 0;
}

function* segmentsOf(text: string): Generator<string> {
  let unfinished = "";
  for (let start = 0; start < text.length; start += WINDOW_CHARS) {
    const window = unfinished + text.slice(start, start + WINDOW_CHARS);
    const segments = Array.from(segmenter.segment(window), ({ segment }) => segment);
    unfinished = segments.length > 1 ? (segments.pop() ?? "") : "";
    yield* segments;
  }
  if (unfinished) yield unfinished;
}

function isFalseBreak(before: string, after: string): boolean {
  const ending = before.slice(-16).trimEnd();
  if (/[。！？][」』）]?$/.test(ending)) return false;
  // As in a?.b, a URL's query, or the edge of a window.
  if (!before.endsWith(" ") || !/[.!?]\W*$/.test(ending)) return true;
  if (/[!?]\W*$/.test(ending)) return /^\p{Ll}/u.test(after);
  if (NEVER_FINAL.test(ending) || LIST_NUMBER.test(ending)) return true;
  if (BEFORE_NUMBER.test(ending) && /^[\d#]/.test(after)) return true;
  return SELDOM_FINAL.test(ending) && !STARTS_WITH_OPENER.test(after);
}

export function sentencesOf(paragraph: string): string[] {
  const spaced = paragraph
    .replace(/\s{2,}|[^\S ]/g, " ")
    .replace(GLUED_OPENER, " ")
    .replace(GLUED_HEADING, ": ");
  const text = GLUED_SENTENCES.reduce((mended, pattern) => mended.replace(pattern, ". "), spaced);
  const sentences: string[] = [];
  let previous = "";
  for (const segment of segmentsOf(text)) {
    if (previous && isFalseBreak(previous, segment)) sentences[sentences.length - 1] += segment;
    else sentences.push(segment);
    previous = segment;
  }
  return sentences.flatMap((sentence) => sentence.split(MISSED_BREAK).map((part) => part.trim())).filter(Boolean);
}

/** Halves a text at its best break near the middle, until no piece has more than `maxWords`. */
export function clausesOf(text: string, maxWords: number): string[] {
  if (wordCount(text) <= maxWords) return [text];
  const middle = Math.floor(text.length / 2);
  const distance = (place: number): number => Math.abs(place - middle);
  let cut = middle;
  for (const pattern of CLAUSE_BREAKS) {
    const places = Array.from(text.matchAll(pattern), (match) => match.index + match[0].length);
    const nearest = minBy(places, distance);
    if (nearest === undefined || distance(nearest) > 0.3 * text.length) continue;
    cut = nearest;
    break;
  }
  return [text.slice(0, cut), text.slice(cut)].flatMap((half) => clausesOf(half.trim(), maxWords));
}
