// The text that a browser would show of an HTML or inline XBRL document, and its cover page's tagged facts.
import { visitElements } from "./html-parser.js";

const BLOCK_TAGS =
  "address article blockquote br caption center dd div dl dt footer h1 h2 h3 h4 h5 h6 header hr li ol p page pre section table ul";
const BLOCKS = new Set(BLOCK_TAGS.split(" "));
const HIDDEN_TAGS = new Set(["script", "style", "title", "template", "ix:header", "ix:hidden"]);
const DISPLAY = /(?:^|[;\s])display\s*:\s*([\w-]+)/i;
const LEFT_SPACING = /(?:padding|margin)-left\s*:\s*[0.]*[1-9]/i;
/** Most of a filing's bytes are styles that change nothing here. Dropping them first saves a quarter of the time. */
const IRRELEVANT_STYLE = /\sstyle="(?![^"<>]*(?:display|-left))[^"<>]*"(?=[^<>]{0,500}>)/gi;
const INVISIBLE = /[\u00ad\u200b-\u200f\u2060\ufeff]/g;
/** The same words may be tagged once for each registrant or exchange, one tag within another. */
const MAX_NESTED_FACTS = 12;

type Role = "inline" | "block" | "row" | "cell" | "pre" | "hidden";

/** By strength: of several separators in a row, the strongest is written. */
const SEPARATORS = ["", " ", "\t", "\n"];
const NONE = 0;
const SPACE = 1;
const TAB = 2;
const LINE = 3;

export function isHidden(name: string, attributes: Record<string, string>): boolean {
  return roleOf(name, attributes) === "hidden";
}

function roleOf(name: string, attributes: Record<string, string>): Role {
  const display = attributes.style?.match(DISPLAY)?.[1]?.toLowerCase();
  if (display === "none" || HIDDEN_TAGS.has(name) || "hidden" in attributes) return "hidden";
  if (name === "td" || name === "th" || display === "table-cell") return "cell";
  if (name === "tr" || display === "table-row") return "row";
  if (name === "pre") return "pre";
  // Some filing agents wrap each tagged number, in mid-sentence, in an inline div.
  if (display?.startsWith("inline") && name !== "table" && name !== "br") return "inline";
  return BLOCKS.has(name) || display === "block" ? "block" : "inline";
}

/** Holds separators back until text follows, so that empty cells and blocks leave nothing behind. */
class TextBuilder {
  readonly parts: string[] = [];
  private pending = NONE;
  private cellHasText = true;
  private rowHasText = false;

  separate(separator: number): void {
    this.pending = Math.max(this.pending, separator);
  }

  /** A block at the edge of a cell doesn't break its row. */
  block(): void {
    if (this.cellHasText) this.pending = LINE;
  }

  cell(): void {
    this.pending = this.rowHasText ? TAB : LINE;
    this.cellHasText = false;
  }

  row(): void {
    this.pending = LINE;
    this.cellHasText = true;
    this.rowHasText = false;
  }

  write(text: string): void {
    // Financial statements put "$", "(", ")" and "%" in separate cells, which are joined to their amount.
    const joins = this.pending === TAB && (/^[$€£(]$/.test(this.parts.at(-1) ?? "") || /^[)%]+$/.test(text));
    if (this.pending !== NONE && this.parts.length > 0 && !joins) this.parts.push(SEPARATORS[this.pending] ?? "");
    this.parts.push(text);
    this.pending = NONE;
    this.cellHasText = true;
    this.rowHasText = true;
  }

  flow(source: string): void {
    const spaced = source.replace(INVISIBLE, "").replace(/\s{2,}|[^\S ]/g, " ");
    const text = spaced.trim();
    if (spaced.startsWith(" ")) this.separate(SPACE);
    if (text) this.write(text);
    if (spaced.endsWith(" ")) this.separate(SPACE);
  }
}

/** A cover page's fact in inline XBRL. The facts of one security, or of one registrant, share a context. */
export interface XbrlFact {
  /** Without its prefix, `dei:`. */
  name: string;
  context: string;
  value: string;
}

/** Each block starts a new line. A table row is one line, with tabs between its cells. */
export function readHtml(html: string): { text: string; facts: XbrlFact[] } {
  const lines = new TextBuilder();
  const facts: XbrlFact[] = [];
  const open: Role[] = [];
  const depth = { hidden: 0, pre: 0 };
  const openFacts: { fact: XbrlFact; depth: number }[] = [];

  visitElements(html.replace(IRRELEVANT_STYLE, ""), {
    open(name, attributes) {
      const role = roleOf(name, attributes);
      open.push(role);
      if (name === "ix:nonnumeric" && attributes.name?.startsWith("dei:") && openFacts.length < MAX_NESTED_FACTS) {
        const fact = { name: attributes.name.slice("dei:".length), context: attributes.contextref ?? "", value: "" };
        facts.push(fact);
        openFacts.push({ fact, depth: open.length });
      }
      if (role === "hidden" || role === "pre") depth[role]++;
      if (depth.hidden > 0) return;
      if (role === "cell" || role === "row") lines[role]();
      else if (role !== "inline") lines.block();
      else if (attributes.style && LEFT_SPACING.test(attributes.style)) lines.separate(SPACE);
    },
    close(name, implied) {
      if (openFacts.at(-1)?.depth === open.length) openFacts.pop();
      const role = open.pop();
      const wasHidden = depth.hidden > 0;
      if (role === "hidden" || role === "pre") depth[role]--;
      if (wasHidden) return;
      if (role === "row" || name === "table") lines.row();
      else if (role === "cell") lines.separate(SPACE);
      // In <b><p>one</b> two</p>, the paragraph is ended early here, and not in a browser.
      else if (role !== "inline" && !(implied && name === "p")) lines.block();
    },
    text(text) {
      for (const { fact } of openFacts) fact.value += text;
      if (depth.hidden > 0) return;
      if (depth.pre > 0) lines.write(text.replace(INVISIBLE, "").replaceAll("\u00a0", " "));
      else lines.flow(text);
    },
  });
  return { text: lines.parts.join("").trim(), facts };
}
