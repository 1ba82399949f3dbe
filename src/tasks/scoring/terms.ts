// A text as the words and numbers that it is compared by, so that ways of writing the same thing are equal.

/** Korean has spaces, but joins its particles to the word. */
const UNSPACED = ["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"]
  .map((script) => String.raw`\p{sc=${script}}`)
  .join("");
const HAN_NUMBER = "[〇零一二三四五六七八九十百千万萬亿億]+";
const UNSPACED_LETTER = String.raw`(?=\p{L})[${UNSPACED}ー]\p{M}*`;
const SIGN = String.raw`(?<![\p{L}\p{N}%)-])-(?=\d)`;
const WORD = String.raw`(?:(?![${UNSPACED}ー])[\p{L}\p{M}]|\p{N}|(?<=\d)[.,](?=\d))+(?:\+\+|#)?`;
const TERM = new RegExp(String.raw`${HAN_NUMBER}|${UNSPACED_LETTER}|(?:${SIGN})?${WORD}|[\p{Sc}%]`, "gu");
const IS_UNSPACED = new RegExp(`^${UNSPACED_LETTER}`, "u");

export const SCALES = ["thousand", "million", "billion", "trillion"];

/** Applied in order, to text in lower case. */
const REWRITES: [RegExp, (whole: string, ...groups: string[]) => string][] = [
  [/−/g, () => "-"],
  [/&/g, () => " and "],
  [/(?<![a-z])per ?cent\b/g, () => "%"],
  [/(?<![\d.,])\d{1,3}(?:[,'’]\d{3}){1,8}(?!\d)/g, (grouped) => grouped.replace(/\D/g, "")],
  [/(?<![\p{L}\p{N}.)%])\.(?=\d)/gu, () => "0."],
  [/(?<![\p{L}\p{N}])-(\p{Sc})(?=\d)/gu, (_, currency) => `${currency}-`],
  [/\bv(?=\d+\.\d)/g, () => ""],
  [/\b[a-z](?:\.[a-z]){1,8}\b/g, (initials) => initials.replaceAll(".", "")],
];

/** Words, whole numbers, currency signs and "%". In a script without spaces, each letter is a term. */
export function termsOf(text: string): string[] {
  // Normalising would turn the fixed spaces that group digits into plain ones.
  const folded = text
    .replace(/(?<=\d)[\u00a0\u2009\u202f](?=\d{3}(?!\d))/g, "")
    .normalize("NFKC")
    .toLowerCase();
  return REWRITES.reduce((plain, [pattern, by]) => plain.replace(pattern, by), folded).match(TERM) ?? [];
}

/** How much of a word a term is: two letters of a script without spaces make one, and a sign is part of its number. */
export function lengthInWords(term: string): number {
  if (IS_UNSPACED.test(term)) return 0.5;
  return Number(/[\p{L}\p{N}]/u.test(term));
}
