// Keeps a seeded chain on the release's course where rounding turns a token.
//
// The tiny model's thousand tokens are about equally likely, so among a chain's choices some fall within float32's
// rounding of the next token in rank. Which of the two is chosen then depends on the processor.
import { createHash } from "node:crypto";
import { isEqual } from "es-toolkit";

/** Log-probabilities differ between processors by up to a twentieth of this, late in a chain. */
const TIED_WITHIN = 1e-3;

/** Names all that a sample depends on besides the weights. */
function keyOf({ tokens, seed }, { temperature, topP }, branch) {
  const hash = createHash("sha256").update(JSON.stringify([[...tokens], seed, temperature, topP, branch]));
  return hash.digest("hex").slice(0, 10);
}

function withSamplesHandled(engine, handle) {
  async function sample(prompts, decoding, options) {
    const results = await engine.sample(prompts, decoding, options);
    for (const [row, { samples }] of results.entries()) {
      const asked = { prompt: prompts[row], decoding, options };
      for (const [branch, written] of samples.entries())
        samples[branch] = await handle(keyOf(prompts[row], decoding, branch), written, asked);
    }
    return results;
  }
  return { ...engine, sample };
}

/** Adds each sample to `record`. A key has one for each time that it was asked, in order. */
export function recordingSamples(engine, record) {
  return withSamplesHandled(engine, (key, written) => {
    record[key] = [...(record[key] ?? []), written];
    return written;
  });
}

/** Whether the two part at tokens that are neighbours in rank. A draw can fall between any such, but greedy needs a tie. */
async function partAtNearTie(engine, written, recorded, { prompt, decoding, options }, vocabulary) {
  const place = written.findIndex((token, index) => token !== recorded[index]);
  if (place < 0 || place >= recorded.length) return false;
  const tokens = Int32Array.of(...prompt.tokens, ...written.slice(0, place));
  const rows = [{ tokens, positions: Int32Array.of(tokens.length - 1) }];
  const [ranked] = await engine.scoreTop(rows, vocabulary, { ...options, onProgress: undefined });
  const ranks = [written, recorded].map((sample) => ranked.tokens.indexOf(sample[place]));
  const gap = Math.abs(ranked.logprobs[ranks[0]] - ranked.logprobs[ranks[1]]);
  return Math.abs(ranks[0] - ranks[1]) === 1 && (decoding.temperature > 0 || gap < TIED_WITHIN);
}

/**
 * Gives the recorded sample in place of one that parts from it at a near tie, and adds that one to `turned`. Any other
 * sample stays as it was written, and so fails the comparison with the release. It uses up `record`.
 */
export function settlingNearTies(engine, record, vocabulary, turned) {
  return withSamplesHandled(engine, async (key, written, asked) => {
    const recorded = record[key]?.shift() ?? written;
    if (isEqual(recorded, written) || !(await partAtNearTie(engine, written, recorded, asked, vocabulary)))
      return written;
    turned.push(written);
    return recorded;
  });
}
