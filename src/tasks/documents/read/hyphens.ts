// Joins the lines of a typeset paragraph. A hyphen at a line's end may belong to its word, or only break it.

const WORD = /\p{L}+(?:-\p{L}+)*/gu;
/** A dash, a slash or a script without spaces, where a line may break with no space. */
const TIGHT_END = /\S[-–—/]$|[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]$/;

function halvesAt(above: string, below: string): { head: string; tail: string } | undefined {
  const [, head] = above.slice(-40).match(/(\p{L}+)[-‐]$/u) ?? [];
  const [tail] = below.match(/^\p{Ll}+/u) ?? [];
  return head && tail ? { head: head.toLowerCase(), tail } : undefined;
}

/** The document's own words decide: "before-tax" keeps its hyphen, and "oper-ating" loses it. */
export function lineJoiner(allLines: string[]): (lines: string[]) => string {
  const unbroken = allLines.join("\n").replace(/(?<!\p{L})\p{L}+[-‐]\n\p{L}+/gu, " ");
  const compounds = new Set(unbroken.toLowerCase().match(WORD));
  const words = new Set([...compounds].flatMap((compound) => compound.split("-")));
  const breaks = allLines.flatMap((line, index) => halvesAt(line, allLines[index + 1] ?? "") ?? []);
  // Browsers and word processors break no words unless they are told to.
  const breaksWords = breaks.some(({ head, tail }) => words.has(head + tail) && !words.has(tail));

  const isSoftHyphen = (above: string, below: string): boolean => {
    const halves = halvesAt(above, below);
    if (!halves) return above.endsWith("\u00ad");
    const { head, tail } = halves;
    if (compounds.has(`${head}-${tail}`)) return false;
    if (above.endsWith("‐") || words.has(head + tail)) return true;
    return breaksWords && !(words.has(head) && words.has(tail));
  };

  return (lines) => {
    const ended = lines.map((line, index) => {
      const below = lines[index + 1] ?? "";
      if (isSoftHyphen(line, below)) return line.slice(0, -1);
      // As in "short- and long-term".
      const isSuspended = line.endsWith("-") && /^(?:and|or|to) /.test(below);
      return (TIGHT_END.test(line) && !isSuspended) || /^—\S/.test(below) ? line : `${line} `;
    });
    return ended.join("");
  };
}
