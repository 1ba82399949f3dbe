import { expect, test } from "vitest";
import { startFreshKernels } from "../helpers/shortcuts.js";
import { CHAINS, killTest } from "./kills.js";

startFreshKernels();

for (const [name, kills, tags] of [
  ["filings", 4, []],
  ["methods", 3, ["long"]],
]) {
  test(`a chain of ${name} killed at random moments ends with the bytes of an unbroken one`, { tags }, async () => {
    const chain = await CHAINS[name]({ restarts: kills });
    const { controller, kernel, differences, orphans } = await killTest({ chain, kills, seed: 1 });
    expect({ kills: controller + kernel, differences, orphans }).toEqual({ kills, differences: [], orphans: 0 });
  });
}
