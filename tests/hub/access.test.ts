// Gates, refusals, tokens and the HF_* variables.
import { existsSync, lstatSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { InputError } from "../../src/support/errors.js";
import { writeChecksummed } from "../../src/support/files/checksummed.js";
import { cacheFolder } from "../../src/support/places.js";
import { scratch } from "../helpers/files.js";
import { mockHub, refuse } from "../helpers/mock-hub.js";
import { sendJson, serve } from "../helpers/mock-server.js";
import { dataset, failureOf, MODEL, model, SHARDS, WEIGHTS, watchedJob } from "./helpers.js";

const SHARDED = {
  "config.json": "{}",
  "model.safetensors.index.json": JSON.stringify({ weight_map: { a: "model-00001.safetensors" } }),
  "model-00001.safetensors": WEIGHTS,
};
const gated = async (name, files) => Object.assign(await mockHub(name, files), { access: "gated", token: "hf_good" });

test.each([
  ["one file", MODEL, "model.safetensors"],
  ["shards", SHARDED, "model-00001.safetensors"],
])("a gated model of %s is said to be gated, and arrives once the token is set", async (_, files, weights) => {
  await gated("org/tiny", files);
  const error = await failureOf(model());
  expect([error instanceof InputError, error.message]).toEqual([
    true,
    expect.stringMatching(/org\/tiny is gated. Accept its licence.*No token was sent.*HF_TOKEN/),
  ]);
  vi.stubEnv("HF_TOKEN", "hf_stranger");
  await expect(model()).rejects.toThrow(/is gated.*is the one in HF_TOKEN/);
  vi.stubEnv("HF_TOKEN", "hf_good");
  expect(readFileSync(join((await model()).folder, weights))).toEqual(WEIGHTS);
});

test("a gated data set is said to be gated", async () => {
  await gated("org/set", SHARDS);
  await expect(dataset("/data")).rejects.toThrow(/org\/set is gated/);
});

/** Rewrites the kept listing as version 0.1.0 wrote it, with the files that `keep` lets through. */
async function asReleased(folder, commit, keep) {
  const path = cacheFolder("hub", folder, `${commit}.json`);
  const files = JSON.parse(readFileSync(path, "utf8")).files.filter(keep);
  await writeChecksummed(path, { files: files.map(({ path, size, blob }) => ({ path, size, blob })) });
}

test.each([MODEL, SHARDED])("a short listing that an earlier release kept is asked for again", async (files) => {
  const hub = await gated("org/tiny", files);
  vi.stubEnv("HF_TOKEN", "hf_good");
  await model();
  await asReleased("models--org--tiny", hub.main, ({ path }) => !path.endsWith(".safetensors"));
  vi.stubEnv("HF_HOME", scratch());
  const { folder } = await model();
  expect(readdirSync(folder).sort()).toEqual(Object.keys(files).sort());
});

test.each([
  ["with files in LFS", SHARDS, "/data"],
  ["of small files", { "data/0.csv": "a", "data/1.csv": "b" }, "/data/*.csv"],
])("a whole listing that an earlier release kept, %s, still serves offline", async (_, files, wanted) => {
  const hub = await mockHub("org/set", files);
  const online = await dataset(wanted);
  await asReleased("datasets--org--set", hub.main, () => true);
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  expect([online.length, await dataset(wanted)]).toEqual([2, online]);
});

test.each([
  [401, "GatedRepo", /is gated.*HF_TOKEN/],
  [403, "GatedRepo", /is gated/],
  [403, undefined, /config.json.*answered 403 \(No\).*HF_TOKEN/],
  [404, "EntryNotFound", /config.json.*answered 404 \(No\)\.$/],
])("a download refused with %i %s is bad input, and is asked for once", async (status, code, message) => {
  const hub = await mockHub("org/tiny", MODEL);
  hub.before = (action, response) => action === "resolve" && refuse(response, status, code, "No");
  const error = await failureOf(model());
  expect([error instanceof InputError, error.message, hub.downloads()]).toEqual([
    true,
    expect.stringMatching(message),
    ["config.json"],
  ]);
});

test("a refusal by the storage host isn't blamed on the token, and a fresh address is asked for", async () => {
  const hub = await mockHub("org/tiny", MODEL);
  hub.intercept = (path, _, response) =>
    path === "model.safetensors" && hub.storageRequests.length === 1 && response.writeHead(403).end();
  const job = watchedJob();
  await model(job);
  expect(job.warnings).toEqual([expect.stringContaining(`${hub.storageUrl} answered 403. Trying again.`)]);
});

test("a wrong name and a wrong revision are told apart", async () => {
  await mockHub("org/tiny", MODEL);
  await expect(model(undefined, "org/tinny")).rejects.toThrow(/answered 401.*Check the name/);
  await expect(model(undefined, "org/tiny@v9")).rejects.toThrow(/Invalid rev id: v9.*Check the revision/);
});

test("a mirror's own kind of token is sent to it, and not to the host that it redirects to", async () => {
  const hub = Object.assign(await mockHub("org/tiny", MODEL), { access: "private", token: "mirror.Token-1" });
  vi.stubEnv("HF_TOKEN", "mirror.Token-1\n");
  await model();
  expect(new Set(hub.requests.map(({ authorization }) => authorization))).toEqual(new Set(["Bearer mirror.Token-1"]));
  expect(hub.storageRequests.map(({ authorization }) => authorization)).toEqual([undefined]);
});

test("the token doesn't follow a listing's next page to another host", async () => {
  const hub = Object.assign(await mockHub("org/set", SHARDS), { token: "hf_good" });
  const seen = [];
  const other = await serve((request, response) => {
    seen.push(request.headers.authorization);
    sendJson(response, 200, []);
  });
  hub.before = (action, response) =>
    action === "tree" && sendJson(response, 200, [], { link: `<${other.url}/next>; rel="next"` });
  vi.stubEnv("HF_TOKEN", "hf_good");
  await expect(dataset("/data")).rejects.toThrow(/No file of/);
  expect(seen).toEqual([undefined]);
});

test("a refused token is named by its source, and never shown", async () => {
  const hub = await mockHub("org/tiny", MODEL);
  const path = join(scratch(), "secret");
  writeFileSync(path, "hf_revoked\n");
  vi.stubEnv("HF_TOKEN_PATH", path);
  await expect(model()).rejects.toThrow(`is the one in ${path}.`);
  vi.stubEnv("HUGGING_FACE_HUB_TOKEN", "hf_revoked");
  hub.before = (_, response) => refuse(response, 401, undefined, "hf_revoked is revoked");
  await expect(model()).rejects.toThrow(/\(\[token\] is revoked\).*is the one in HUGGING_FACE_HUB_TOKEN/);
  vi.stubEnv("HF_TOKEN", "“hf_pasted”");
  await expect(model()).rejects.toThrow(
    /^The token in HF_TOKEN has a space or a character that no token has. Copy it again.$/,
  );
});

test("a browser login is sent until it expires, and then only private repositories fail", async () => {
  const hub = Object.assign(await mockHub("org/tiny", MODEL), { access: "private", token: "hf_oauth_1" });
  const logIn = (seconds) =>
    writeFileSync(
      join(hub.home, "stored_tokens"),
      "[old]\nhf_token = hf_old\nexpires_at = 1\n\n[oauth-me]\nhf_token = hf_oauth_1\nrefresh_token = r\n" +
        `expires_at = ${Math.round(Date.now() / 1000) + seconds}\n`,
    );
  writeFileSync(join(hub.home, "token"), "hf_oauth_1");
  logIn(3600);
  await model();
  logIn(-3600);
  hub.token = "hf_renewed";
  await expect(model()).rejects.toThrow(/The login in .*token has expired: run "hf auth login"/);
  hub.access = "public";
  expect((await model()).revision).toBe(hub.main);
});

test("HF_HUB_DISABLE_IMPLICIT_TOKEN keeps the token from downloads", async () => {
  const hub = await mockHub("org/tiny", MODEL);
  vi.stubEnv("HF_TOKEN", "hf_revoked");
  vi.stubEnv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
  expect((await model()).revision).toBe(hub.main);
});

test.each([
  ["HF_HOME", "~/hf", "hf/hub"],
  ["HF_HOME", "$HOME/hf", "hf/hub"],
  // biome-ignore lint/suspicious/noTemplateCurlyInString: a shell's spelling
  ["HF_HUB_CACHE", "${HOME}/models", "models"],
])("%s=%s is expanded", async (variable, value, expected) => {
  const hub = await mockHub("org/tiny", MODEL);
  vi.stubEnv("HOME", hub.home);
  vi.stubEnv(variable, value);
  expect((await model()).folder).toBe(join(hub.home, expected, "models--org--tiny/snapshots", hub.main));
});

test("HF_HUB_DISABLE_SYMLINKS gives plain files, and leaves a blob that another snapshot links to", async () => {
  const hub = await mockHub("org/tiny", MODEL);
  const linked = (await model()).folder;
  hub.main = "b".repeat(40);
  hub.commits[hub.main] = { ...MODEL, "config.json": "{ }" };
  vi.stubEnv("HF_HUB_DISABLE_SYMLINKS", "1");
  const { folder } = await model();
  expect(readdirSync(folder).map((name) => lstatSync(join(folder, name)).isFile())).toEqual([true, true, true]);
  expect([folder, linked].map((own) => readFileSync(join(own, "model.safetensors")))).toEqual([WEIGHTS, WEIGHTS]);
  expect(readdirSync(join(folder, "../../blobs"))).toHaveLength(3);
});

test("TRANSFORMERS_OFFLINE counts as HF_HUB_OFFLINE, and a bad HF_ENDPOINT is refused", async () => {
  const hub = await mockHub("org/tiny", MODEL);
  vi.stubEnv("TRANSFORMERS_OFFLINE", "1");
  await expect(model()).rejects.toThrow(/TRANSFORMERS_OFFLINE is set/);
  vi.stubEnv("HF_HUB_OFFLINE", "0");
  vi.stubEnv("HF_ENDPOINT", hub.url.replace("http://", ""));
  await expect(model()).rejects.toThrow(/HF_ENDPOINT must be an address/);
  expect([hub.requests, existsSync(join(hub.home, "hub"))]).toEqual([[], false]);
});
