// Makes .venv, which has the test oracles and linters.
import { realpath } from "node:fs/promises";
import { join } from "node:path";
import { kernelFolder } from "../src/engines/torch/python.js";
import { packageFolder } from "../src/support/places.js";
import { layeredPython } from "./layered-python.js";

const link = join(packageFolder, ".venv");
// Given a symbolic link, as worktrees that share one environment have, venv empties its target and then fails.
const environment = await realpath(link).catch(() => link);
await layeredPython(environment, join(kernelFolder, "requirements-dev.txt"));
