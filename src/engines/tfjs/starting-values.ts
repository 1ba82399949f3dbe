// New tensors' first values, drawn as the torch engine draws them, so that a recipe trains alike on both.
import { createHash } from "node:crypto";
import { range } from "es-toolkit";
import { mersenne } from "pure-rand/generator/mersenne";
import { at } from "../../support/lists.js";

const PROJECTION_DEVIATION = 0.02;
/** torch turns uniform draws into normal ones this many at a time. */
const AT_ONCE = 16;

function uniformDraws(seed: number, name: string): () => number {
  const generator = mersenne(createHash("sha256").update(`${seed}/${name}`).digest().readInt32LE());
  return () => (generator.next() & 0xffffff) / 2 ** 24;
}

export function adapterStart(seed: number, name: string, rank: number, inputs: number): Float32Array {
  const next = uniformDraws(seed, name);
  return Float32Array.from({ length: rank * inputs }, () => (2 * next() - 1) * inputs ** -0.5);
}

/** A diagonal matrix of normal draws, by Box and Muller's rule. */
export function projectionStart(seed: number, name: string, width: number): Float32Array {
  const next = uniformDraws(seed, name);
  const matrix = new Float32Array(width * width);
  function fill(start: number, draws: number[]): void {
    for (const pair of range(AT_ONCE / 2)) {
      const radius = PROJECTION_DEVIATION * Math.sqrt(-2 * Math.log(1 - at(draws, pair)));
      const angle = 2 * Math.PI * at(draws, pair + AT_ONCE / 2);
      matrix[(start + pair) * (width + 1)] = radius * Math.cos(angle);
      matrix[(start + pair + AT_ONCE / 2) * (width + 1)] = radius * Math.sin(angle);
    }
  }
  const draws = range(width).map(next);
  for (let start = 0; start + AT_ONCE <= width; start += AT_ONCE) fill(start, draws.slice(start, start + AT_ONCE));
  if (width % AT_ONCE > 0) fill(width - AT_ONCE, range(AT_ONCE).map(next));
  return matrix;
}
