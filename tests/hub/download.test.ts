import { readFileSync, readlinkSync, realpathSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { locateModel } from "../../src/hub/models.js";
import { InputError, plan, resultOf, run } from "../../src/index.js";
import { finish, quietJob, sharedEngine } from "../helpers/engine.js";
import { json, text } from "../helpers/files.js";
import { filesIn, mockHub } from "../helpers/mock-hub.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyRecipe } from "../helpers/tiny-recipe.js";

const files = {
  ...filesIn(tinyModel({ sharded: true })),
  "pytorch_model.bin": "x",
  "modeling.py": "x",
  "onnx/model.onnx": "x",
  "spare.safetensors": "x",
};
const fetched = (job = quietJob()) => locateModel("org/tiny", job, { weights: true });

test("only the needed files of one commit arrive, in the standard cache, with progress", async () => {
  const hub = await mockHub("org/tiny", files);
  const events = [];
  const { folder, revision } = await fetched({ ...quietJob(), emit: (event) => events.push(event) });
  expect([folder, revision]).toEqual([join(hub.home, "hub/models--org--tiny/snapshots", hub.main), hub.main]);
  expect(hub.downloads().sort()).toEqual(Object.keys(files).slice(0, -4).sort());
  expect(text(folder, "../../refs/main")).toBe(hub.main);
  expect(readlinkSync(join(folder, "part-0.safetensors"))).toMatch(/^\.\.\/\.\.\/blobs\/[0-9a-f]{64}$/);
  expect(events).toContainEqual(
    expect.objectContaining({ task: "Downloading part-0.safetensors", done: files["part-0.safetensors"].length }),
  );
  await fetched();
  expect(hub.downloads()).toHaveLength(Object.keys(files).length - 4);
});

test("plan downloads no weights", async () => {
  const hub = await mockHub("org/tiny", files);
  await resultOf(plan(tinyRecipe({ model: "org/tiny" }).file));
  expect(hub.downloads()).toContain("tokenizer.json");
  expect(hub.downloads().join()).not.toContain(".safetensors");
});

test("a failed, a short and a corrupt download are each tried again, the short one from where it ended", async () => {
  const hub = await mockHub("org/tiny", files);
  const faults = {
    "part-0.safetensors": (_bytes, response) => response.writeHead(503).end(),
    "part-1.safetensors": (bytes, response) => response.end(bytes.subarray(0, 1000)),
    "tokenizer.json": (bytes, response) => response.end(bytes.toReversed()),
  };
  const names = Object.keys(faults);
  hub.intercept = (path, bytes, response) => faults[path]?.(bytes, response) && delete faults[path];
  const { folder } = await fetched();
  for (const name of names) expect(readFileSync(join(folder, name)).equals(files[name])).toBe(true);
  expect(hub.requests.filter(({ range }) => range)).toMatchObject([{ range: expect.stringMatching(/^bytes=1000-/) }]);
});

test("a short file in the cache is fetched again", async () => {
  await mockHub("org/tiny", files);
  const path = join((await fetched()).folder, "part-2.safetensors");
  truncateSync(realpathSync(path), 10);
  await fetched();
  expect(readFileSync(path).equals(files["part-2.safetensors"])).toBe(true);
});

test("HF_TOKEN is sent, and its absence named", async () => {
  const hub = await mockHub("org/tiny", files);
  Object.assign(hub, { access: "private", token: "hf_secret" });
  await expect(fetched()).rejects.toThrow(/401.*HF_TOKEN/);
  vi.stubEnv("HF_TOKEN", "hf_secret");
  expect((await fetched()).revision).toBe(hub.main);
});

test("HF_HUB_OFFLINE makes no request, and the cache also serves when the Hub is down", async () => {
  const hub = await mockHub("org/tiny", files);
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  await expect(fetched()).rejects.toThrow(InputError);
  vi.stubEnv("HF_HUB_OFFLINE", "0");
  const online = await fetched();
  const requests = hub.requests.length;
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  expect([await fetched(), hub.requests.length]).toEqual([online, requests]);
  vi.stubEnv("HF_HUB_OFFLINE", "0");
  hub.close();
  expect(await fetched()).toEqual(online);
});

test("a model with only pickled weights is refused", async () => {
  await mockHub("org/tiny", { "config.json": "{}", "pytorch_model.bin": "x" });
  await expect(fetched()).rejects.toThrow(/no safetensors weights/);
});

test("a run stays at its commit when main moves on", async () => {
  // Started first, while the cache that holds its Python is still the real one.
  await sharedEngine();
  const hub = await mockHub("org/tiny", files);
  const { recipe, out } = tinyRecipe({ model: "org/tiny" });
  const first = hub.main;
  await finish((options) => run({ ...recipe, phases: [lora(2015)] }, { ...options, out }));
  hub.main = "b".repeat(40);
  hub.commits[hub.main] = filesIn(tinyModel({ seed: 2 }));
  const { trained } = await finish((options) =>
    run({ ...recipe, phases: [lora(2015), lora(2016)] }, { ...options, out }),
  );
  expect([trained, json(out, "run.json").plan.model.revision]).toEqual([["2016-lora"], first]);
  expect(json(out, "phases/2015-lora/adapter/adapter_config.json").base_model_name_or_path).toBe("org/tiny");
});
