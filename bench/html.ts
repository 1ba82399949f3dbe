// npm run bench:html -- FILE…
// Reads HTML filings on one thread, into text and items, and has edgartools read the same files.
import { existsSync, statSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { range, sum } from "es-toolkit";
import { execa } from "execa";
import { cacheFolder } from "../src/support/places.js";
import { bytes, counted, table } from "../src/support/words.js";
import { readDocument } from "../src/tasks/filings/documents/document.js";

const ROUNDS = 5;
const PEER = "edgartools==5.62.1";

async function peerPython(): Promise<string> {
  const environment = cacheFolder("bench-edgartools");
  const python = join(environment, "bin", "python");
  if (!existsSync(python)) await execa("python3", ["-m", "venv", environment]);
  await execa(python, ["-m", "pip", "install", "--quiet", PEER], { stderr: "inherit" });
  return python;
}

const files = process.argv.slice(2);
if (files.length === 0) throw new Error("Name some 10-Ks in HTML or inline XBRL, as EDGAR serves them.");
const python = await peerPython();

const seconds: number[] = [];
for (const _ of range(ROUNDS)) {
  const startedAt = performance.now();
  for (const file of files) await readDocument(file, "utf-8");
  seconds.push((performance.now() - startedAt) / 1000);
}
const script = join(import.meta.dirname, "peers", "edgartools_html.py");
const peer = JSON.parse((await execa(python, [script, String(ROUNDS), ...files])).stdout);

const size = sum(files.map((file) => statSync(file).size));
const best = Math.min(...seconds);
const row = (name: string, taken: number): string[] => [
  name,
  (size / 1e6 / taken).toFixed(1),
  (taken / best).toFixed(1),
];
console.log(`${counted(files.length, "file")}, ${bytes(size)}, best of ${ROUNDS} rounds, on ${cpus()[0]?.model}\n`);
console.log(
  table([
    ["reader", "MB/s", "time, relative"],
    row("gainchain, text and items", best),
    row("gainchain, its first round", seconds[0] ?? best),
    row(`edgartools ${peer.version}, text`, peer.textSeconds),
    row(`edgartools ${peer.version}, text and items`, peer.itemsSeconds),
  ]),
);
