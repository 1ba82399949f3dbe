import { expect, test } from "vitest";
import { CONTROLS } from "../../src/evaluate/controls/registry.js";
import { addedByPhase, gainsOver, retainedStages } from "../../src/gain/measures/changes.js";
import { LEARNED } from "../../src/gain/verdict/protocols.js";
import { fastWeightsFigure, fastWeightsPoint } from "../../src/report/fast-weights.js";
import { phasePoint } from "../../src/report/summary/run.js";
import { retentionPoints } from "../../src/report/summary/stages.js";
import { phase, rows, verdictOn } from "../helpers/predictions.js";

const LABELS = "ud".repeat(30);
const [RIGHT, CHANCE, WRONG] = [LABELS, "uudd".repeat(15), "du".repeat(30)];

/** Each state is what it says on the stages one and two, where the stateless model says `stateless`. */
function chainOf(states, stateless = CHANCE) {
  const timeline = ["one", "two"];
  const phases = states.map((said, place) =>
    phase(timeline[place], {
      heldOut: timeline.flatMap((evalSet, own) => rows(LABELS, said[own], stateless, { evalSet })),
    }),
  );
  return { protocol: LEARNED, controls: CONTROLS, timeline, phases };
}

test("what the phases add sums to the last state's gain, and a collapse isn't said to help", () => {
  const added = addedByPhase(
    chainOf([
      [RIGHT, CHANCE],
      [RIGHT, RIGHT],
    ]),
    {},
  );
  expect(added).toMatchObject([
    { gain: 0.25, helped: true },
    { gain: 0.25, helped: true },
  ]);
  const collapsed = "u".repeat(60);
  expect(addedByPhase(chainOf([[collapsed, collapsed]], WRONG), {})).toMatchObject([{ gain: 0.5, helped: false }]);
});

test("a stage is said to be forgotten only if it fell since it was learned", () => {
  const said = (last) =>
    retentionPoints(
      {
        retained: retainedStages(
          chainOf([
            [RIGHT, CHANCE],
            [last, RIGHT],
          ]),
          {},
        ),
      },
      "stage",
    )[0].text;
  expect(said(CHANCE)).toMatch(/^The stage one has been forgotten.* from 1.00 to 0.50\.$/);
  expect(said(RIGHT)).toMatch(/^No forgetting beyond noise shows on one/);
});

test("the phase that added most, or did most harm, is set beside one that is within noise of it", () => {
  const said = (...gains) =>
    phasePoint({
      phases: gains.map((gain, place) => ({
        name: "abc"[place],
        added: { gain, interval: [gain - 0.1, gain + 0.1], helped: gain > 0.1 },
      })),
    })[0].text;
  expect(said(0.19, -0.05, 0.09)).toMatch(/^a added most.* the chain started from.* within noise of c, at \+0.09/);
  expect(said(0.15, 0.5)).toMatch(/^b added most.* the state before it, on all held-out rows\.$/);
  expect(said(0.6, -0.2, -0.3)).toMatch(/rows\. c did most harm: -0.30 .* within noise of b/);
});

test("a drift says whether the chain recovered once it trained on that period", () => {
  const on = (evalSet, said) => rows(LABELS, said, CHANCE, { evalSet });
  const first = phase("2015", { heldOut: [...on("2015", RIGHT), ...on("2016", CHANCE)], forward: on("2016", CHANCE) });
  const noteAfter = (...said) => {
    const phases = [first, ...said.map((answers) => phase("2016", { heldOut: on("2016", answers) }))];
    return verdictOn({ timeline: ["2015", "2016"], phases }).notes.find((note) => note.startsWith("Drift in 2016"));
  };
  expect(noteAfter(RIGHT)).toMatch(/The chain recovered: with 2016-lora, .* from 0.50 to 1.00\.$/);
  expect(noteAfter(CHANCE)).toMatch(/No recovery shows beyond noise/);
  expect(noteAfter()).not.toMatch(/recover/);
});

test("the opening says of each checkpoint whether its fast weights helped", () => {
  const phases = Object.entries({ a: [RIGHT, CHANCE], b: [CHANCE, RIGHT], c: [RIGHT, RIGHT] }).map(
    ([evalSet, [on, off]]) => ({
      name: evalSet,
      heldOut: rows(LABELS, on, off, { evalSet }).map((row) =>
        row.arm === "stateless" ? { ...row, arm: "fast-weights-off" } : row,
      ),
    }),
  );
  const chain = { timeline: ["a", "b", "c"], phases: [phase("plain", {}), ...phases] };
  const [{ text }] = fastWeightsPoint({ fastWeights: gainsOver("fast-weights-off", chain, {}) });
  expect(text).toMatch(/^They helped a at \+0.50 .* did harm to b at -0.50 .* no difference beyond noise to c at/);
  expect(fastWeightsPoint({})).toEqual([]);
});

test("the chart of fast weights has Student's intervals, and counts only the tokens that they can affect", () => {
  const stretch = (start, documents, tokens, lossFastWeightsOff, standardError) => ({
    ...{ start, end: start + 8, documents, tokens },
    ...{ loss: 4, lossFastWeightsOff, standardError },
  });
  const positions = [stretch(0, 8, 64, 4, 0), stretch(8, 8, 31, 4.5, 0.1), stretch(16, 1, 2, 9, null)];
  const { title, rows: points } = fastWeightsFigure("ttt", { chunk: 8, positions });
  expect(title).toContain("31 tokens of 8 held-out texts");
  // The 97.5% quantile of t with 7 degrees of freedom is 2.3646.
  expect(points).toMatchObject([{ end: 16, low: expect.closeTo(0.26354, 4), high: expect.closeTo(0.73646, 4) }]);
});
