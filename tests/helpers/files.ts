import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { packageFolder } from "../../src/support/places.js";

export const vectors = join(packageFolder, "tests", "vectors");
export const sharedFilings = join(packageFolder, "..", "shared", "filings");

export const scratch = () => mkdtempSync(join(process.env.GAINCHAIN_TEST_FOLDER ?? tmpdir(), "t-"));

export const text = (...path) => readFileSync(join(...path), "utf8");
export const json = (...path) => JSON.parse(text(...path));
export const lines = (...path) =>
  text(...path)
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

export function write(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === "string" || content instanceof Uint8Array ? content : JSON.stringify(content));
  return path;
}

export const writeLines = (path, rows) => write(path, rows.map((row) => `${JSON.stringify(row)}\n`).join(""));

export function flipLastByte(path) {
  const bytes = readFileSync(path);
  bytes[bytes.length - 1] ^= 1;
  writeFileSync(path, bytes);
}

/** The paths in a run's folder, less those through `latest`, which are a phase's over again. */
export const pathsIn = (run) =>
  readdirSync(run, { recursive: true }).filter((path) => !/(^|\/)latest(\/|$)/.test(path));

/** A hash of every file of a run that must not depend on how it was interrupted. Times are left out. */
export function fingerprint(run) {
  const timed = /^(run.json|kernel.log|progress.jsonl|slurm|report.html|charts\/cost.csv)|tfevents.0.gainchain$/;
  const files = pathsIn(run).filter((file) => statSync(join(run, file)).isFile() && !timed.test(file));
  // A phase's record holds a time only where it read its corpus once more after training.
  const hasTimes = (file) =>
    /(steps.jsonl|cost.json|candidates.json|stateless.json)$|^answers/.test(file) ||
    (file.endsWith("phase.json") && text(run, file).includes('"finishing"'));
  const content = (file) =>
    hasTimes(file)
      ? text(run, file).replace(/"(seconds|deviceSeconds|checksum)": ?[^,}\n]+/g, "")
      : file.startsWith(".gainchain")
        ? JSON.stringify(json(run, file).filter((own) => !["kernel.log", "progress.jsonl"].includes(own)))
        : readFileSync(join(run, file));
  return Object.fromEntries(
    files.sort().map((file) => [file, createHash("sha256").update(content(file)).digest("hex")]),
  );
}
