// The lines of a report, and which of them head its main sections. Annual reports have no item numbers, only titles.

export interface Range {
  start: number;
  end: number;
}

export interface Line extends Range {
  text: string;
  /** Its first column as `titleKey` spells it. Empty for a line that can't be a heading. */
  title: string;
  /** A page number follows, as in a table of contents. */
  paged: boolean;
}

export interface SectionHeading extends Range {
  section: Section;
  /** The index of its first line, and of the line after its last. */
  line: number;
  below: number;
}

const STATEMENT =
  "(?:consolidated |combined ){1,2}(?:balance sheets?|(?:income|earnings) statements?|statements? of (?:[a-z]+ ){0,4}(?:income|earnings|operations|loss|position|condition|flows?|equity))|statements? of (?:consolidated )?(?:income|earnings|operations)|balance sheets?";
/** Patterns for each section's title, as `titleKey` normalises it. */
const TITLES = {
  discussion:
    "(?:financial review (?:incorporating |and )?|combined )?managements? (?:financial |narrative )?(?:discussion|analysis)(?: (?:and|or|of|the|analysis|consolidated|financial|condition|position|results|operations?|resources|liquidity|plan|md|a))*|(?:managements |operating and )?financial review|md and a",
  risks: "risk factors",
  statements: `${STATEMENT}|(?:index to (?:the )?)?(?:audited )?(?:consolidated )?financial statements(?: and [a-z ]{5,40})?`,
  notes: "notes to (?:the )?(?:condensed )?(?:consolidated |combined )?(?:financial )?statements",
  assurance:
    "reports? of (?:[a-z ]{0,30} )?independent [a-z ]{5,50}|independent (?:auditors?|accountants?) report|report of management(?: on [a-z ]{5,60})?|managements (?:annual )?(?:report(?: on [a-z ]{5,70})?|(?:discussion of financial )?responsibility[a-z ]{0,40})",
  selected:
    "(?:(?:five|six|ten|eleven|\\d\\d?) year )?(?:summary of )?selected (?:consolidated )?financial (?:data|information)|(?:five|six|ten|eleven|\\d\\d?) year (?:financial )?(?:summary|review|comparison)[a-z ]{0,40}",
  controls: "(?:disclosure )?controls and procedures",
  corporate:
    "(?:board of )?directors(?: and (?:executive )?officers)?|(?:corporate|investor|(?:share|stock)(?:holder|owner)s?) information",
  closing: "signatures|exhibit index|index (?:to|of) exhibits|(?:form 10 k )?cross reference index",
};

export type Section = keyof typeof TITLES;

const SECTIONS = Object.entries(TITLES).map(([section, title]) => ({
  section: section as Section,
  whole: new RegExp(`^(?:${title})$`),
  opening: new RegExp(`^(?:${title})\\b`),
}));
const TITLE_CHARS = 160;
const TITLE_LINES = 3;
const ENDS_MID_SENTENCE = /(?:\b(?:in|the|under|see|to|and|of|our|with|entitled|captioned)|,)$/;
/** A tab, two spaces or dot leaders, and then a page such as "21", "F-3" or "page 21-32". */
const ENDS_IN_PAGE = /(?:\t| {2}|\.\. ?)(?:page )?(?:[A-Z]{1,3}-)?\d{1,3}(?: ?[-–] ?\d{1,3})?$/i;

/** A title in lower case, without punctuation, "(continued)" or a leading "Item 7". */
export function titleKey(title: string): string {
  return title
    .toLowerCase()
    .replace(/['’`]/g, "")
    .replace(/\((?:continued|concluded|contd\.?|unaudited|\w)\)/g, "")
    .replaceAll("&", " and ")
    .replace(/[^a-z\d]+/g, " ")
    .trim()
    .replace(/^item \d\d?[a-c]? /, "");
}

export function sectionTitled(title: string): Section | undefined {
  return SECTIONS.find(({ whole }) => whole.test(title))?.section;
}

/** The section whose title begins the line, as in a list of the statements, where dates follow each title. */
export function sectionOpening(line: Line | undefined): Section | undefined {
  return line?.title ? SECTIONS.find(({ opening }) => opening.test(line.title))?.section : undefined;
}

/** The lines that have a letter or a digit, trimmed. */
export function linesOf(report: string): Line[] {
  const lines: Line[] = [];
  for (const { 0: raw, index } of report.matchAll(/[^\n]+/g)) {
    const text = raw.trim();
    if (!/[\p{L}\d]/u.test(text)) continue;
    const row = text.length > 2 * TITLE_CHARS ? "" : text.replace(/^(item\s+\w{1,3}\W|\|)\s+/i, "$1 ");
    const [first = ""] = row.split(/\t| {3}|\.\./, 1);
    const isQuoted = /["“”]|[,;]$|^\p{Ll}.*\.$/u.test(first.replace(/\(["“]MD&A["”]\)/, ""));
    const above = lines.at(-1);
    const inSentence =
      above?.end === index - 1 && ENDS_MID_SENTENCE.test(above.text.slice(-12)) && !sectionOpening(above);
    const title = isQuoted || first.length > TITLE_CHARS || inSentence ? "" : titleKey(first);
    lines.push({ start: index, end: index + raw.length, text, title, paged: ENDS_IN_PAGE.test(row) });
  }
  return lines;
}

/** A title may wrap over some lines, and the longest reading is taken. */
export function findSectionHeadings(lines: Line[]): SectionHeading[] {
  const headings: SectionHeading[] = [];
  for (let line = 0; line < lines.length; line++) {
    let title = "";
    let heading: SectionHeading | undefined;
    for (const [height, next] of lines.slice(line, line + TITLE_LINES).entries()) {
      if (!next.title || next.paged) break;
      title = `${title} ${next.title}`.trim();
      const section = sectionTitled(title);
      if (section) heading = { section, start: lines[line]?.start ?? 0, end: next.end, line, below: line + height + 1 };
      // The next line is a separate title, not the rest of this one.
      if (heading && sectionTitled(lines[line + height + 1]?.title ?? "")) break;
    }
    if (!heading) continue;
    headings.push(heading);
    line = heading.below - 1;
  }
  return headings;
}
