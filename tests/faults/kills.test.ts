import { expect, test } from "vitest";
import { CHAINS, killTest } from "./kills.js";

test.for([
  ["filings", 4],
  ["methods", 3],
])("a chain of %s killed at random moments ends with the bytes of an unbroken one", async ([name, kills]) => {
  const chain = await CHAINS[name]({ restarts: kills });
  const { controller, kernel, differences, orphans } = await killTest({ chain, kills, seed: 1 });
  expect({ kills: controller + kernel, differences, orphans }).toEqual({ kills, differences: [], orphans: 0 });
});
