// The ways in which a model marks which part of its reply is the answer.

const BOX = /\\(?:boxed|fbox) ?\{/g;
const ANNOUNCED = /\banswer[*_ ]{0,4}(?:is\b|would be\b|[:：=])|<answer>|^####(?=[^\p{L}\n]{1,40}$)/gimu;
/** More than any announced answer needs, so that a reply full of marks takes linear time. */
const ANSWER_CHARS = 200;

/** What the last `\boxed{}` holds. */
export function lastBoxed(text: string): string | undefined {
  const box = [...text.matchAll(BOX)].at(-1);
  if (!box) return undefined;
  const start = box.index + box[0].length;
  let end = start;
  for (let depth = 1; end < text.length; end++) {
    depth += Number(text[end] === "{") - Number(text[end] === "}");
    if (depth === 0) break;
  }
  return text.slice(start, end);
}

/**
 * What follows each "answer is", "Answer:", `<answer>` and GSM8K's "####", the last first, since a model may correct
 * itself. A model that goes on to invent another question is read up to there.
 */
export function afterAnswerMarks(text: string): string[] {
  const marks = [...text.matchAll(ANNOUNCED)].map((mark) => mark.index + mark[0].length);
  const [first = 0] = marks;
  const next = text.slice(first).search(/\n[*#]{0,4} ?(?:Question|Q|Problem)[*\d ]{0,6}:/);
  return marks
    .filter((place) => next < 0 || place <= first + next)
    .map((place) => text.slice(place, place + ANSWER_CHARS))
    .reverse();
}

/** Without LaTeX's commands for text, as in `\text{B}`. */
export function withoutLatex(text: string): string {
  return text.replace(/\\(?:text|math)[a-z]{0,6} ?\{([^{}]{0,200})\}/g, "$1").replaceAll("\\_", "_");
}
