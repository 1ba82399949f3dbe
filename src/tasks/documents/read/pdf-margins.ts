// Takes running headers, footers and page numbers out of a PDF's pages.

import { countBy, uniq } from "es-toolkit";
import { bodySizeOf, isLarge, type Line, lineText } from "./pdf-layout.js";

/** In points. A browser's header and footer are known by these, even on a single page. */
const BROWSER_MARGIN = 30;
const BROWSER_FONT_SIZE = 10;
/** The share of a page's height, at each end, in which a running line may lie. */
const MARGIN_SHARE = 0.15;
const MAX_RUNNING_LINES = 3;
const PAGE_NUMBER = /^(?:page |[-–—] ?)?(?:\d{1,3}|[ivx]{1,5})(?: ?(?:\/|of) ?\d+| ?[-–—])?$/i;

function fromEdge({ baseline, pageHeight }: Line): number {
  return Math.min(baseline, pageHeight - baseline);
}

/** The lines at one end of a page that a gap sets apart from the rest. `inwards` begins at that end. */
function setApart(inwards: Line[]): Line[] {
  const outer = inwards.slice(0, MAX_RUNNING_LINES).filter((line) => fromEdge(line) < MARGIN_SHARE * line.pageHeight);
  const last = outer.findLastIndex((line, index) => {
    const next = inwards[index + 1];
    return !next || Math.abs(next.baseline - line.baseline) > 1.7 * line.size;
  });
  return outer.slice(0, last + 1);
}

/** What a running line shares with another page's: its place, and its text or a number that rises with the page. */
function signaturesOf(line: Line): string[] {
  const text = lineText(line);
  const numbers = text.match(/^\d+\b|\b\d+(?=(?: ?(?:\/|of) ?\d+)?$)/g) ?? [];
  const offsets = numbers.map((number) => `page + ${Number(number) - line.page}`);
  return uniq([text, ...offsets]).map((mark) => `${Math.round(line.baseline)} ${mark}`);
}

export function withoutRunningLines(pages: Line[][]): Line[][] {
  const bodySize = bodySizeOf(pages.flat());
  const candidates = pages.flatMap((lines) => {
    const downwards = lines.toSorted((a, b) => a.baseline - b.baseline);
    return uniq([...setApart(downwards), ...setApart(downwards.toReversed())]).filter(
      (line) => line.size <= BROWSER_FONT_SIZE || !isLarge(line, bodySize),
    );
  });
  const counts = countBy(candidates.flatMap(signaturesOf), (signature) => signature);
  const minPages = pages.length > 4 ? 3 : 2;
  const running = new Set(
    candidates.filter(
      (line) =>
        (fromEdge(line) < BROWSER_MARGIN && line.size <= BROWSER_FONT_SIZE) ||
        PAGE_NUMBER.test(lineText(line)) ||
        signaturesOf(line).some((signature) => (counts[signature] ?? 0) >= minPages),
    ),
  );
  return pages.map((lines) => lines.filter((line) => !running.has(line)));
}
