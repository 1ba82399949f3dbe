/** A plain-text filing without EDGAR's page and table markers. Its lines and columns stay as they are. */
export function readPlain(written: string): string {
  return (
    written
      .replace(/<\/?(?:PAGE|TABLE|CAPTION|S|C|FN|F\d+|R)>/gi, "")
      // The signed wrapper of early filings doubles a dash that begins a line.
      .replace(/^- -/gm, "-")
      .replace(/[\u200b\ufeff]/g, "")
      .replaceAll("\u00a0", " ")
      .split(/[\n\f]/)
      .map((line) => line.trimEnd())
      .join("\n")
      .replace(/\n{3,}/g, "\n\n")
      .trim()
  );
}
