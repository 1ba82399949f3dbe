import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { Display } from "../src/cli/display.js";
import { ensurePython } from "../src/engines/torch/python.js";
import { digest } from "../src/support/files/hash.js";

async function sitePackages(interpreter: string): Promise<string> {
  return (await execa(interpreter, ["-c", "import sysconfig; print(sysconfig.get_path('purelib'))"])).stdout;
}

/** An environment with more packages on top of the kernel's own, so that torch is installed once. Returns its interpreter. */
export async function layeredPython(environment: string, requirements: string): Promise<string> {
  const display = new Display();
  const kernelPython = await ensurePython({
    emit: (event) => display.show(event),
    signal: new AbortController().signal,
  });
  const python = join(environment, "bin", "python");
  const stamp = digest([kernelPython, await readFile(requirements, "utf8")]);
  if ((await readFile(join(environment, "ready"), "utf8").catch(() => "")) === stamp) return python;
  display.line(`Installing ${requirements} in ${environment}`);
  const loudly = execa({ stdio: "inherit" });
  await loudly(kernelPython, ["-m", "venv", "--clear", environment]);
  await writeFile(join(await sitePackages(python), "kernel.pth"), await sitePackages(kernelPython));
  await loudly(python, ["-m", "pip", "install", "--quiet", "--no-compile", "--requirement", requirements]);
  await writeFile(join(environment, "ready"), stamp);
  return python;
}
