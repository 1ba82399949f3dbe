// Numbers as spreadsheets show them: with currency signs, grouped digits, per cent signs and brackets for a minus.

export const DECIMAL_MARKS = ["point", "comma"] as const;

export type DecimalMark = (typeof DECIMAL_MARKS)[number];

/** For each decimal mark, as in 1,234.5e3 and 1.234,5e3. Captures the whole part, the fraction and the exponent. */
const DIGITS = {
  point: /^([1-9]\d{0,2}(?:[, '’]\d{3})+|\d*)(?:\.(\d*))?(e[+-]?\d+)?$/i,
  comma: /^([1-9]\d{0,2}(?:[. '’]\d{3})+|\d*)(?:,(\d*))?(e[+-]?\d+)?$/i,
};

export function parseNumber(cell: unknown, mark: DecimalMark): number | undefined {
  if (typeof cell === "number" || typeof cell === "bigint")
    return Number.isFinite(Number(cell)) ? Number(cell) : undefined;
  if (typeof cell !== "string" || cell.length > 80) return undefined;
  const bare = cell
    .replace(/US\$|USD|\p{Sc}/gu, "")
    .replace(/\s+/g, " ")
    .trim()
    .replace(/^\((.*)\)$/, "-$1");
  const [, sign = "", digits = "", percent] = bare.match(/^([-−–+]?) ?(.*?) ?(%)?$/) ?? [];
  const [, whole = "", fraction = "", exponent = "e0"] = digits.match(DIGITS[mark]) ?? [];
  if (!whole && !fraction) return undefined;
  // Per cent shifts the exponent, so that 5.2% is exactly the same double as 0.052.
  const size = Number(`${whole.replace(/\D/g, "")}.${fraction}e${Number(exponent.slice(1)) - (percent ? 2 : 0)}`);
  if (!Number.isFinite(size)) return undefined;
  return sign && sign !== "+" ? -size : size;
}
