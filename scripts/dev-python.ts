// Makes .venv, which has the test oracles and linters.
import { join } from "node:path";
import { kernelFolder } from "../src/engines/torch/python.js";
import { packageFolder } from "../src/support/places.js";
import { layeredPython } from "./layered-python.js";

await layeredPython(join(packageFolder, ".venv"), join(kernelFolder, "requirements-dev.txt"));
