import { join } from "node:path";
import { execa } from "execa";
import { packageFolder } from "../../src/support/places.js";

/** What one of the scripts in tests/oracles answers. */
export async function oracle(name, request) {
  const python = join(packageFolder, ".venv", "bin", "python");
  const script = join(packageFolder, "tests", "oracles", `${name}.py`);
  const { stdout } = await execa(python, [script], { input: JSON.stringify(request), env: { HF_HUB_OFFLINE: "1" } });
  return JSON.parse(stdout);
}
