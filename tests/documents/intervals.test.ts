import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { against } from "../../src/gain/pairs.js";
import { compareSkill } from "../../src/gain/stats/compare.js";

/** The width of the interval on 60 questions, where every other document is known whole and the rest not at all. */
function widthWith(documents, clusterBy) {
  const rows = range(60).flatMap((index) => {
    const row = { id: `q${index}`, evalSet: "2019", run: 0, label: "x", likelier: null, parsed: 1 };
    const asked = { ...row, document: `d${index % documents}` };
    return [
      { ...asked, arm: "stateful", reward: index % 2 },
      { ...asked, arm: "stateless", reward: 0 },
    ];
  });
  const [low, high] = compareSkill(against("stateless", rows), { clusterBy }).interval;
  return high - low;
}

test("intervals are clustered by document, where there are enough documents", () => {
  expect(widthWith(10, "company")).toBeGreaterThan(2 * widthWith(10, "row"));
  expect(widthWith(2, "company")).toBe(widthWith(2, "row"));
});
