// Choices and gates on simulated validation rows.

import { mean, range } from "es-toolkit";
import { expect, test } from "vitest";
import { MARGINS, meets, probeHarm, validationHarm } from "../../src/gain/gate.js";
import { bestOf, isHopeless, overallMerit } from "../../src/gain/selection.js";
import { generator, phase, row, verdictOn } from "../helpers/predictions.js";

const UP_SHARES = { 2015: 0.62, 2016: 0.23, 2017: 0.81, 2018: 0.45 };
const timeline = Object.keys(UP_SHARES);
const slow = process.env.GAINCHAIN_SLOW_TESTS;

const normal = (random) => Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());
const losses = (evalSet, values) =>
  values.map((loss, id) => ({ id, evalSet, label: "", likelier: null, loss, reward: Math.exp(-loss), parsed: 1 }));

/** A model that has learned nothing: it leans one way, or reads the text just as well as every other. */
function modelOf(random, reads, sets) {
  const leaning = [0.5, 0, 1, random()][Math.floor(4 * random())];
  const answer = (label) => (random() < (reads ? (label === "up" ? 0.7 : 0.3) : leaning) ? "up" : "down");
  const answers = (side) =>
    timeline.map((evalSet, period) =>
      sets[side][period].map((label, id) => row("stateful", id, label, answer(label), { evalSet })),
    );
  return { validation: answers("validation"), heldOut: answers("heldOut") };
}

function chainOf(random, n) {
  const labels = (count) =>
    timeline.map((period) => range(count).map(() => (random() < UP_SHARES[period] ? "up" : "down")));
  const [sets, reads] = [{ validation: labels(Math.ceil(n / 2)), heldOut: labels(n) }, random() < 0.25];
  const stateless = modelOf(random, reads, sets);
  const control = stateless.heldOut.flat().map((own) => ({ ...own, arm: "stateless" }));
  let [state, refused] = [stateless, 0];
  const phases = timeline.slice(0, -1).map((period, position) => {
    const validated = ({ validation }) => ({ current: validation[position], earlier: validation.slice(0, position) });
    const candidates = range(3).map(() => modelOf(random, reads, sets));
    const { model } = bestOf(candidates.map((model) => ({ model, merit: overallMerit(validated(model), "reward") })));
    if (validationHarm(validated(model), validated(state), 0.1)) refused++;
    else state = model;
    const heldOut = [...state.heldOut.flat(), ...control];
    return phase(period, { heldOut, forward: heldOut.filter(({ evalSet }) => evalSet === timeline[position + 1]) });
  });
  return { timeline, phases, refused };
}

test.each([25, 50, 200].map((n) => [n, slow ? 2000 : Math.round(7500 / n)]))(
  "with choice and gate on, and %i rows a period, few of %i chains that learn nothing claim a gain or refuse a phase",
  slow ? { timeout: 1_200_000 } : {},
  (n, count) => {
    const random = generator(n);
    const outcomes = range(count).map(() => {
      const chain = chainOf(random, n);
      const { finding, standouts } = verdictOn(chain);
      return [Number(finding === "gain" || standouts.some(({ gain }) => gain > 0)), chain.refused / 3];
    });
    const [claims, refusals] = [0, 1].map((place) => mean(outcomes.map((own) => own[place])));
    if (slow) console.log(n, { claims, refusals });
    expect(claims).toBeLessThanOrEqual(0.05);
    expect(refusals).toBeLessThanOrEqual(0.05);
  },
);

test.each([3, 8, 40])("on %i losses a period, noise seldom shuts the gate, and a real rise does", (n) => {
  const random = generator(n);
  const shareRefused = (rise) =>
    mean(
      range(500).map(() => {
        const state = (shift) => ({
          current: losses(
            "c",
            range(n).map(() => 3 + 0.3 * normal(random)),
          ),
          earlier: ["a", "b"].map((period) =>
            losses(
              period,
              range(n).map(() => 3 + shift + 0.3 * normal(random)),
            ),
          ),
        });
        return Number(validationHarm(state(rise), state(0), 0.05) !== null);
      }),
    );
  expect(shareRefused(0)).toBeLessThan(0.04);
  expect(shareRefused(n < 8 ? 2.5 : 0.6)).toBeGreaterThan(0.95);
});

/** Losses that differ from 3 nats by `shift`, and by noise. */
const noisy = (random, evalSet, n, shift = 0) =>
  losses(
    evalSet,
    range(n).map(() => 3 + shift + 0.3 * normal(random)),
  );

