// Cached decoding. All of a batch's prompts and branches keep their keys and values in one store for each layer.

import { range } from "es-toolkit";
import { at } from "../../support/lists.js";
import type { Reader } from "../in-process/decode.js";
import type { Span } from "./attention.js";
import { continueDocument, type FastState } from "./fast-weights.js";
import { distributions } from "./head.js";
import { type Tensor, tf } from "./library.js";
import { type Pack, type Run, runStack, startsOf } from "./stack.js";
import { constant } from "./tape.js";

/** A prompt or a branch: its spans in the KV cache, and each layer's fast weights. */
interface Sequence {
  spans: Span[];
  length: number;
  fast: FastState[];
}

export function readerFor(run: Run): Reader {
  const cache = new Map<string, Tensor>();
  const sequences = new Map<string, Sequence>();
  let cached = 0;

  async function read(
    pieces: { name: string; past: Sequence | undefined; tokens: ArrayLike<number> }[],
    isPrompt: boolean,
  ): Promise<Float32Array[][]> {
    const lengths = pieces.map(({ tokens }) => tokens.length);
    const starts = startsOf(lengths);
    const spansUpTo = (piece: number, count: number): Span[] => [
      ...(at(pieces, piece).past?.spans ?? []),
      [cached + at(starts, piece), cached + at(starts, piece) + count],
    ];
    const next = pieces.map(
      ({ past, tokens }, piece): Sequence => ({
        spans: spansUpTo(piece, tokens.length),
        length: (past?.length ?? 0) + tokens.length,
        fast: [],
      }),
    );
    const pack: Pack = {
      tokens: Int32Array.from(pieces.flatMap(({ tokens }) => Array.from(tokens))),
      positions: pieces.flatMap(({ past, tokens }) => range(tokens.length).map((index) => (past?.length ?? 0) + index)),
      visible: lengths.flatMap((length, piece) => range(length).map((index) => spansUpTo(piece, index + 1))),
      withCache(name, { tensor }) {
        const old = cache.get(name);
        const extended = tf.keep(old ? tf.concat([old, tensor], 1) : tf.clone(tensor));
        old?.dispose();
        cache.set(name, extended);
        return constant(extended);
      },
      fastOutput(_, layer, z, u, config, modules) {
        const activations = tf.split(z.tensor, [...lengths]);
        const targets = tf.split(u.tensor, [...lengths]);
        const outputs = pieces.map(({ past }, piece) => {
          const { output, state } = tf.tidy(() =>
            continueDocument(at(activations, piece), at(targets, piece), past?.fast[layer], config, modules),
          );
          for (const tensor of Object.values(state)) if (tensor) tf.keep(tensor);
          at(next, piece).fast[layer] = state;
          return output;
        });
        return constant(tf.concat(outputs));
      },
    };
    const wanted = isPrompt
      ? Int32Array.from(starts, (start, piece) => start + at(lengths, piece) - 1)
      : Int32Array.from(pack.tokens.keys());
    // Progress is counted in prompt tokens.
    const countingRun = isPrompt ? run : { ...run, pause: () => run.pause(0) };
    try {
      const logprobs = await runStack(pack, wanted, countingRun, (states) => distributions(states, countingRun));
      return lengths.map((length) => logprobs.splice(0, isPrompt ? 1 : length));
    } finally {
      cached += pack.tokens.length;
      for (const [piece, { name }] of pieces.entries()) {
        tf.dispose(sequences.get(name)?.fast);
        sequences.set(name, at(next, piece));
      }
    }
  }

  return {
    begin: async (prompts) =>
      (
        await read(
          prompts.map((tokens, row) => ({ name: `${row}`, past: undefined, tokens })),
          true,
        )
      ).flat(),
    extend: (pieces) =>
      read(
        pieces.map(({ row, branch, tokens }) => ({
          name: `${row}/${branch}`,
          past: sequences.get(`${row}/${branch}`) ?? sequences.get(`${row}`),
          tokens,
        })),
        false,
      ),
    close: () => tf.dispose([...cache.values(), ...[...sequences.values()].map(({ fast }) => fast)]),
  };
}
