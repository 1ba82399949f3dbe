import type { Label } from "../filings/filing.js";

const THINKING = /<think>.*?(?:<\/think>|$)/gis;
const TERMINATOR = /<\|(?:im_end|im_start|endoftext|eot_id|end_of_text|end)\|>|<\/s>|<end_of_turn>/;
const LABEL = /(?<![\p{L}\p{N}_])(?:up|down)(?![\p{L}\p{N}_])/iu;

/** The earliest whole word `up` or `down` outside thinking and before the turn's end, or null. */
export function parseAnswer(output: string): Label | null {
  const [said = ""] = output.replace(THINKING, " ").split(TERMINATOR);
  return (said.match(LABEL)?.[0].toLowerCase() as Label | undefined) ?? null;
}

/** The majority of the answers that could be parsed. A tie goes to `up`. */
export function vote(answers: readonly (Label | null)[]): Label | null {
  const votes = (label: Label): number => answers.filter((answer) => answer === label).length;
  if (votes("up") + votes("down") === 0) return null;
  return votes("up") >= votes("down") ? "up" : "down";
}

/** The scorer takes any letter case, so a label's probability is the sum over these. */
export function spellings(label: Label): string[] {
  return [label, label.charAt(0).toUpperCase() + label.slice(1), label.toUpperCase()];
}
