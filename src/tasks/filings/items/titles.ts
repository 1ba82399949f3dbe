// The items' titles, as the SEC's forms have had them since 1993, and how much of one a heading uses.
import { at } from "../../../support/lists.js";

const MDA = "managements discussion analysis plan consolidated financial condition position results operations";
const STATEMENTS = "consolidated financial statements supplementary supplemental supplementing data";
const ACCOUNTANTS = "changes disagreements accountants accounting financial disclosure";
const CONTROLS = "disclosure controls procedures";
const DIRECTORS =
  "directors trustees executive officers promoters control persons corporate governance compliance section 16 exchange act";
const OWNERSHIP = "security ownership certain beneficial owners management related stockholder shareholder matters";
const RELATIONSHIPS = "certain relationships related party person transactions director independence";
const EXHIBITS = "exhibits list financial statements schedules reports form 8 k";
const FEES = "principal accountant accounting fees services";
const OFFICERS = "information about executive officers";

/** Each title's content words, in order, with their variants. An item's later titles are mostly the 10-KSB's. */
const TITLES: Record<string, string[]> = {
  "1": ["description business"],
  "1A": ["risk factors", OFFICERS],
  "1B": ["unresolved sec staff comments"],
  "1C": ["cybersecurity cyber security"],
  "2": ["description properties property"],
  "3": ["legal proceedings"],
  "4": [
    "mine safety disclosures",
    "submission matters vote security holders securityholders stockholders shareholders",
    "removed reserved",
  ],
  "4A": [OFFICERS],
  "5": [
    "market common equity stock related stockholder shareholder security holder matters small business issuer purchases repurchases equity securities",
  ],
  "6": ["selected consolidated financial operating data information", "removed reserved", MDA],
  "7": [MDA, "managements discussion analysis consolidated results operations financial condition", STATEMENTS],
  "7A": ["quantitative qualitative quantitative disclosures market risk"],
  "8": [STATEMENTS, ACCOUNTANTS],
  "8A": [CONTROLS],
  "8B": ["other information"],
  "9": [ACCOUNTANTS, DIRECTORS],
  "9A": [CONTROLS],
  "9B": ["other information"],
  "9C": ["disclosure regarding foreign jurisdictions that prevent inspections"],
  "10": [DIRECTORS, "executive compensation"],
  "11": ["executive compensation", OWNERSHIP],
  "12": [OWNERSHIP, RELATIONSHIPS],
  "13": [RELATIONSHIPS, EXHIBITS],
  "14": [FEES, EXHIBITS, CONTROLS],
  "15": [EXHIBITS, FEES],
  "16": ["form 10 k summary", EXHIBITS],
};

/** Of Parts I and II together. */
const QUARTERLY_TITLES: Record<string, string[]> = {
  "1": [
    "condensed consolidated financial statements unaudited",
    "unaudited interim condensed consolidated financial statements",
    "consolidated condensed financial statements unaudited",
    "legal proceedings",
  ],
  "1A": ["risk factors"],
  "2": [
    MDA,
    "managements discussion analysis consolidated results operations financial condition",
    "unregistered sales equity securities use proceeds issuer purchases repurchases equity securities",
    "changes securities use proceeds issuer purchases equity securities",
    "issuer purchases equity securities",
  ],
  "3": [...(TITLES["7A"] ?? []), "defaults upon senior securities"],
  "4": [CONTROLS, ...(TITLES["4"] ?? [])],
  "5": ["other information"],
  "6": [EXHIBITS],
};

const FILLERS = new Set(
  "a about and for in of on or our the to with registrant registrants company companys".split(" "),
);
/** A title may leave out its first words, but one that begins further in is a coincidence. */
const LATEST_START = 2;

const singular = (word: string): string => word.replace(/s$/, "");

/** The first title word from `next` on that equals `token` or begins it, as in "OperationsThe" where tags were stripped. */
function findWord(token: string, title: string[], next: number): { position: number; length: number } | undefined {
  const word = token.toLowerCase().replace(/['’`]/, "");
  const position = title.findIndex((titleWord, index) => index >= next && singular(titleWord) === singular(word));
  if (position >= 0) return { position, length: token.length };
  const isGlued = (titleWord: string): boolean =>
    word.startsWith(titleWord) && /^(?:[\p{Lu}\d]|(?:of|and)$)/u.test(token.slice(titleWord.length));
  const glued = title.findIndex((titleWord, index) => index >= next && titleWord.length > 3 && isGlued(titleWord));
  return glued < 0 ? undefined : { position: glued, length: at(title, glued).length };
}

/** The length of the title at the start of `text`: up to its last word that a line's end or a stop follows. */
function matchedLength(text: string, title: string[]): number {
  const words = /[\p{L}\d]+(?:['’`]s)?/giu;
  let next = 0;
  // Where the last matched word ends, if punctuation or a line's end follows it (`closed`) and if not (`runIn`).
  let closed = 0;
  let runIn = 0;
  for (let match = words.exec(text); match; match = words.exec(text)) {
    const titleWord = findWord(match[0], title, next);
    const word = match[0].toLowerCase().replace(/['’`]/, "");
    if (titleWord ? next === 0 && titleWord.position > LATEST_START : !FILLERS.has(word)) break;
    if (!titleWord && !(next > 0 && word.startsWith("registrant"))) continue;
    next = titleWord ? titleWord.position + 1 : next;
    words.lastIndex = match.index + (titleWord ?? match[0]).length;
    const after = text.slice(words.lastIndex, words.lastIndex + 80);
    if (/^[\p{L}\d]|^[\])]?(?: *(?:$|[\n.:\t–—(])| -| {2})/u.test(after)) closed = words.lastIndex;
    else runIn = words.lastIndex;
    // After a full stop comes the text, whatever its words.
    if (/^[.:]/.test(after)) break;
  }
  // A title may wrap, but a line that goes on in other words is the text's first.
  return closed && /[\n.:]|\p{Ll}\p{Lu}/u.test(text.slice(closed - 1, runIn)) ? closed : Math.max(closed, runIn);
}

/** How many characters at the start of `text` are the title of these items. Zero if it begins otherwise. */
export function titleLength(text: string, items: string[], isQuarterly: boolean): number {
  const titles = items.map((item) => (isQuarterly ? QUARTERLY_TITLES : TITLES)[item] ?? []);
  const joint = titles.length > 1 ? [titles.map(([usual]) => usual).join(" ")] : [];
  return Math.max(0, ...[...joint, ...titles.flat()].map((title) => matchedLength(text, title.split(" "))));
}
