// Chains that have learned nothing, in a market whose direction drifts.

import { mean, range } from "es-toolkit";
import { expect, test } from "vitest";
import { against, byPeriod } from "../../src/gain/pairs.js";
import { compareSkill, measuresOf } from "../../src/gain/stats/compare.js";
import { generator, phase, verdictOn } from "../helpers/predictions.js";

const UP_SHARES = { 2015: 0.62, 2016: 0.23, 2017: 0.81, 2018: 0.45 };
const timeline = Object.keys(UP_SHARES);

/** Each gives the chance of answering `up`. All but the last are blind to the text; that reads it as well as the control. */
const predictorsOf = (random, period) => [
  () => 0.5,
  () => UP_SHARES[period],
  () => Math.round(UP_SHARES[period]),
  (
    (answer) => () =>
      answer
  )(Math.round(random())),
  (
    (leaning) => () =>
      leaning
  )(random()),
  (label) => (label === "up" ? 0.7 : 0.3),
];

function chainOf(random, n) {
  const sets = timeline.map((evalSet) =>
    range(n).map((id) => ({ id, evalSet, filingDate: evalSet, label: random() < UP_SHARES[evalSet] ? "up" : "down" })),
  );
  const reads = random() < 0.25;
  const answers = (arm, period) => {
    const predictor = predictorsOf(random, period)[reads ? 5 : Math.floor(5 * random())];
    return sets.flat().map(({ id, evalSet, filingDate, label }) => {
      const answer = random() < predictor(label) ? "up" : "down";
      return {
        id,
        evalSet,
        filingDate,
        label,
        arm,
        run: 0,
        answer,
        reward: Number(answer === label),
        parsed: 1,
        pUp: 0.5,
        likelier: "up",
      };
    });
  };
  const stateless = answers("stateless", timeline[0]);
  const phases = timeline.slice(0, -1).map((period, position) => {
    const heldOut = [...answers("stateful", period), ...stateless];
    return phase(period, { heldOut, forward: heldOut.filter(({ evalSet }) => evalSet === timeline[position + 1]) });
  });
  return { timeline, phases };
}

test.each(
  [
    [25, 500],
    [50, 400],
    [500, 100],
  ].map(([n, chains]) => [n, process.env.GAINCHAIN_SLOW_TESTS ? 2000 : chains]),
)(
  "with %i rows a period, in %i chains, intervals cover zero and few gains are claimed",
  process.env.GAINCHAIN_SLOW_TESTS ? { timeout: 1_200_000 } : {},
  (n, chains) => {
    const random = generator(n);
    const covers = ({ interval: [low, high] }) => Number(low <= 0 && high >= 0);
    const [balanced, plain, claims] = [[], [], []];
    for (const _ of range(chains)) {
      const chain = chainOf(random, n);
      for (const [position, { heldOut }] of chain.phases.entries()) {
        const cells = [...byPeriod(against("stateless", heldOut)).values()];
        balanced.push(...cells.flatMap((pairs) => compareSkill(pairs, {}) ?? []).map(covers));
        if (position === 0) plain.push(covers(measuresOf(cells[2], {})));
      }
      const { finding, standouts } = verdictOn(chain);
      claims.push(Number(finding === "gain" || standouts.some(({ gain }) => gain > 0)));
    }
    const shares = { balanced: mean(balanced), plain: mean(plain), claims: mean(claims) };
    if (process.env.GAINCHAIN_SLOW_TESTS) console.log(n, shares);
    expect(shares.balanced).toBeGreaterThanOrEqual(0.93);
    expect(shares.claims).toBeLessThanOrEqual(0.06);
    // The same predictors do fool plain accuracy.
    expect(shares.plain).toBeLessThan(0.85);
  },
);
