// Makes .venv: the test oracles and linters, on top of the kernel's own environment so that torch is installed once.
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { Display } from "../src/cli/display.js";
import { ensurePython, kernelFolder } from "../src/engines/torch/python.js";
import { digest } from "../src/support/hash.js";
import { packageFolder } from "../src/support/places.js";

const display = new Display();
const kernelPython = await ensurePython({ emit: (event) => display.show(event), signal: new AbortController().signal });
const environment = join(packageFolder, ".venv");
const python = join(environment, "bin", "python");
const requirements = join(kernelFolder, "requirements-dev.txt");
const stamp = digest([kernelPython, await readFile(requirements, "utf8")]);

async function sitePackages(interpreter: string): Promise<string> {
  return (await execa(interpreter, ["-c", "import sysconfig; print(sysconfig.get_path('purelib'))"])).stdout;
}

if ((await readFile(join(environment, "ready"), "utf8").catch(() => "")) !== stamp) {
  display.line(`Setting up the test tools in ${environment}`);
  const loudly = execa({ stdio: "inherit" });
  await loudly(kernelPython, ["-m", "venv", "--clear", environment]);
  await writeFile(join(await sitePackages(python), "kernel.pth"), await sitePackages(kernelPython));
  await loudly(python, ["-m", "pip", "install", "--quiet", "--no-compile", "--requirement", requirements]);
  await writeFile(join(environment, "ready"), stamp);
}
