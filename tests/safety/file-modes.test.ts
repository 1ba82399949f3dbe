// The umask alone decides who may read what a run writes.
import { chmodSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { gainchain } from "../helpers/command.js";
import { stageRecipe } from "../helpers/learning.js";

test("every file and folder of a run follows the umask, whatever the modes of its base", async () => {
  const documents = ["Sales rose in the spring, and fell again by the autumn.", "The pumps were sold, and valves too."];
  const chain = stageRecipe({
    stages: [{ name: "one", train: documents.map((text) => ({ text })), eval: [{ text: "Demand was steady." }] }],
    phases: [
      { stage: "one", method: "lora", rank: 1 },
      { stage: "one", method: "ttt", layers: [0], chunk: 4, carry: "period", corpus: "period" },
      { stage: "one", method: "cartridge", positions: 4, objective: "next-token", corpus: "period" },
    ],
  });
  for (const name of readdirSync(chain.recipe.model)) chmodSync(join(chain.recipe.model, name), 0o400);
  const former = process.umask(0o007);
  const child = gainchain(["run", chain.file, "--out", chain.out]);
  process.umask(former);
  expect(await child).toMatchObject({ exitCode: 0 });
  const paths = readdirSync(chain.out, { recursive: true });
  expect(paths.join()).toMatch(/fast-weights.safetensors/);
  expect(paths.join()).toMatch(/cartridge.safetensors/);
  const isOff = (found) => (found.mode & 0o777) !== (found.isFile() ? 0o660 : 0o770);
  expect(paths.filter((path) => isOff(statSync(join(chain.out, path))))).toEqual([]);
});
