import { expect, test } from "vitest";
import { killTest } from "./kills.js";

test("a chain killed at random moments ends with the bytes of an unbroken one", async () => {
  const { controller, kernel, differences, orphans } = await killTest({ kills: 4, seed: 1 });
  expect({ kills: controller + kernel, differences, orphans }).toEqual({ kills: 4, differences: [], orphans: 0 });
});
