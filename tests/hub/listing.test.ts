// Revisions, and what stands in for a listing that can't be had.
import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test, vi } from "vitest";
import { modelSource } from "../../src/hub/models.js";
import { InputError } from "../../src/support/errors.js";
import { cacheFolder } from "../../src/support/places.js";
import { mockHub, rateLimited } from "../helpers/mock-hub.js";
import { sendJson } from "../helpers/mock-server.js";
import { dataset, MODEL, model, plant, SHARDS, WEIGHTS, watchedJob } from "./helpers.js";

const names = (files) => files.map(({ path }) => basename(path));
const unavailable = (response) => sendJson(response, 503, {}, { "retry-after": "0.01" });

async function halfCached() {
  const hub = await mockHub("org/set", SHARDS);
  plant(hub, "datasets--org--set", { "data/0.jsonl": "zero" });
  return hub;
}

test.each([
  ["503", unavailable],
  ["429", (response) => rateLimited(response, 1)],
  ["dropped connection", (response) => response.destroy()],
])("one %s on the listing doesn't shrink a data set to its cached part", async (_, fail) => {
  const hub = await halfCached();
  let failures = 1;
  hub.before = (action, response) => action === "tree" && failures-- > 0 && fail(response);
  expect(names(await dataset("/data"))).toEqual(["0.jsonl", "1.jsonl"]);
});

test.each(["", "/data", "/data/*.jsonl"])("with no listing, the address ending in '%s' is refused", async (wanted) => {
  const hub = await halfCached();
  hub.before = (_, response) => unavailable(response);
  await expect(dataset(wanted)).rejects.toThrow(/Couldn't get org\/set.*503/);
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  await expect(dataset(wanted)).rejects.toThrow(/The list of org\/set's files isn't in.*prepare --fetch/);
});

test("a cached file that is named needs no listing", async () => {
  const hub = await halfCached();
  hub.close();
  const job = watchedJob();
  expect(names(await dataset("/data/0.jsonl", job))).toEqual(["0.jsonl"]);
  expect(job.warnings.at(-1)).toMatch(/Using the cached copy/);
});

test("the listing that huggingface_hub keeps serves offline, and shows what the cache lacks", async () => {
  const hub = await mockHub("org/set", SHARDS);
  const online = await dataset("/data");
  const kept = cacheFolder("hub/datasets--org--set", `${hub.main}.json`);
  const files = JSON.parse(readFileSync(kept, "utf8")).files.map(({ path, size, blob, inLfs }) => [
    path,
    inLfs ? { size, blob_id: hub.main, lfs_sha256: blob, lfs_size: size } : { size, blob_id: blob },
  ]);
  const trees = join(hub.home, "hub/datasets--org--set/trees");
  mkdirSync(trees);
  writeFileSync(
    join(trees, `${hub.main}.json`),
    JSON.stringify({ format_version: 1, files: Object.fromEntries(files) }),
  );
  renameSync(kept, `${kept}.gone`);
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  expect(await dataset("/data")).toEqual(online);
  renameSync(online[1].path, `${online[1].path}.gone`);
  await expect(dataset("/data")).rejects.toThrow(/A whole data\/1.jsonl of org\/set isn't in/);
});

test("one passing error neither costs a model its uncached tokenizer, nor keeps it at an old commit", async () => {
  const hub = await mockHub("org/tiny", MODEL);
  plant(hub, "models--org--tiny", { "config.json": "{}", "model.safetensors": WEIGHTS });
  const failed = new Set();
  hub.before = (action, response) => !failed.has(action) && failed.add(action) && unavailable(response);
  expect(readFileSync(join((await model()).folder, "tokenizer.json"), "utf8")).toBe(MODEL["tokenizer.json"]);
  failed.clear();
  hub.main = "b".repeat(40);
  hub.commits[hub.main] = MODEL;
  expect((await model()).revision).toBe(hub.main);
});

test("a model whose weights aren't cached isn't said to have none when the Hub is down", async () => {
  const hub = await mockHub("org/tiny", MODEL);
  plant(hub, "models--org--tiny", { "config.json": "{}" });
  hub.before = (_, response) => unavailable(response);
  await expect(model()).rejects.toThrow(/Couldn't get org\/tiny.*503/);
});

test("a cached model doesn't wait out a long rate limit", async () => {
  const hub = await mockHub("org/tiny", MODEL);
  const first = await model();
  hub.before = (_, response) => rateLimited(response, 280);
  const job = watchedJob();
  expect([await model(job), job.warnings]).toEqual([first, [expect.stringMatching(/429.*Using the cached copy/)]]);
});

test.each([
  ["refs/convert/parquet", "refs/convert/parquet"],
  ["refs%2Fconvert%2Fparquet", "refs/convert/parquet"],
  ["refs/pr/12", "refs/pr/12"],
  ["team%2fnext", "team/next"],
  ["v1.0+cleaned", "v1.0+cleaned"],
])("the revision %s is read, online and then offline", async (written, revision) => {
  const hub = await mockHub("org/set", SHARDS);
  const commit = "c".repeat(40);
  hub.refs[revision] = commit;
  hub.commits[commit] = { ...MODEL, "data/other.jsonl": "other" };
  const found = await dataset(`@${written}/data`);
  expect([names(found), found[0].dataset]).toEqual([["other.jsonl"], `org/set@${commit}`]);
  expect((await model(undefined, modelSource(`org/set@${written}`, hub.home))).revision).toBe(commit);
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  expect(await dataset(`@${written}`)).toEqual(found);
});

test("a revision that is no name in git is refused before any request", async () => {
  const hub = await mockHub("org/set", SHARDS);
  await expect(dataset("@..%2Fmain/data")).rejects.toThrow(InputError);
  expect(hub.requests).toEqual([]);
});

test("a SHA-256 repository is read, by branch and by commit", async () => {
  const hub = await mockHub("org/tiny", {});
  hub.main = "d".repeat(64);
  hub.commits[hub.main] = MODEL;
  const job = watchedJob();
  const { folder, revision } = await model(job);
  expect([revision, readFileSync(join(folder, "config.json"), "utf8"), job.warnings]).toEqual([hub.main, "{}", []]);
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  expect((await model(job, `org/tiny@${hub.main}`)).folder).toBe(folder);
});

test("an empty file is fetched, and a file listed with no hash isn't left out in silence", async () => {
  const hub = await mockHub("org/set", { "data/0.jsonl": "" });
  expect(readFileSync((await dataset("/data"))[0].path, "utf8")).toBe("");
  hub.before = (action, response) =>
    action === "tree" && sendJson(response, 200, [{ type: "file", path: "data/0.jsonl", size: 1 }]);
  await expect(dataset(`@${"b".repeat(40)}/data`)).rejects.toThrow(/lists "data\/0.jsonl" in org\/set without a valid/);
});
