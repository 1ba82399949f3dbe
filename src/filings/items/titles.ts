// The items' titles, as the SEC's forms have had them since 1993, and how much of one a heading uses.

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

/** The words that carry each title, in order, with their alternatives. Those after the first of a list are mostly 10-KSB's. */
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
  "7": [MDA, STATEMENTS],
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

const FILLERS = new Set(
  "a about and for in of on or our the to with registrant registrants company companys".split(" "),
);
/** A title may leave out its first words, but one that begins further in is a coincidence. */
const LATEST_START = 2;

const singular = (word: string): string => word.replace(/s$/, "");

/** How much of `text` is the title with these words: to the last of them that a line's end or a stop follows. */
function matchedLength(text: string, title: string[]): number {
  let [next, closed, runIn] = [0, 0, 0];
  for (const { 0: written, index } of text.matchAll(/[\p{L}\d]+(?:['’`]s)?/giu)) {
    const word = written.toLowerCase().replace(/['’`]/, "");
    const position = title.findIndex((own, index) => index >= next && singular(own) === singular(word));
    if (position < 0 && !FILLERS.has(word)) break;
    if (position < 0 && next === 0) continue;
    if (next === 0 && position > LATEST_START) break;
    next = Math.max(next, position + 1);
    const end = index + written.length;
    if (position < 0 && !word.startsWith("registrant")) continue;
    if (/^[\])]?(?: *(?:$|[\n.:\t–—(])| -| {2})/.test(text.slice(end, end + 80))) closed = end;
    else runIn = end;
    // After a full stop comes the text, whatever its words.
    if (/^[.:]/.test(text.slice(end, end + 1))) break;
  }
  return closed || runIn;
}

/** How many characters at the start of `text` are the title of these items. Zero if it begins otherwise. */
export function titleLength(text: string, items: string[]): number {
  const own = items.map((item) => TITLES[item] ?? []);
  const joint = own.length > 1 ? [own.map(([usual]) => usual).join(" ")] : [];
  return Math.max(0, ...[...joint, ...own.flat()].map((title) => matchedLength(text, title.split(" "))));
}
