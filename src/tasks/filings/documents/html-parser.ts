// A streaming HTML parser on htmlparser2's Tokenizer. The library's Parser walks its whole stack at each tag, which is
// quadratic in the depth, and old filings leave thousands of tags unclosed.
import { Tokenizer } from "htmlparser2";

const VOID_TAGS =
  "area base basefont br col command embed frame hr image img input isindex keygen link meta param source track wbr";
const VOID = new Set(VOID_TAGS.split(" "));
const HEADINGS = "h1 h2 h3 h4 h5 h6";
const PARAGRAPH_ENDERS =
  "p address article aside blockquote details div dl fieldset figcaption figure footer form header hr main nav ol pre section table ul";
/** Implied end tags: opening an element of the first list closes the current element while that is in the second. */
const IMPLIED_ENDS = new Map(
  [
    [PARAGRAPH_ENDERS, "p"],
    [HEADINGS, `${HEADINGS} p`],
    ["tr", "tr th td"],
    ["th", "th"],
    ["td", "thead th td"],
    ["tbody tfoot", "thead tbody"],
    ["body", "head link script"],
    ["dd dt", "dd dt"],
    ["li", "li"],
    ["a", "a"],
  ].flatMap(([openers = "", ended = ""]) => openers.split(" ").map((name) => [name, ended.split(" ")] as const)),
);

interface Visitor {
  open: (name: string, attributes: Record<string, string>) => void;
  /** `implied` is true if the document has no end tag there. */
  close: (name: string, implied: boolean) => void;
  text: (text: string) => void;
}

class OpenElements {
  private readonly names: string[] = [];
  private readonly counts = new Map<string, number>();

  constructor(private readonly visitor: Visitor) {}

  private count(name: string, change: number): void {
    this.counts.set(name, (this.counts.get(name) ?? 0) + change);
  }

  private pop(implied: boolean): void {
    const name = this.names.pop() ?? "";
    this.count(name, -1);
    this.visitor.close(name, implied);
  }

  open(name: string, attributes: Record<string, string>): void {
    const ended = IMPLIED_ENDS.get(name);
    while (ended?.includes(this.names.at(-1) ?? "")) this.pop(true);
    this.names.push(name);
    this.count(name, 1);
    this.visitor.open(name, attributes);
    if (VOID.has(name)) this.pop(true);
  }

  close(name: string): void {
    // A browser takes a stray </p> or </br> for a whole element.
    if (!this.counts.get(name) && (name === "p" || name === "br")) this.open(name, {});
    if (!this.counts.get(name)) return;
    while (this.names.at(-1) !== name) this.pop(true);
    this.pop(false);
  }
}

/** Names are in lower case. An element written as <div/> is empty, as in XHTML. */
export function visitElements(html: string, visitor: Visitor): void {
  const elements = new OpenElements(visitor);
  const nameAt = (start: number, end: number): string => html.slice(start, end).toLowerCase();
  const ignore = (): void => {};
  let tag = "";
  let attribute = "";
  let value = "";
  let attributes: Record<string, string> = {};
  const tokenizer = new Tokenizer(
    { recognizeSelfClosing: true },
    {
      onopentagname(start, end) {
        tag = nameAt(start, end);
        attributes = {};
      },
      onattribname(start, end) {
        attribute = nameAt(start, end);
        value = "";
      },
      onattribdata(start, end) {
        value += html.slice(start, end);
      },
      onattribentity(point) {
        value += String.fromCodePoint(point);
      },
      onattribend() {
        attributes[attribute] ??= value;
      },
      onopentagend: () => elements.open(tag, attributes),
      onselfclosingtag() {
        elements.open(tag, attributes);
        if (!VOID.has(tag)) elements.close(tag);
      },
      onclosetag: (start, end) => elements.close(nameAt(start, end)),
      ontext: (start, end) => visitor.text(html.slice(start, end)),
      ontextentity: (point) => visitor.text(String.fromCodePoint(point)),
      oncdata: ignore,
      oncomment: ignore,
      ondeclaration: ignore,
      onprocessinginstruction: ignore,
      onend: ignore,
    },
  );
  tokenizer.write(html);
  tokenizer.end();
}
