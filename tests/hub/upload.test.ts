import { randomBytes } from "node:crypto";
import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { upload } from "../../src/hub/upload.js";
import { InputError, StoppedError } from "../../src/support/errors.js";
import { scratch } from "../helpers/files.js";
import { rateLimited, refuse } from "../helpers/mock-hub.js";
import { sendJson } from "../helpers/mock-server.js";
import { mockUploads } from "../helpers/mock-uploads.js";
import { failureOf, WEIGHTS, watchedJob } from "./helpers.js";

function weights(bytes = WEIGHTS, size = bytes.length) {
  const path = join(scratch(), "odd #name%.safetensors");
  writeFileSync(path, bytes);
  truncateSync(path, size);
  return { "model.safetensors": { path } };
}

const pushed = (files = weights(), job = watchedJob()) => upload("lab/chain", files, false, job);

test("a file of over 4 GiB is declared at its size, and a stop ends its hashing", async () => {
  const hub = await mockUploads("lab/chain");
  const job = watchedJob();
  hub.before = (action) => void (action.includes("preupload") && setTimeout(job.stop, 500));
  await expect(pushed(weights(WEIGHTS, 4_976_698_672), job)).rejects.toThrow(StoppedError);
  expect(hub.declared).toEqual({ "model.safetensors": 4_976_698_672 });
});

test("a file of over 4 GiB is sent whole, in little memory", { tags: ["long"], timeout: 600_000 }, async () => {
  const hub = await mockUploads("lab/chain");
  const size = 2 ** 32 + 1000;
  const before = process.memoryUsage.rss();
  let [received, most] = [0, before];
  hub.before = (action, request, response) => {
    if (action.includes("/commit/") || action === "POST /complete") return sendJson(response, 200, {});
    if (action !== "PUT /part") return false;
    request.on("data", ({ length }) => {
      received += length;
    });
    return request.on("end", () => {
      most = Math.max(most, process.memoryUsage.rss());
      response.writeHead(200, { etag: "part" }).end();
    });
  };
  await pushed(weights(WEIGHTS, size));
  expect([received, hub.storageRequests.length, Object.values(hub.declared)]).toEqual([size, 5, [size, size]]);
  expect(most - before).toBeLessThan(1e9);
});

test("a file arrives whole in parts, and storage never sees the token", async () => {
  const hub = Object.assign(await mockUploads("lab/chain"), { partBytes: 4000, token: "mirror-token" });
  vi.stubEnv("HF_TOKEN", "mirror-token");
  expect(await pushed()).toEqual({ url: `${hub.url}/lab/chain`, isPrivate: true });
  expect(hub.files["model.safetensors"]).toEqual(WEIGHTS);
  expect(hub.storageRequests.map(({ authorization }) => authorization)).toEqual([undefined, undefined, undefined]);
});

test("Xet gets the file with its own token, though it answers 404 for a chunk that it lacks", async () => {
  const hub = await mockUploads("lab/chain");
  const header = {
    "X-Xet-Cas-Url": hub.storageUrl,
    "X-Xet-Access-Token": "xet-token",
    "X-Xet-Token-Expiration": String(Math.round(Date.now() / 1000) + 3600),
  };
  const asked = [];
  hub.before = (action, request, response) => {
    if (action.includes("/commit/")) return sendJson(response, 200, {});
    if (action.endsWith("/batch")) {
      return request.on("data", (body) => {
        const actions = { upload: { href: `${hub.url}/xet-write-token`, header } };
        const objects = JSON.parse(body).objects.map((own) => ({ ...own, actions }));
        sendJson(response, 200, { transfer: "xet", objects });
      });
    }
    if (action !== "PUT /part") return false;
    asked.push([request.url.split("/")[2], request.headers.authorization]);
    return request.resume().on("end", () => sendJson(response, request.method === "GET" ? 404 : 200, {}));
  };
  await pushed(weights(randomBytes(300_000)));
  expect(asked).toEqual(["chunks", "xorbs", "shards"].map((kind) => [kind, "Bearer xet-token"]));
});

