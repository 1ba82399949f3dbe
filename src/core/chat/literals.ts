// Reads the values in a call, which models spell as JSON, as Python or in Gemma's way. Each comes out as JSON text, so
// that a number keeps its digits.

const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const WORD = /(?:true|false|null|True|False|None)\b/y;
const DOUBLE_QUOTED = /"([^"\\]*(?:\\.[^"\\]*)*)"/sy;
/** LFM2.5's templates leave an apostrophe unescaped, so a string ends only where its value can. */
const SINGLE_QUOTED = /'((?:[^\\]|\\.)*?)'(?=\s*(?:[,:)\]}]|$))/sy;
const GEMMA_QUOTED = /<\|"\|>(.*?)<\|"\|>/sy;
const BARE_KEY = /[^\s:=,{}()[\]][^:=,{}()[\]]*/y;
const ESCAPE = /\\(u[\da-fA-F]{4}|x[\da-fA-F]{2}|["'\\/bfnrt])/g;
const CONTROLS: Record<string, string> = { b: "\b", f: "\f", n: "\n", r: "\r", t: "\t" };

/** A key, and its value as JSON text. */
export type Member = [key: string, json: string];

export function objectJson(members: Member[]): string {
  return `{${members.map(([key, json]) => `${JSON.stringify(key)}:${json}`).join(",")}}`;
}

function unescaped(text: string): string {
  return text.replace(ESCAPE, (_, code: string) =>
    code.length > 1 ? String.fromCharCode(Number.parseInt(code.slice(1), 16)) : (CONTROLS[code] ?? code),
  );
}

/** A place in a text. Its methods skip white space, take sticky patterns, and throw where the text doesn't fit. */
export class Cursor {
  constructor(
    private readonly text: string,
    public position = 0,
  ) {}

  /** Undefined if the text doesn't go on with `pattern`. */
  take(pattern: RegExp): string[] | undefined {
    let start = this.position;
    while (/\s/.test(this.text.charAt(start))) start++;
    pattern.lastIndex = start;
    const match = pattern.exec(this.text);
    if (match) this.position = pattern.lastIndex;
    return match ?? undefined;
  }

  expect(pattern: RegExp): string[] {
    const match = this.take(pattern);
    if (!match) throw new SyntaxError(`Expected ${pattern} at ${this.position}`);
    return match;
  }

  value(): string {
    if (this.take(/\{/y)) return objectJson(this.members(/\}/y));
    if (this.take(/\[/y)) return `[${this.items(/\]/y, () => this.value()).join(",")}]`;
    const text = this.string();
    if (text !== undefined) return JSON.stringify(text);
    const [word] = this.take(WORD) ?? [];
    if (word) return word.replace("None", "null").toLowerCase();
    // Gemma 4's first templates write nothing for null.
    if (this.take(/(?=[,}\]])/y)) return "null";
    return this.expect(NUMBER).join("");
  }

  /** An object's members or a call's keyword arguments, up to and with their `closing` bracket. */
  members(closing: RegExp): Member[] {
    return this.items(closing, (): Member => {
      const key = this.string() ?? this.expect(BARE_KEY).join("").trim();
      this.expect(/[:=]/y);
      return [key, this.value()];
    });
  }

  private items<Item>(closing: RegExp, read: () => Item): Item[] {
    const items: Item[] = [];
    while (!this.take(closing)) {
      items.push(read());
      if (this.take(/,/y)) continue;
      this.expect(closing);
      break;
    }
    return items;
  }

  private string(): string | undefined {
    const [, quoted] = this.take(DOUBLE_QUOTED) ?? this.take(SINGLE_QUOTED) ?? [];
    return quoted === undefined ? this.take(GEMMA_QUOTED)?.[1] : unescaped(quoted);
  }
}
