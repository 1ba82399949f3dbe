// Detects and parses pointers: items that only refer to another place, or incorporate it by reference.
import { sumBy, uniq, uniqBy } from "es-toolkit";
import type { Heading } from "./headings.js";
import { canonicalItem } from "./item-numbers.js";
import { PAGE_LIST, type PageRange, pageRanges } from "./pages.js";

/** A pointer may list many captions, or come with a page of cautions. */
const LONGEST_CHARS = 6000;
const LONGEST_SENTENCE_CHARS = 1500;
const MOST_CAPTIONS = 8;
const MOST_RANGES = 40;

const ITEM_TITLE =
  "Management|Financial|Business|Risk|Exhibits|Legal|Quanti|Properties|Selected|Directors|Market|Controls|Executive|Security";
/** A full stop, unless it is in an abbreviation, in "Item 7. Management's Discussion" or within quotation marks. */
const SENTENCE_END = new RegExp(
  String.raw`(?<=\.["”’)]{0,2})(?<!\b(?:Inc|Co|Corp|Ltd|Nos?|[A-Z])\.)(?!(?<=\b(?:Items?|Note) \d\d?[A-C]?\.) ?(?:["“]|${ITEM_TITLE}|Commitments|Conting))(?![^“”]{0,150}”) ?(?=[A-Z“(]|"[A-Z]|\d{1,3}[. ] ?[A-Z])`,
);
/** "page 12", "Item 7", "Note 3", "Exhibit", "proxy" or "herein". */
const NAMES_A_PLACE =
  /\b(?:pages?|pp?\.) ?\(?[A-Z]{0,3}-?\d|\b(?:items?|notes?|part) (?:\d|[A-Z]{1,3}\b)|\b(?:exhibits?|appendix|annex|index|sections?|captions?|headings?|proxy|information statement|(?:annual|financial|this|quarterly) report|form 10-[kq]|financial (?:statements|review|supplement|table)|MD&A|discussion and analysis|herein|hereto|herewith|signatures?)\b/i;
const PLACING_VERBS =
  "set (?:forth|out)|included|contained|presented|provided|found|reported|listed|located|filed|submitted|attached|annexed|appended|discussed|described|disclosed|shown|given|furnished|indexed|combined|incorporated";
const INCORPORATED = /\bincorporate[ds]?\b.{0,80}\breference\b|\breference\b.{0,30}\bincorporated\b/i;
/** "See", "is set forth", "appears" or an opening "Included", outside a relative clause. */
const REFERS = new RegExp(
  [
    String.raw`(?:^|[,:;] |^\W{0,3}\w\W{1,2})(?:also |please ){0,2}(?:see|refer to|reference is (?:hereby )?made)\b`,
    String.raw`(?<!\b(?:which|that|as) )\b(?:is|are|be|been) (?:also |hereby )?(?:${PLACING_VERBS}|in|on)\b`,
    String.raw`(?<!\b(?:which|that) )\b(?:appears?|begins?|commences?|follows?)\b`,
    `^(?:${PLACING_VERBS}|pages?|exhibit)\\b`,
  ].join("|"),
  "i",
);
/** "None", "Not applicable" and "There have been no material changes" are answers, whatever they go on to cite. */
const ANSWERS =
  /^\W*(?:none|n\/a|no|omitted|reserved|inapplicable)\b|\bnot (?:applicable|required|(?:currently |presently )?(?:a )?(?:party|involved|subject))|\b(?:been|were|was|are|is|have|has|had) no\b|\bnot (?:materially )?changed|\bdoes not (?:differ|have)/i;
/** Safe-harbor wording, or an entry in a list of statements. Neither counts as content. */
const BOILERPLATE =
  /forward[- ]looking|safe harbor|actual (?:results|impact)|\bread (?:in conjunction|together|with)|\bdeemed\b|within 120 days|regulation 14a|^(?:\(?\w[.)] )?(?:consolidated |notes to |reports? of |statements? of |balance sheets?|(?:selected )?quarterly |supplementary |schedule )(?!.*\b(?:rose|fell|grew|was|were|increased|decreased)\b)/i;
/** The pointer stands for the whole item, and not for one of its details. */
const FOR_THE_ITEM =
  /\b(?:this item|by item \d|in response to|discussion and analysis|financial review|MD&A|^risk factors)\b|\bincorporated\b.{0,40}\breference\b/i;
/** "Note 7" or "Notes 3, 4 and 12". */
const NOTES = /\b[Nn]otes? ((?:\d\d?|[A-Z])\b(?:(?:,|,? and) \d\d?\b){0,8})/g;
const QUOTED = /“([^“”]{3,200})”|"([^"]{3,200})"/g;
const UNQUOTED_CAPTION = /\b(?:caption|heading|entitled|titled|captioned) ((?:[A-Z][\w'’]* ?(?:and |of )?){1,8})/;
const CITED_PAGES = new RegExp(`\\b(?:pages?|pp\\.) ?(${PAGE_LIST})`, "gi");
/** "under the caption …", or a path such as "Liquidity—Market Risk". */
const NAMES_A_SUBSECTION =
  /\b(?:under|caption|heading|section|entitled|titled|note)\b(?! (?:item|part)\b)|[a-z] ?[–—] ?[A-Z]|[a-z] --? [A-Z]/;
/** A row of an index, such as "Results of operations    Pages 21-32". */
const INDEX_ROW = new RegExp(String.raw`(?:^|\t| {2}|\.\. ?)((?:pages? )?(${PAGE_LIST}))$`, "i");

export interface Pointer {
  /** The document that it points into. "annual" is the report to shareholders, or any other exhibit. */
  into: "this" | "annual" | "another filing";
  exhibit: string | undefined;
  /** The most specific first. */
  captions: string[];
  notes: string[];
  pages: PageRange[];
  item: string | undefined;
  /** Whether it names a subsection of `item`. */
  isNarrow: boolean;
}

/** Page numbers, running footers and subheadings: short, and with no word that only a sentence has. */
function isFurniture(sentence: string): boolean {
  return sentence.length <= 120 && !/\b(?!(?:of|and|the|to|for|on)\b)\p{Ll}{2}/u.test(sentence);
}

function kindOf(sentence: string): "pointing" | "content" | "neither" {
  if (ANSWERS.test(sentence) && !INCORPORATED.test(sentence)) return BOILERPLATE.test(sentence) ? "neither" : "content";
  const points = INCORPORATED.test(sentence) || (REFERS.test(sentence) && NAMES_A_PLACE.test(sentence));
  if (points && sentence.length <= LONGEST_SENTENCE_CHARS) return "pointing";
  return BOILERPLATE.test(sentence) || isFurniture(sentence) ? "neither" : "content";
}

function documentNamed(words: string, isQuarterly: boolean): Pointer["into"] {
  const selfReference = /annual report (?:on )?\(?form 10-k|(?:this|of the) annual report(?! to| for)/gi;
  const named = words.replace(selfReference, "this report");
  if (isQuarterly && /annual report|10-k/i.test(words)) return "another filing";
  if (/annual report|financial report|\bexhibit \(?\d/i.test(named)) return "annual";
  return /proxy|information statement|form 8-k|amendment/i.test(named) ? "another filing" : "this";
}

/** `words` are known to be a pointer. */
export function parsePointer(words: string, isQuarterly: boolean): Pointer {
  const quoted = [...words.matchAll(QUOTED)].map(([, curly, plain]) => curly ?? plain ?? "");
  const unquoted = words.match(UNQUOTED_CAPTION)?.[1] ?? "";
  const captions = [...quoted, unquoted].flatMap((caption) => caption.split(/ ?[–—] ?| --? /).reverse());
  const notes = [...words.matchAll(NOTES)].flatMap(([, list = ""]) => list.match(/\d+|[A-Z]/g) ?? []);
  const lists = words.replace(/\([^()]{12,200}\)/g, "").matchAll(CITED_PAGES);
  return {
    into: documentNamed(words, isQuarterly),
    exhibit: words.match(/\bexhibit (?:no\. )?\(?(\d\d?(?:\.\d\d?)?)/i)?.[1],
    captions: captions.filter(Boolean).slice(0, MOST_CAPTIONS),
    notes: uniq(notes).slice(0, MOST_CAPTIONS),
    pages: pageRanges([...lists].map(([, list]) => list).join(", ")).slice(0, MOST_RANGES),
    item: words.match(/(?<!\b(?:this|by) )\bitem (\d\d?[A-C]?)\b/i)?.[1]?.toUpperCase(),
    isNarrow: NAMES_A_SUBSECTION.test(words),
  };
}

/** Rewrites the rows of a cross-reference index as a pointer, such as "See pages 21-32, 40." */
function pagesInRows(text: string): string {
  const rows = text.split("\n").map((line) => line.trim().slice(-200).match(INDEX_ROW)?.[2]);
  return rows.some(Boolean) ? `See pages ${rows.filter(Boolean).join(", ")}.` : "";
}

/** Undefined if the item has content. A long item's pointer may come with a remark, if that is under half of the text. */
export function detectPointer(text: string, isLong: boolean, isQuarterly: boolean): Pointer | undefined {
  if (text.length > LONGEST_CHARS) return undefined;
  const worded = text.split("\n").map((line) => {
    const [, cell = ""] = line.trim().slice(-200).match(INDEX_ROW) ?? [];
    // A number alone is as likely an amount, or the page's footer.
    return /^(?:page|[A-Z]+-\d)/i.test(cell) && cell !== line.trim() ? `. ${pagesInRows(line)}` : line;
  });
  const sentences = worded.join(" ").replace(/\s+/g, " ").trim().split(SENTENCE_END);
  const judged = sentences.map((sentence) => ({ sentence, kind: kindOf(sentence) }));
  const pointing = judged.flatMap(({ sentence, kind }) => (kind === "pointing" ? sentence : []));
  if (pointing.length === 0) return undefined;
  const contentChars = sumBy(judged, ({ sentence, kind }) => (kind === "content" ? sentence.length : 0));
  const lead = judged.find(({ kind }) => kind !== "neither");
  const isRemark =
    isLong &&
    lead?.kind === "pointing" &&
    FOR_THE_ITEM.test(lead.sentence) &&
    2 * contentChars < sumBy(sentences, ({ length }) => length);
  if (contentChars > 0 && !isRemark) return undefined;
  // A 10-Q points to one of its notes for what is new, and to the 10-K for the rest.
  const within = pointing.filter((sentence) => isQuarterly && documentNamed(sentence, true) !== "another filing");
  return parsePointer((within.length > 0 ? within : pointing).join(" "), isQuarterly);
}

const ROW_CHARS = 1000;

export interface IndexRow {
  item: string;
  heading: string;
  /** Such as "See pages 21-32." */
  pages: string;
}

/**
 * The cross-reference index of a report that is laid out as the company likes, which gives each item's pages. `listed`
 * are the headings in a table of contents or an index, and `headed` the items that have a heading in the text.
 */
export function indexRows(text: string, listed: Heading[], headed: string[]): IndexRow[] {
  const rows = listed.flatMap(({ items, start, end }, place) => {
    const rest = text.slice(end, Math.min(listed[place + 1]?.start ?? Infinity, end + ROW_CHARS));
    // The last row has no next one to end it, and ends with its lines that have pages.
    const lines = rest.split("\n");
    const rowEnd = lines.findIndex((line, index) => index > 1 && line.trim() && !pagesInRows(line));
    const rowLines = lines.slice(0, place + 1 < listed.length || rowEnd < 0 ? undefined : rowEnd);
    const pages = pagesInRows(rowLines.filter((line) => !/^\s*(signatures?|part )/i.test(line)).join("\n"));
    return pages
      ? items.map((item) => ({ item: canonicalItem(item), heading: `${text.slice(start, end)}\n`, pages }))
      : [];
  });
  const distinct = uniqBy(rows, ({ item }) => item);
  // A table of contents lists items that the text has, and gives only the page on which each begins.
  if (2 * headed.length >= distinct.length) return [];
  const hasRanges = distinct.some(({ pages }) => /\d ?(?:[-–—,]|to |through )/.test(pages));
  return distinct.filter(({ item }) => !headed.includes(item)).map((row) => (hasRanges ? row : { ...row, pages: "" }));
}
