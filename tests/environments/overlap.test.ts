// A held-out case that is also trained on would show recall as gain.
import { expect, test } from "vitest";
import { plan, resultOf } from "../../src/index.js";
import { problemsOf } from "../helpers/learning.js";
import { environmentRecipe } from "./helpers.js";

const withIds = (heldOut) =>
  environmentRecipe(
    `export default { open() {}, cases: (side) => (side === "train" ? [1, 2] : ${heldOut}).map((id) => ({ id })) };`,
    [{ method: "icl" }],
  );

test.for([
  [[], 1, /Dropped 1 row of one: held out, but also a training case/],
  [["data.overlap=report"], 2, /one has 1 held-out case that it also trains on/],
  [["data.allowOverlap=true"], 2, /one has 1 held-out case that it also trains on/],
])("with %j, %i of two held-out cases stay when one is trained on", async ([set, rows, warning]) => {
  const { data, warnings } = await resultOf(plan(withIds("[2, 3]").file, { set }));
  expect([data.files["one/eval.jsonl"].rows, warnings.join()]).toEqual([rows, expect.stringMatching(warning)]);
});

test("an environment that gives both sides the same cases is refused", async () => {
  expect(await problemsOf(withIds("[1, 2]"))).toMatch(/All its held-out cases are training cases.*allowOverlap/);
});
