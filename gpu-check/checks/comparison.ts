// An engine under test beside one in float32 on the CPU, and how far apart they may be.
import { range, sum } from "es-toolkit";
import { withEngine } from "../../bench/setting.js";
import type { Engine } from "../../src/engines/contract.js";
import { type EngineSettings, engineSettings } from "../../src/engines/settings.js";
import { at } from "../../src/support/lists.js";
import type { Recorder, Workplace } from "../runner/part.js";
import { gaps, largest, type Numbers, relativeError, rms } from "./numbers.js";
import type { Tensors } from "./tensors.js";

const BF16_ROUNDING = 2 ** -8;

/**
 * `score` bounds the root mean square error of log-probabilities, and `gradient` each tensor's relative error.
 *
 * A pass through four layers rounds about 64 times in a row. The errors add up as a random walk does, to 8 roundings
 * of logits whose spread is about 1, and twice that is allowed. A gradient goes through twice as many, so √2 times as
 * much again. float32 gets about twice the test suite's limits, since a GPU sums in another order.
 */
export const LIMITS = {
  bfloat16: { score: 16 * BF16_ROUNDING, gradient: 24 * BF16_ROUNDING },
  float32: { score: 5e-5, gradient: 2e-4 },
};
/** FP8 keeps four bits of each factor, where bfloat16 keeps eight. Only training uses it, so scores are no looser. */
export const FP8_LIMITS = { score: LIMITS.bfloat16.score, gradient: 0.35 };
/** The worst of some thousand errors, in root mean squares. One wrong token shows here, and not in the mean. */
export const WORST_TO_TYPICAL = 5;

export interface Comparison {
  subject: Engine;
  /** float32 on the CPU: the path that the test suite holds to the reference. */
  exact: Engine;
  limits: (typeof LIMITS)["float32"];
  place: Workplace;
}

export function withExactEngine(work: (exact: Engine) => Promise<void>): Promise<void> {
  return withEngine(engineSettings.parse({ device: "cpu", precision: "float32", compile: "off" }), work);
}

export function withSubject(
  settings: Partial<EngineSettings> & { precision: keyof typeof LIMITS },
  { exact, place }: Pick<Comparison, "exact" | "place">,
  record: Recorder,
  work: (comparison: Comparison) => Promise<void>,
): Promise<void> {
  return withEngine(engineSettings.parse({ ...settings, device: place.device }), (subject) => {
    record.ranOn(subject.info);
    return work({ subject, exact, place, limits: LIMITS[settings.precision] });
  });
}

export function checkScores(record: Recorder, name: string, actual: Numbers, expected: Numbers, limit: number): void {
  const errors = gaps(actual, expected);
  record.atMost(`${name}, typical error`, rms(errors), limit);
  record.atMost(`${name}, worst error`, largest(errors), WORST_TO_TYPICAL * limit);
}

export function checkGradients(record: Recorder, actual: Tensors, expected: Tensors, limit: number): void {
  const names = [...new Set([...expected.keys(), ...actual.keys()])];
  const errors = names.map((name) => relativeError(actual.get(name) ?? [], expected.get(name) ?? []));
  record.atMost("gradients, worst tensor's relative error", largest(errors), limit);
  record.figure("worst gradient", names[errors.indexOf(largest(errors))]);
}

/** Both engines must hold the same model. `tokens` after the first `promptTokens` are scored through the cache. */
export async function checkDecoding(
  { subject, exact, limits }: Comparison,
  record: Recorder,
  tokens: Int32Array,
  promptTokens: number,
): Promise<void> {
  const prompt = tokens.subarray(0, promptTokens);
  const rest = [...tokens.subarray(promptTokens)];
  const given = [rest, rest.slice(0, 1), rest.slice(0, 7)];
  const greedy = { samples: 2, maxNewTokens: 24, temperature: 0, topP: 1, stopTokens: [], given };
  // So small a top-p leaves only the likeliest token, but goes through the sampler.
  for (const [name, decoding] of Object.entries({ greedy, sampled: { ...greedy, temperature: 1, topP: 1e-6 } })) {
    const prompts = [prompt.subarray(0, 9), prompt].map((promptTokens) => ({ tokens: promptTokens, seed: 1 }));
    const decoded = at(await subject.sample(prompts, decoding), 1);
    const continued = Int32Array.from([...prompt, ...at(decoded.samples, 1)]);
    const positions = Int32Array.from(range(decoding.maxNewTokens), (index) => promptTokens - 1 + index);
    const targets = { positions, tokens: continued.subarray(promptTokens) };
    const chosen = at(await exact.score([{ tokens: continued, targets }]), 0);
    const best = at(await exact.scoreTop([{ tokens: continued, positions }], 1), 0).logprobs;
    // Rounding may swap two tokens that are nearly tied, so tokens are judged by their scores.
    record.atMost(`${name} tokens, worst shortfall`, largest(gaps(chosen, best)), WORST_TO_TYPICAL * limits.score);
    if (decoding !== greedy) continue;

    const uncached = [...at(await exact.score([{ tokens }]), 0).subarray(promptTokens - 1)];
    const errors = given.map(
      ({ length }, index) => (at(decoded.given, index) - sum(uncached.slice(0, length))) / Math.sqrt(length),
    );
    record.atMost("cached scores, worst error over √tokens", largest(errors), WORST_TO_TYPICAL * limits.score);
  }
}
