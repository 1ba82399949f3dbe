// Builds a filing's body. An item that only points elsewhere gets the text that it points to, or counts as missing.
import { once } from "es-toolkit";
import { LIMITS } from "../../../support/limits.js";
import { type Body, isQuarterly, type Span } from "../filing.js";
import { looksQuarterly } from "./headings.js";
import { itemNumberOf } from "./item-numbers.js";
import { detectPointer, type IndexRow, indexRows, type Pointer, parsePointer } from "./parse-pointer.js";
import { Report } from "./report-search.js";
import { isLong, type Region, resolvePointer, type Subject } from "./resolve-pointer.js";
import { splitItems, withoutFurniture } from "./split-items.js";

export interface Exhibit {
  /** Such as EX-13. */
  type: string;
  /** Read only if a pointer leads there. */
  text: () => string;
}

const MOST_EXHIBITS = 20;
/** Each subject, with its item number on Form 10-K and a pattern for its heading. */
const SUBJECTS: [Subject | "exhibits", string, RegExp][] = [
  ["exhibits", "15", /exhibits|summary/i],
  ["discussion", "7", /discussion|plan of operation/i],
  ["market risk", "7A", /market\s+risk/i],
  ["statements", "8", /financial\s+statements/i],
  ["risks", "1A", /risk\s+factors/i],
  ["controls", "9A", /controls/i],
  ["selected", "6", /selected/i],
  ["business", "1", /^\W*\w+\W+\w+\W+business/i],
];

interface Item {
  item: string;
  heading: string;
  subject: Subject | "exhibits";
}

function itemOf(item: string, heading: string, form: string | null): Item {
  const titled = SUBJECTS.find(([, , title]) => title.test(heading));
  const [subject = "other"] = titled ?? SUBJECTS.find(([, number]) => itemNumberOf(number, form) === item) ?? [];
  return { item, heading, subject };
}

class Submission {
  private readonly main: Report;
  private readonly exhibits;

  constructor(
    text: string,
    private readonly items: (Item & { span: Span })[],
    exhibits: Exhibit[],
  ) {
    this.main = new Report(text);
    this.exhibits = exhibits.map(({ type, text: read }) => ({ type, report: once(() => new Report(read())) }));
  }

  private region(start: number, end: number): Region {
    return { report: this.main, range: { start, end } };
  }

  /** The exhibit that the pointer names, then the annual report, then the catch-all exhibits. */
  private exhibitsFor({ exhibit, into }: Pointer, subject: Subject): Region[] {
    const usual = into === "annual" || isLong(subject) ? ["EX-13", "ARS", "10-", "EX-99", "EX-19", "EX-20"] : [];
    const kinds = exhibit && exhibit.length > 1 ? [`EX-${exhibit}`, ...usual] : usual;
    const matching = new Set(kinds.flatMap((kind) => this.exhibits.filter(({ type }) => type.startsWith(kind))));
    return [...matching].slice(0, MOST_EXHIBITS).map(({ type, report }) => ({
      report: report(),
      range: { start: 0, end: report().text.length },
      exhibit: type,
    }));
  }

  /** Where to look, the likeliest first. A financial section usually follows the list of exhibits. */
  regionsFor(from: Item, pointer: Pointer, subject: Subject): Region[] {
    const { length } = this.main.text;
    const ordered = this.items.toSorted((a, b) => a.span[0] - b.span[0]);
    const list = ordered.find((item) => item.subject === "exhibits");
    const back = this.region(list?.span[1] ?? ordered.at(-1)?.span[2] ?? 0, length);
    const others = ordered.filter((other) => other.item !== from.item && other.subject !== "exhibits");
    const regionOf = ({ span }: { span: Span }): Region => this.region(span[1], span[2]);
    const named = others.filter(({ item }) => item === pointer.item).map(regionOf);
    const rest = others.filter((other) => subject !== "statements" || other.subject !== "discussion").map(regionOf);
    const front = this.region(0, ordered[0]?.span[0] ?? 0);
    const exhibits = this.exhibitsFor(pointer, subject);
    // An annual report may be bound in before or behind the items, but isn't found within them.
    if (pointer.into !== "this") return [...exhibits, ...(isLong(subject) || pointer.pages[0] ? [back, front] : [])];
    return [...named, back, ...rest, front, ...exhibits];
  }
}

/** `rows` are those of a cross-reference index, for a report that has no headings of items. */
export function followPointers(body: Body, form: string | null, exhibits: Exhibit[] = [], rows: IndexRow[] = []): Body {
  const { text, itemText = text } = body;
  const quarterly = isQuarterly(form);
  const items = Object.entries(body.items).map(([item, span]) => ({
    ...itemOf(item, itemText.slice(span[0], span[1]), form),
    span,
  }));
  const pointing = items.flatMap((item) => {
    const words = itemText.slice(item.span[1], item.span[2]);
    const pointer = item.subject !== "exhibits" && detectPointer(words, isLong(item.subject), quarterly);
    return pointer ? { ...item, pointer } : [];
  });
  const indexed = rows.map(({ item, heading, pages }) => ({
    ...itemOf(item, heading, form),
    pointer: parsePointer(pages, quarterly),
  }));
  if (pointing.length + indexed.length === 0) return body;

  const submission = new Submission(itemText, items, exhibits);
  const substantive = items.filter(({ item }) => !pointing.some((other) => other.item === item));
  const followed: NonNullable<Body["followed"]> = {};
  const references = [...pointing, ...indexed];
  // Every item could point to the whole of a document, and each gets a copy.
  let room = LIMITS.documentBytes / 2;
  const keep = ({ item, heading }: Pick<Item, "item" | "heading">, words: string): void => {
    room -= words.length;
    if (room >= 0) followed[item] = { heading, text: words };
  };
  for (const { pointer, ...source } of references) {
    const { subject } = source;
    if (subject === "exhibits" || (pointer.into === "another filing" && (quarterly || !isLong(subject)))) continue;
    for (const candidate of resolvePointer(pointer, subject, submission.regionsFor(source, pointer, subject))) {
      const words = withoutFurniture(candidate);
      if (!words || detectPointer(words, isLong(subject), quarterly)) continue;
      keep(source, words);
      break;
    }
  }
  // "See Item 7" and no more: the two share their text, as under a joint heading.
  for (const { item, heading, subject, pointer } of references) {
    if (followed[item] || pointer.into !== "this" || pointer.isNarrow || pointer.notes[0]) continue;
    const target = items.find((other) => other.item === pointer.item && other.subject !== "exhibits");
    if (!target || subject === "statements" || target.subject === "statements") continue;
    const shared = substantive.includes(target)
      ? itemText.slice(target.span[1], target.span[2])
      : followed[target.item]?.text;
    if (shared) keep({ item, heading }, shared);
  }
  const pointers = references.flatMap(({ item }) => (followed[item] ? [] : item));
  return {
    ...body,
    items: Object.fromEntries(substantive.map(({ item, span }) => [item, span])),
    ...(Object.keys(followed).length > 0 && { followed }),
    ...(pointers.length > 0 && { pointers }),
  };
}

/** Splits a filing's text into items, and follows their pointers. */
export function parseBody(text: string, stated: string | null, exhibits: Exhibit[] = []): Body {
  const form = stated ?? (looksQuarterly(text) ? "10-Q" : null);
  const { items, listed } = splitItems(text, isQuarterly(form));
  return followPointers({ text, items }, form, exhibits, indexRows(text, listed, Object.keys(items)));
}
