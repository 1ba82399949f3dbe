import { expect, test } from "vitest";
import { CONTROLS } from "../../src/evaluate/controls/registry.js";
import { addedByPhase, retainedStages } from "../../src/gain/measures/changes.js";
import { LEARNED } from "../../src/gain/verdict/protocols.js";
import { retentionPoints } from "../../src/report/summary/stages.js";
import { phase, rows } from "../helpers/predictions.js";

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
    retentionPoints({
      retained: retainedStages(
        chainOf([
          [RIGHT, CHANCE],
          [last, RIGHT],
        ]),
        {},
      ),
    })[0].text;
  expect(said(CHANCE)).toMatch(/^The stage one has been forgotten.* from 1.00 to 0.50\.$/);
  expect(said(RIGHT)).toMatch(/^No forgetting beyond noise shows on one/);
});
