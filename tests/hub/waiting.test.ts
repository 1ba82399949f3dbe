// Rate limits, broken connections, time-outs and stops.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test, vi } from "vitest";
import { InputError, StoppedError } from "../../src/support/errors.js";
import { retryAfterSeconds } from "../../src/support/network/retry.js";
import { mockHub, rateLimited } from "../helpers/mock-hub.js";
import { sendJson } from "../helpers/mock-server.js";
import { failureOf, MODEL, model, WEIGHTS, watchedJob } from "./helpers.js";

const weightsOf = ({ folder }) => readFileSync(join(folder, "model.safetensors"));
const startOf = (request) => Number(request.headers.range?.match(/\d+/)[0] ?? 0);

/** Sends the next `count` bytes of the weights, and then does as `then` says. */
function inBits(count, then) {
  return (path, bytes, response, request) => {
    const start = startOf(request);
    if (path !== "model.safetensors" || start + count >= bytes.length) return false;
    response.writeHead(start ? 206 : 200, { "content-length": bytes.length - start });
    response.write(bytes.subarray(start, start + count), () => then(response));
    return true;
  };
}

test.each([
  [429, { ratelimit: '"resolvers";r=0;t=55', "retry-after": "3" }, 55],
  [429, { ratelimit: '"api";r=12;t=55', "retry-after": "3" }, 3],
  [503, { ratelimit: '"api";r=0;t=55' }, undefined],
  [429, { "retry-after-ms": "250", "retry-after": "1" }, 0.25],
  [503, { "retry-after": "Wed, 21 Oct 2015 07:28:00 GMT" }, undefined],
  [503, { "retry-after": "soon" }, undefined],
])("a %i with %o asks for %s seconds", (status, headers, seconds) => {
  expect(retryAfterSeconds(status, new Headers(headers))).toBe(seconds);
});

test.each(["revision", "tree", "resolve"])("a rate limit on %s is announced and waited out", async (limited) => {
  const hub = await mockHub("org/tiny", MODEL);
  let opensAt = 0;
  hub.before = (action, response) => {
    if (action === limited) opensAt ||= performance.now() + 1900;
    return performance.now() < opensAt && rateLimited(response, 2);
  };
  // The wait is longer than the time-out, which it must not count towards.
  vi.stubEnv("GAINCHAIN_TIMEOUT", "1.5");
  const job = watchedJob();
  expect(weightsOf(await model(job))).toEqual(WEIGHTS);
  expect(job.warnings.filter((text) => text.includes("429"))).toEqual([
    expect.stringMatching(/Waiting 2s, as it asks, and then trying again/),
  ]);
});

test("a stop ends the wait for a rate limit, and a wait of hours isn't begun", async () => {
  const hub = await mockHub("org/tiny", MODEL);
  hub.before = (_, response) => rateLimited(response, 299);
  const job = watchedJob((_, stop) => setTimeout(stop, 20));
  await expect(model(job)).rejects.toThrow(StoppedError);
  expect(job.warnings).toEqual([expect.stringContaining("Waiting 4m 59s")]);
  hub.before = (_, response) => sendJson(response, 429, {}, { "retry-after": "7200" });
  await expect(model()).rejects.toThrow(/429. It asks for a wait of 2h 0m/);
});

test("a download outlasts any number of dropped connections, as long as each brings more", async () => {
  const hub = await mockHub("org/tiny", MODEL);
  hub.intercept = inBits(1200, (response) => response.socket.end());
  expect(weightsOf(await model())).toEqual(WEIGHTS);
  expect(hub.storageRequests.length).toBeGreaterThanOrEqual(8);
});

test("a server that ignores ranges gives the right file, or else a failure and no endless loop", async () => {
  const hub = await mockHub("org/tiny", MODEL);
  let breaks = Number.POSITIVE_INFINITY;
  hub.intercept = (path, bytes, response) =>
    path === "model.safetensors" && response.end(breaks-- > 0 ? bytes.subarray(0, 1000) : bytes);
  await expect(model()).rejects.toThrow(/got 1000 of 9000 bytes/);
  breaks = 0;
  const job = watchedJob();
  expect([weightsOf(await model(job)), job.warnings, hub.storageRequests.length]).toEqual([WEIGHTS, [], 6]);
});

test.each([
  ["revision", "org/tiny"],
  ["tree", "org/tiny"],
  ["resolve", "org/tiny/config.json"],
])("a Hub that never answers %s times out, and says what was waited for", async (silent, what) => {
  const hub = await mockHub("org/tiny", MODEL);
  hub.before = (action) => action === silent;
  vi.stubEnv("GAINCHAIN_TIMEOUT", "1");
  const error = await failureOf(model());
  expect([error instanceof InputError, error.message]).toEqual([
    false,
    `Couldn't get ${what} from ${hub.url}: nothing was sent or received for 1 second. ` +
      "If it only needs longer, set GAINCHAIN_TIMEOUT to more seconds.",
  ]);
});

test("a download that stalls times out, even after a garbage collection, and a later run continues it", async () => {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  const hub = await mockHub("org/tiny", MODEL);
  const first = inBits(1000, () => setTimeout(collect, 100));
  hub.intercept = (path, bytes, response, request) => startOf(request) > 0 || first(path, bytes, response, request);
  vi.stubEnv("GAINCHAIN_TIMEOUT", "1");
  await expect(model()).rejects.toThrow(/model.safetensors from .*nothing was sent or received/);
  vi.stubEnv("GAINCHAIN_TIMEOUT", "");
  hub.intercept = () => false;
  expect([weightsOf(await model()), hub.storageRequests.at(-1).range]).toEqual([WEIGHTS, "bytes=1000-"]);
});

test("a slow download that keeps moving outlasts the time-out", async () => {
  const hub = await mockHub("org/tiny", MODEL);
  async function drip(bytes, response) {
    for (let at = 0; at < bytes.length; at += 300) await sleep(100, response.write(bytes.subarray(at, at + 300)));
    response.end();
  }
  hub.intercept = (path, bytes, response) => path === "model.safetensors" && drip(bytes, response);
  vi.stubEnv("GAINCHAIN_TIMEOUT", "1.5");
  expect([weightsOf(await model()), hub.storageRequests.length]).toEqual([WEIGHTS, 1]);
});

test("a stop ends a stalled listing or download, and what arrived is kept", async () => {
  const hub = await mockHub("org/tiny", MODEL);
  const listing = watchedJob();
  hub.before = (action) => action === "tree" && setTimeout(listing.stop, 20);
  await expect(model(listing)).rejects.toThrow(StoppedError);
  hub.before = () => false;
  hub.intercept = inBits(1000, () => {});
  const downloading = watchedJob(({ done }, stop) => done === 1000 && setTimeout(stop, 20));
  await expect(model(downloading)).rejects.toThrow(StoppedError);
  expect([...listing.warnings, ...downloading.warnings]).toEqual([]);
  hub.intercept = () => false;
  expect([weightsOf(await model()), hub.storageRequests.at(-1).range]).toEqual([WEIGHTS, "bytes=1000-"]);
});
