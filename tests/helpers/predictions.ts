import { CONTROLS } from "../../src/evaluate/controls/registry.js";
import { WALK_FORWARD } from "../../src/gain/verdict/protocols.js";
import { verdictOf } from "../../src/gain/verdict/verdict.js";
import { walkForwardOf } from "../../src/gain/verdict/walk-forward.js";
import { predictionOf } from "../../src/tasks/scoring/predictions.js";
import { judge } from "../../src/tasks/scoring/scorer.js";

export const DIRECTION = { scorer: "label", labels: ["up", "down"] };

/** Lehmer's generator: quick, and the same on every run. */
export function generator(seed) {
  let state = 12345 + 7919 * seed;
  return () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
}

export function row(arm, id, label, output, { evalSet = "2016", pUp = 0.5, run = 0, ...truth } = {}) {
  const known = { id: String(id), label, filingDate: `${evalSet}-03-01`, trade: null, ...truth };
  const [outputs, scoring] = [[output].flat(), DIRECTION];
  const judged = outputs.map((own) => judge(scoring, own, label));
  return {
    ...predictionOf({ truth: known, outputs, judged, shares: [pUp, 1 - pUp] }, scoring.labels, evalSet, arm),
    run,
  };
}

const WORDS = { u: "up", d: "down", "?": "no idea" };

/** One letter a row: u, d, or ? for an answer that can't be parsed. */
export function rows(labels, ours, theirs, more = {}) {
  return Object.entries({ stateful: ours, stateless: theirs }).flatMap(([arm, said]) =>
    [...labels].map((label, id) =>
      row(arm, id, WORDS[label], WORDS[said[id]], typeof more === "function" ? more(id, arm) : more),
    ),
  );
}

export const phase = (period, parts) => ({
  name: `${period}-lora`,
  period,
  majority: "up",
  heldOut: [],
  forward: [],
  online: [],
  within: [],
  ...parts,
});

export function verdictOn(parts, inference = {}) {
  const chain = { protocol: WALK_FORWARD, controls: CONTROLS, ...parts };
  return verdictOf(chain, walkForwardOf(chain, inference), inference);
}
