// Runs pytest beside vitest, which gets this script's arguments. pytest's output follows vitest's.
import { execa } from "execa";
import { packageFolder } from "../src/support/places.js";

const options = { cwd: packageFolder, reject: false };
const env = { OMP_NUM_THREADS: "1", PYTHONDONTWRITEBYTECODE: "" };
const [pytest, vitest] = await Promise.all([
  execa(".venv/bin/python", ["-m", "pytest", "-q", "-rs"], { ...options, env, all: true }),
  execa("vitest", ["run", ...process.argv.slice(2)], { ...options, preferLocal: true, stdio: "inherit" }),
]);
console.log(pytest.all || pytest.shortMessage);
process.exitCode = pytest.failed || vitest.failed ? 1 : 0;
