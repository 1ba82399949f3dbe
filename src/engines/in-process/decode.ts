// Sampling, over any model that can read a prompt once and then continue it in several branches.

import { range, sum } from "es-toolkit";
import { at } from "../../support/lists.js";
import { draw } from "../../support/random.js";
import type { Prompt, Sampled, SamplingParams } from "../contract.js";
import { missing } from "../primitives.js";

export interface Piece {
  /** The index of the prompt that the branch continues. */
  row: number;
  branch: number;
  tokens: number[];
}

/** Distributions are log-probabilities of the next token. */
export interface Reader {
  /** The distribution after each prompt. */
  begin(prompts: Int32Array[]): Promise<Float32Array[]>;
  /** The distribution after each token of each piece. */
  extend(pieces: Piece[]): Promise<Float32Array[][]>;
  close(): void;
}

export function rowsIn(values: Float32Array, width: number): Float32Array[] {
  return range(values.length / width).map((row) => values.subarray(row * width, (row + 1) * width));
}

export function likeliestFirst(distribution: Float32Array): Int32Array {
  return Int32Array.from(distribution.keys()).sort((a, b) => at(distribution, b) - at(distribution, a) || a - b);
}

/** Turns a uniform draw into a token. */
function chooser(distribution: Float32Array, { temperature, topP }: SamplingParams): (chance: number) => number {
  const best = distribution.reduce((most, logprob) => Math.max(most, logprob));
  if (temperature === 0 || Number.isNaN(best)) return () => Math.max(0, distribution.indexOf(best));
  const order = likeliestFirst(distribution);
  let total = 0;
  const running = Float64Array.from(
    order,
    (token) => (total += Math.exp((at(distribution, token) - best) / temperature)),
  );
  const reaching = (mass: number): number => running.findIndex((cumulative) => cumulative >= mass);
  const kept = at(running, reaching(topP * total));
  return (chance) => at(order, reaching(chance * kept));
}

export async function decode(reader: Reader, prompts: Prompt[], decoding: SamplingParams): Promise<Sampled[]> {
  if (prompts.some(({ earlier }) => earlier?.length)) missing("carrying");
  if (prompts.some(({ schema }) => schema)) missing("schema");
  const { samples, maxNewTokens, stopTokens, given } = decoding;
  try {
    const firsts = await reader.begin(prompts.map(({ tokens }) => tokens));
    const results = firsts.map((first) => ({
      samples: range(samples).map((): number[] => []),
      given: Float64Array.from(given, (tokens) => at(first, at(tokens, 0))),
    }));
    const longer = [...prompts.keys()].flatMap((row) =>
      given.flatMap((tokens, place) =>
        tokens.length > 1 ? { row, place, branch: samples + place, tokens: tokens.slice(0, -1) } : [],
      ),
    );
    for (const [piece, later] of (longer.length > 0 ? await reader.extend(longer) : []).entries()) {
      const { row, place } = at(longer, piece);
      const scores = at(results, row).given;
      scores[place] = at(scores, place) + sum(later.map((next, index) => at(next, at(at(given, place), index + 1))));
    }
    let live = firsts.flatMap((first, row) => {
      const choose = chooser(first, decoding);
      return range(samples).map((branch) => ({ row, branch, choose }));
    });
    for (let step = 0; ; step++) {
      const pieces = live.flatMap(({ row, branch, choose }) => {
        const token = choose(draw(at(prompts, row).seed, branch, step));
        at(at(results, row).samples, branch).push(token);
        return stopTokens.includes(token) || step + 1 >= maxNewTokens ? [] : { row, branch, tokens: [token] };
      });
      if (pieces.length === 0) return results;
      live = (await reader.extend(pieces)).map((next, piece) => ({
        ...at(pieces, piece),
        choose: chooser(at(next, 0), decoding),
      }));
    }
  } finally {
    reader.close();
  }
}