test("a token that may write to the repository, but not create one, is enough once it exists", async () => {
  const hub = Object.assign(await mockUploads("lab/chain"), { mayCreate: false });
  await expect(pushed()).rejects.toThrow(/403 \(You don't have the rights to create.*the one in HF_TOKEN/);
  hub.visibility = "private";
  await pushed();
  expect([hub.commits, hub.requests.filter((action) => action.endsWith("create")).length]).toEqual([1, 1]);
});

test("a public repository that someone makes at the same moment gets nothing", async () => {
  const hub = await mockUploads("lab/chain");
  hub.before = (action) => void (action.endsWith("create") && Object.assign(hub, { visibility: "public" }));
  await expect(pushed()).rejects.toThrow(/exists and is public/);
  expect(hub.declared).toEqual({});
});

test("a token that may only read, and a commit that the Hub rejects, fail at once with its reason", async () => {
  const hub = Object.assign(await mockUploads("lab/chain"), { mayWrite: false });
  const job = watchedJob();
  const error = await failureOf(pushed(weights(), job));
  expect([error instanceof InputError, error.message]).toEqual([true, expect.stringContaining("use a write token")]);
  hub.mayWrite = true;
  hub.before = (action, _, response) => action.includes("/commit/") && refuse(response, 400, undefined, "Bad card");
  await expect(pushed(weights(), job)).rejects.toThrow(
    `Couldn't upload lab/chain to ${hub.url}: it answered 400 (Bad card).`,
  );
  expect(job.warnings).toEqual([]);
});

test("a rate limit on the commit is waited out, and the weights aren't sent again", async () => {
  const hub = await mockUploads("lab/chain");
  let limits = 1;
  hub.before = (action, _, response) => action.includes("/commit/") && limits-- > 0 && rateLimited(response, 1);
  const job = watchedJob();
  await pushed(weights(), job);
  expect([hub.commits, hub.storageRequests.length, job.warnings]).toEqual([
    1,
    1,
    [expect.stringMatching(/Waiting 1s/)],
  ]);
});

test("parts that fail together are sent again", async () => {
  const hub = Object.assign(await mockUploads("lab/chain"), { partBytes: 1000, failures: 3 });
  await pushed();
  expect(hub.files["model.safetensors"]).toEqual(WEIGHTS);
});

test("an upload that stalls times out, gives way to a stop, and can be made again", async () => {
  const hub = Object.assign(await mockUploads("lab/chain"), { partBytes: 1000 });
  const job = watchedJob();
  hub.before = (action) => action === "PUT /part" && setTimeout(job.stop, 20);
  await expect(pushed(weights(), job)).rejects.toThrow(StoppedError);
  vi.stubEnv("GAINCHAIN_TIMEOUT", "1");
  await expect(pushed()).rejects.toThrow(/Couldn't upload lab\/chain .*nothing was sent or received for 1 second/);
  vi.stubEnv("GAINCHAIN_TIMEOUT", "");
  hub.before = () => false;
  await pushed();
  expect([hub.commits, hub.files["model.safetensors"]]).toEqual([1, WEIGHTS]);
});

test("a slow upload that keeps moving outlasts the time-out", async () => {
  const hub = await mockUploads("lab/chain");
  async function sip(request, response) {
    const until = performance.now() + 3000;
    for await (const _ of request) if (performance.now() < until) await sleep(5);
    response.end();
  }
  hub.before = (action, request, response) =>
    action === "PUT /part" ? sip(request, response) : action.includes("/commit/") && sendJson(response, 200, {});
  vi.stubEnv("GAINCHAIN_TIMEOUT", "2");
  await pushed(weights(WEIGHTS, 100e6));
  expect(hub.storageRequests).toHaveLength(1);
});

test("a file that LFS refuses ends the upload with the reason", async () => {
  const hub = await mockUploads("lab/chain");
  hub.before = (action, request, response) =>
    action.endsWith("/batch") &&
    request.on("data", (body) => {
      const [first, second] = JSON.parse(body).objects;
      sendJson(response, 200, { objects: [first, { ...second, error: { code: 422, message: "Too large" } }] });
    });
  const files = { ...weights(), "model-2.safetensors": weights(Buffer.from("other"))["model.safetensors"] };
  const job = watchedJob();
  await expect(pushed(files, job)).rejects.toThrow(/Couldn't upload lab\/chain.*Too large/);
  expect([job.warnings, hub.commits]).toEqual([[], 0]);
});
