// Cues: a few words of a statement in the form of a question, which point a model to that statement.

import { eng } from "stopword";
import { draw, shuffled } from "../support/random.js";
import type { Statement } from "./statements.js";

const STOP_WORDS = new Set(eng);

function contentWords(text: string): string[] {
  return (text.match(/[\p{L}\p{N}$]+(?:[.,'’&-][\p{L}\p{N}]+)*%?/gu) ?? []).filter(
    (word) => !STOP_WORDS.has(word.toLowerCase()),
  );
}

export function cueFor({ content_split: text, title }: Statement, seed: number): string {
  const words = shuffled(contentWords(text), seed).slice(0, 2 + Math.floor(draw(seed, "count") * 5));
  return `What ${words.join(" ")} ${title}?`;
}

/** A cue in a wording that training never has. The answer is a word that it leaves out: a figure, or else the longest. */
export function heldOutCue(statement: Statement, seed: number): { question: string; answer: string } | undefined {
  const { content_split: text, title, date } = statement;
  const given = new Set(contentWords(`${title} ${date.slice(0, 4)}`.toLowerCase()));
  const words = [...new Set(contentWords(text))].filter((word) => !given.has(word.toLowerCase()));
  const [answer] = shuffled(words, seed, "answer").sort(
    (a, b) => Number(/\d/.test(b)) - Number(/\d/.test(a)) || b.length - a.length,
  );
  if (!answer || words.length < 4) return undefined;
  const others = words.filter((word) => !/\d/.test(word) && !word.toLowerCase().includes(answer.toLowerCase()));
  const kept = new Set(shuffled(others, seed, "cue").slice(0, 4));
  return {
    question: `According to ${title}, tell me about ${others.filter((word) => kept.has(word)).join(" ")}.`,
    answer,
  };
}
