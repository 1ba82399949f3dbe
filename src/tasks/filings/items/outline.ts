// The lines of a report, and which of them head its main sections. Annual reports have no item numbers, only titles.

export interface Range {
  start: number;
  end: number;
}

export interface Line extends Range {
  /** Trimmed. */
  written: string;
  /** Its first column as `titleKey` spells it. Empty for a line that can't be a heading. */
  title: string;
  /** A page number follows, as in a table of contents. */
  paged: boolean;
}

export interface SectionHeading extends Range {
  section: Section;
  /** The places among the lines of its first line, and of the one after its last. */
  line: number;
  below: number;
}

const STATEMENT =
  "(?:consolidated |combined ){1,2}(?:balance sheets?|(?:income|earnings) statements?|statements? of (?:[a-z]+ ){0,4}(?:income|earnings|operations|loss|position|condition|flows?|equity))|statements? of (?:consolidated )?(?:income|earnings|operations)|balance sheets?";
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
const BREAKS_OFF = /(?:\b(?:in|the|under|see|to|and|of|our|with|entitled|captioned)|,)$/;

export function titleKey(written: string): string {
  return written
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

/** As in a list of the statements, whose entries go on with their dates. */
export function sectionOpening(line: Line | undefined): Section | undefined {
  return line?.title ? SECTIONS.find(({ opening }) => opening.test(line.title))?.section : undefined;
}

/** Those with a letter or a digit. */
export function linesOf(text: string): Line[] {
  const lines: Line[] = [];
  for (const { 0: whole, index } of text.matchAll(/[^\n]+/g)) {
    const written = whole.trim();
    if (!/[\p{L}\d]/u.test(written)) continue;
    const row = written.length > 2 * TITLE_CHARS ? "" : written.replace(/^(item\s+\w{1,3}\W|\|)\s+/i, "$1 ");
    const [first = ""] = row.split(/\t| {3}|\.\./, 1);
    const isQuoted = /["“”]|[,;]$|^\p{Ll}.*\.$/u.test(first.replace(/\(["“]MD&A["”]\)/, ""));
    const above = lines.at(-1);
    const inSentence = above?.end === index - 1 && BREAKS_OFF.test(above.written.slice(-12)) && !sectionOpening(above);
    lines.push({
      start: index,
      end: index + whole.length,
      written,
      title: isQuoted || first.length > TITLE_CHARS || inSentence ? "" : titleKey(first),
      paged: /(?:\t| {2}|\.\. ?)(?:page )?(?:[A-Z]{1,3}-)?\d{1,3}(?: ?[-–] ?\d{1,3})?$/i.test(row),
    });
  }
  return lines;
}

/** A title may wrap over some lines, and the longest reading is taken. */
export function findSectionHeadings(lines: Line[]): SectionHeading[] {
  const landmarks: SectionHeading[] = [];
  for (let line = 0; line < lines.length; line++) {
    let [title, found]: [string, SectionHeading | undefined] = ["", undefined];
    for (const [height, own] of lines.slice(line, line + TITLE_LINES).entries()) {
      if (!own.title || own.paged) break;
      title = `${title} ${own.title}`.trim();
      const section = sectionTitled(title);
      if (section) found = { section, start: lines[line]?.start ?? 0, end: own.end, line, below: line + height + 1 };
      // The next line is a title of its own, not the rest of this one.
      if (found && sectionTitled(lines[line + height + 1]?.title ?? "")) break;
    }
    if (!found) continue;
    landmarks.push(found);
    line = found.below - 1;
  }
  return landmarks;
}
