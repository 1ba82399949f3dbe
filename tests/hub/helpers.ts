import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fetchDataset } from "../../src/hub/datasets.js";
import { locateModel } from "../../src/hub/models.js";

export const WEIGHTS = Buffer.from(Array.from({ length: 9000 }, (_, at) => at % 251));
export const MODEL = { "config.json": "{}", "tokenizer.json": '{"a":1}', "model.safetensors": WEIGHTS };
export const SHARDS = { "data/0.jsonl": "zero", "data/1.jsonl": "one", "README.md": "" };

/** A job that keeps its warnings. `onEvent` may stop it. */
export function watchedJob(onEvent = (_event, _stop) => {}) {
  const stopper = new AbortController();
  const stop = () => stopper.abort();
  const warnings = [];
  function emit(event) {
    if (event.type === "warning") warnings.push(event.message);
    onEvent(event, stop);
  }
  return { signal: stopper.signal, emit, warnings, stop };
}

export const model = (job = watchedJob(), source = "org/tiny") => locateModel(source, job, { weights: true });
export const dataset = (rest, job = watchedJob()) => fetchDataset(`hf://datasets/org/set${rest}`, "**/*.jsonl", job);

export function failureOf(promise) {
  return promise.then(
    () => Promise.reject(new Error("It should have failed")),
    (error) => error,
  );
}

/** Files in Hugging Face's cache, as its own tools leave them. */
export function plant(hub, folder, files) {
  const inSnapshot = Object.entries(files).map(([path, bytes]) => [`snapshots/${hub.main}/${path}`, bytes]);
  for (const [path, bytes] of [["refs/main", hub.main], ...inSnapshot]) {
    mkdirSync(dirname(join(hub.home, "hub", folder, path)), { recursive: true });
    writeFileSync(join(hub.home, "hub", folder, path), bytes);
  }
}
