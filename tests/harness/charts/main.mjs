// `node main.mjs PROGRAM ARGUMENTS` runs the built command with blank charts.
import { register } from "node:module";
import { pathToFileURL } from "node:url";

process.argv.splice(1, 1);
const program = pathToFileURL(process.argv[1]);
// Most modules are loaded first, since with hooks in place each takes twice as long.
await import(new URL("../api/run.js", program).href);
register("./hooks.mjs", import.meta.url);
await import(program.href);
