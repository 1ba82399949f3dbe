import { execa } from "execa";
import { packageVersion } from "../../src/support/places.js";

const PACKAGES = ["torch", "transformers", "triton", "peft", "liger-kernel", "bitsandbytes"];
/** From their metadata, so that a package that fails on import is still named. */
const LIST = `
import importlib.metadata as m, json, sys
print(json.dumps({name: next((d.version for d in m.distributions(name=name)), None) for name in sys.argv[1:]}))`;

/** Null for what is missing. An interpreter that doesn't start is left for the parts to report. */
export async function versionsOf(python: string): Promise<Record<string, string | null>> {
  const packages = await execa(python, ["-c", LIST, ...PACKAGES], { timeout: 20_000 })
    .then(({ stdout }) => JSON.parse(stdout.split("\n").at(-1) ?? ""))
    .catch(() => ({}));
  return { gainchain: packageVersion, node: process.versions.node, ...packages };
}