const shareOf = (isRefused) => mean(range(slow ? 2000 : 200).map(() => Number(isRefused())));

test("with one row a period, the pool seldom shuts the gate on noise, and does on a real rise", () => {
  const random = generator(1);
  const state = (shift) => ({
    current: noisy(random, "now", 1, shift),
    earlier: range(11).map((period) => noisy(random, String(period), 1, shift)),
  });
  const [noise, rise] = [0, 0.6].map((shift) => shareOf(() => validationHarm(state(shift), state(0), 0.05) !== null));
  if (slow) console.log("one row a period", { noise, rise });
  expect(noise).toBeLessThan(0.05);
  expect(rise).toBeGreaterThan(0.95);
});

test("probes seldom veto on noise", () => {
  const random = generator(2);
  const answers = () => range(300).map((id) => ({ id, evalSet: "general", label: "", likelier: null, parsed: 1 }));
  const byReward = () => answers().map((answer) => ({ ...answer, reward: Number(random() < 0.6) }));
  const probeOf = (answered, margin) => ({ trained: answered(), incoming: answered(), base: answered(), margin });
  const vetoed = shareOf(() => !!probeHarm([probeOf(byReward, 0.1), probeOf(() => noisy(random, "text", 20), 0.05)]));
  if (slow) console.log("two probes", { vetoed });
  expect(vetoed).toBeLessThan(0.05);
});

test.each([0, 30, 60])(
  "on the general probe, with %i answers newly right, a loss of 0.15 is vetoed and 0.05 isn't",
  (won) => {
    const answers = (isRight) =>
      range(300).map((id) => ({
        id,
        evalSet: "general",
        label: "",
        likelier: null,
        parsed: 1,
        reward: Number(isRight(id)),
      }));
    const base = answers((id) => id < 159);
    const losing = (share) => answers((id) => id >= won + Math.round(300 * share) && id < 159 + won);
    const against = (incoming, trained) => probeHarm([{ base, incoming, trained, margin: MARGINS.reward }])?.against;
    expect([against(base, losing(0.05)), against(losing(0.02), losing(0.05))]).toEqual([undefined, undefined]);
    expect([against(base, losing(0.15)), against(losing(0.08), losing(0.15))]).toEqual(["incoming", "base"]);
  },
);

test("a probe vetoes ruin on any rows, and small harms once they add up, but not a recovery", () => {
  const at = (loss, n) => losses("probe", Array(n).fill(loss));
  const against = (base, incoming, trained, n = 10) =>
    probeHarm([{ base: at(base, n), incoming: at(incoming, n), trained: at(trained, n), margin: 0.2 }])?.against;
  expect(against(0.08, 0.08, 2.85, 1)).toBe("incoming");
  expect([against(1, 1, 1.15), against(1, 1.15, 1.3), against(1, 1.5, 1.4)]).toEqual([undefined, "base", undefined]);
});

test.each([3, 8, 40])("on %i rows, a real gain is seldom refused, and luck is seldom a clear gain", (n) => {
  const random = generator(n);
  const state = (shift) => ({ current: noisy(random, "now", n, shift), earlier: [], losses: [] });
  const refused = shareOf(() => !meets("gain", state(-0.6), state(0)));
  const lucky = shareOf(() => meets("clear-gain", state(0), state(0)));
  if (slow) console.log(n, { refused, lucky });
  expect(Math.max(refused, lucky)).toBeLessThan(0.05);
  const same = state(0);
  expect(meets("gain", same, same)).toBe(false);
});

test("a sure loss within the margin passes, and a candidate that starts badly but recovers is kept", () => {
  const state = (loss) => ({
    current: losses(
      "a",
      range(20).map((id) => loss + id * 1e-4 * loss),
    ),
    earlier: [],
  });
  expect([0.04, 0.06].map((rise) => validationHarm(state(3 + rise), state(3), 0.05)?.periods)).toEqual([
    undefined,
    ["a"],
  ]);
  const hopeless = (merits, lead) =>
    isHopeless(
      merits.map((merit, place) => ({ step: place + 1, merit })),
      8,
      { by: "loss", incoming: -3, lead },
    );
  expect([hopeless([-9], 1), hopeless([-9, -2], 1), hopeless([-9, -8], -Infinity)]).toEqual([false, false, true]);
  expect([hopeless([-3, -3, -3], 1), hopeless([-3, -3, -3, -2.95], 1), hopeless([-3, -3, -3, -2.95], 0.2)]).toEqual([
    false,
    true,
    false,
  ]);
});
