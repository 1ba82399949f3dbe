// A server that follows its run, the learners that come along, and going back.
import { cpSync, existsSync, readdirSync, readlinkSync, renameSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { beforeAll, expect, test, vi } from "vitest";
import { OutOfMemoryError, resultOf, rollback } from "../../src/index.js";
import { Device } from "../../src/serve/states/device.js";
import { gainchain } from "../helpers/command.js";
import { documentsRecipe } from "../helpers/documents.js";
import { flipLastByte, json, scratch, text, write } from "../helpers/files.js";
import { finishRun } from "../helpers/learning.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { phase, validated } from "../selection/helpers.js";
import { ask, collected, correct, exactly, refusal, serving, tell, withServer } from "./helpers.js";

const PHASES = [
  phase("one", { name: "a", steps: 2 }),
  phase("one", { name: "ruinous", steps: 2, learningRate: 30, gate: true }),
  phase("one", { name: "b", steps: 2 }),
];
const chain = validated({ phases: PHASES });
const LESSONS = [
  ["Town?", "Oslo"],
  ["City?", "Lima"],
  ["River?", "Nile"],
];

const following = (more = {}) => ({ follow: true, settings: { followSeconds: 0.02 }, ...more });
const learning = () => ({ learn: "lora", learners: scratch(), set: ["learn.kl=null"] });
const soon = (check) => vi.waitFor(check, { timeout: 60_000, interval: 20 });
const phaseOf = ({ system_fingerprint }) => system_fingerprint.split("@")[0];
const answersFrom = (client, name) => soon(async () => expect(phaseOf(await ask(client, "Town?"))).toBe(name));
const metricsOf = async ({ url }) => (await fetch(new URL("/metrics", url))).text();
const shows = (server, line) => soon(async () => expect(await metricsOf(server)).toContain(`\ngainchain_${line}\n`));
const warningsOf = ({ events }) => events.filter(({ type }) => type === "warning").map(({ message }) => message);
const backTo = (out, options) => resultOf(rollback(out, options));

/** A copy of the run, whose last phase isn't finished until `finish` is called. */
function runBeforeB() {
  const out = join(scratch(), "run");
  cpSync(chain.out, out, { recursive: true, verbatimSymlinks: true });
  const record = join(out, "phases", "b", "phase.json");
  renameSync(record, `${record}.later`);
  return { out, finish: () => renameSync(`${record}.later`, record) };
}

/** Holds up whoever passes, from `shut` until `open`. */
function barrier() {
  let opened = Promise.resolve();
  const gate = {
    waiting: 0,
    open() {},
    shut() {
      opened = new Promise((resolve) => (gate.open = resolve));
    },
    async pass() {
      gate.waiting++;
      await opened;
      gate.waiting--;
    },
  };
  return gate;
}

const exactReplies = {};
let taughtOnB = null;
beforeAll(async () => {
  await finishRun(chain);
  const replyOf = ({ client }) => exactly(client, "Town?");
  exactReplies.a = await withServer(chain.out, { phase: "a" }, replyOf);
  await withServer(chain.out, learning(), async (server) => {
    exactReplies.b = await replyOf(server);
    for (const [question, answer] of LESSONS) await correct(server.as("ann"), question, answer);
    taughtOnB = await exactly(server.as("ann"), "Town?");
  });
});

test.each([1, 2])("with %i in memory, each request is answered whole by the state that it names", async (most) => {
  expect(exactReplies.a).not.toEqual(exactReplies.b);
  const { out, finish } = runBeforeB();
  const loaded = { now: 0, most: 0 };
  function wrap(engine) {
    loaded.most = Math.max(loaded.most, ++loaded.now);
    return { ...engine, close: () => engine.close().then(() => loaded.now--) };
  }
  await withServer(out, following({ wrap, set: [`limits.statesInMemory=${most}`] }), async (server) => {
    const seen = [];
    while (seen.at(-1) !== "b") {
      const chunks = await collected(ask(server.client, "Town?", { logprobs: true, stream: true }));
      const [name, ...others] = new Set(chunks.map(phaseOf));
      expect(others).toEqual([]);
      const logprobs = chunks.flatMap(({ choices }) => choices[0].logprobs?.content ?? []);
      expect(logprobs.map(({ logprob }) => logprob)).toEqual(
        exactReplies[name].logprobs.content.map(({ logprob }) => expect.closeTo(logprob, 4)),
      );
      if (seen.push(name) === 1) finish();
    }
    expect(seen[0]).toBe("a");
    expect(phaseOf(await server.client.responses.create({ input: "Town?", max_output_tokens: 2 }))).toBe("b");
    await shows(server, "states_loaded 1");
    await shows(server, 'moves_total{outcome="moved"} 1');
    expect([loaded.most, warningsOf(server)]).toEqual([most, []]);
  });
  expect([loaded.now, existsSync(join(out, ".gainchain", "servers"))]).toEqual([0, false]);
});

test("a stream that is in flight ends on its own state, while others are answered by the next", async () => {
  const { out, finish } = runBeforeB();
  const gate = barrier();
  let kernels = 0;
  function wrap(engine) {
    const decode = (...args) => gate.pass().then(() => engine.serving.decode(...args));
    return kernels++ > 0 ? engine : { ...engine, serving: { ...engine.serving, decode } };
  }
  await withServer(out, following({ wrap }), async (server) => {
    gate.shut();
    const stream = await ask(server.client, "Town?", { stream: true });
    finish();
    await shows(server, 'moves_total{outcome="moved"} 1');
    await answersFrom(server.client, "b");
    gate.open();
    const chunks = await collected(stream);
    expect(chunks.map(({ choices }) => choices[0].delta.content ?? "").join("")).toBe(exactReplies.a.message.content);
  });
});

test("learners answer and learn on the old state until their replay is done, and a kill loses nothing", async () => {
  const { out, finish } = runBeforeB();
  const options = learning();
  const killed = scratch();
  const gate = barrier();
  let kernels = 0;
  const wrap = (engine) =>
    kernels++ > 0 ? { ...engine, optimStep: (step) => gate.pass().then(() => engine.optimStep(step)) } : engine;
  await withServer(out, following({ ...options, wrap }), async (server) => {
    const ann = server.as("ann");
    await correct(ann, ...LESSONS[0]);
    cpSync(join(options.learners, "ann"), join(options.learners, "idle"), { recursive: true });
    gate.shut();
    finish();
    await soon(() => expect(gate.waiting).toBe(1));
    await shows(server, "learners_behind 2");
    await correct(ann, ...LESSONS[1]);
    const old = await ask(ann, LESSONS[2][0]);
    expect(phaseOf(old)).toBe("a");
    cpSync(options.learners, killed, { recursive: true });
    gate.open();

    await shows(server, "learners_behind 0");
    expect(await tell(ann, { id: old.id, answer: LESSONS[2][1] })).toMatchObject({ t: 3, gain: null });
    const { data } = await server.client.get("/learners");
    expect(data.map(({ id, state, feedback }) => [id, state.split("@")[0], feedback])).toEqual([
      ["ann", "b", 3],
      ["idle", "b", 1],
    ]);
    expect((await exactly(ann, "Town?")).logprobs).toEqual(taughtOnB.logprobs);
    await shows(server, "states_loaded 1");
    expect(readdirSync(join(options.learners, "ann", ".gainchain", "models"))).toHaveLength(1);
  });

  const set = [...options.set, "limits.statesInMemory=1"];
  await withServer(out, { ...options, learners: killed, set }, async ({ as }) => {
    expect(phaseOf(await ask(as("idle"), "Town?"))).toBe("b");
    await correct(as("ann"), ...LESSONS[2]);
    expect((await exactly(as("ann"), "Town?")).logprobs).toEqual(taughtOnB.logprobs);
  });
});

test("a learner whose replay fails answers from its old state, and keeps no files of the new one", async () => {
  const { out, finish } = runBeforeB();
  const options = learning();
  const keptModels = () => readdirSync(join(options.learners, "ann", ".gainchain", "models"));
  let kernels = 0;
  const wrap = (engine) =>
    kernels++ > 0 ? { ...engine, optimStep: () => Promise.reject(new Error("No room.")) } : engine;
  await withServer(out, following({ ...options, wrap }), async (server) => {
    await correct(server.as("ann"), ...LESSONS[0]);
    const before = keptModels();
    finish();
    await soon(() => expect(warningsOf(server)).toEqual([expect.stringMatching(/ann stays on its earlier.*No room/)]));
    expect(phaseOf(await ask(server.as("ann"), "Town?"))).toBe("a");
    expect(keptModels()).toEqual(before);
  });
});

test("a state that differs only in what it retrieves is a move too, for a learner as well", async () => {
  const notes = documentsRecipe({ phases: [{ periods: "all", method: "retrieval" }] });
  await finishRun(notes);
  const { phase: first } = await backTo(notes.out);
  await withServer(notes.out, following({ learn: "icl", learners: scratch() }), async ({ client, as }) => {
    const clients = [client, as("ann")];
    const promptSizes = () => Promise.all(clients.map(async (one) => (await ask(one, "Lamps?")).usage.prompt_tokens));
    await correct(as("ann"), ...LESSONS[0]);
    await answersFrom(client, first);
    const [before, taughtBefore] = await promptSizes();
    await answersFrom(as("ann"), (await backTo(notes.out, { release: true })).phase);
    const [after, taughtAfter] = await promptSizes();
    expect(after).toBeGreaterThan(before);
    expect(taughtAfter - after).toBe(taughtBefore - before);
  });
});

test("a restart on an earlier state of a moved run takes its learners back, and no others", async () => {
  const options = learning();
  await withServer(tinyModel(), options, ({ as }) => ask(as("other"), "Town?"));
  await withServer(chain.out, options, ({ as }) => correct(as("ann"), ...LESSONS[0]));
  const { out, finish } = runBeforeB();
  finish();
  const gate = barrier();
  gate.shut();
  const wrap = (engine) => ({ ...engine, optimStep: (step) => gate.pass().then(() => engine.optimStep(step)) });
  await withServer(out, { ...options, phase: "a", wrap }, async ({ as }) => {
    expect(phaseOf(await ask(as("ann"), "Town?"))).toBe("b");
    gate.open();
    await answersFrom(as("ann"), "a");
    expect(await refusal(ask(as("other"), "Town?"))).toMatchObject({ status: 409, code: "learner_conflict" });
  });
});

test("a state that is damaged or doesn't load leaves the old one serving, and one with no room takes its place", async () => {
  const damaged = runBeforeB();
  const folder = join(damaged.out, "phases", "b");
  const files = Object.keys(json(join(folder, "phase.json.later")).sha256);
  flipLastByte(join(folder, files.at(-1)));
  await withServer(damaged.out, following(), async (server) => {
    damaged.finish();
    await shows(server, "stuck 1");
    expect(warningsOf(server)).toEqual([expect.stringMatching(/^Staying on a@.* is damaged/)]);
    await answersFrom(server.client, "a");
    await backTo(damaged.out, { phase: "a" });
    await shows(server, "stuck 0");
  });

  for (const [error, more, outcome, name] of [
    [new Error("No such tensor."), { set: ["limits.statesInMemory=1"] }, "failed", "a"],
    [new OutOfMemoryError("The GPU is full."), {}, "moved", "b"],
  ]) {
    const { out, finish } = runBeforeB();
    let kernels = 0;
    const wrap = (engine) => (++kernels === 2 ? { ...engine, load: () => Promise.reject(error) } : engine);
    await withServer(out, following({ wrap, ...more }), async (server) => {
      finish();
      await shows(server, `moves_total{outcome="${outcome}"} 1`);
      expect(phaseOf(await ask(server.client, "Town?"))).toBe(name);
    });
  }
});

test("it starts before its run, and a rollback holds through new phases and pruning until it is released", async () => {
  const growing = validated({ phases: [PHASES[0]], checkpoints: { keep: 1 } });
  const { out } = growing;
  const withPhases = (...names) => ({
    set: [`phases=${JSON.stringify(names.map((name) => ({ ...PHASES[0], name })))}`],
  });
  const latest = () => readlinkSync(join(out, "latest"));
  let url = "";
  const onEvent = ({ message }) => (url ||= message?.match(/^Waiting for a run.* (http\S+)/)?.[1] ?? "");
  const starting = serving(out, following({ apart: true, onEvent }));
  await soon(() => expect(url).not.toBe(""));
  const health = await fetch(new URL("/health", url));
  expect([health.status, await health.json()]).toEqual([503, { status: "starting" }]);
  const [server] = await Promise.all([starting, finishRun(growing)]);
  try {
    await answersFrom(server.client, "a");
    expect((await gainchain(["rollback", out])).stdout).toContain("The latest state is base, in place of a.");
    await answersFrom(server.client, "base");
    await expect(backTo(out)).rejects.toThrow(/has no earlier state/);

    await backTo(out, { phase: "a" });
    const { warnings } = await finishRun(growing, {}, withPhases("a", "b", "c"));
    expect([latest(), warnings]).toEqual(["phases/a/model", expect.stringContaining("rolled back to a")]);
    await answersFrom(server.client, "a");
    await expect(backTo(out, { phase: "b" })).rejects.toThrow(/b was pruned \(checkpoints.keep\)/);
    expect((await gainchain(["rollback", out, "--release"])).stdout).toContain("The latest state is c,");
    await answersFrom(server.client, "c");
    expect(latest()).toBe("phases/c/model");
  } finally {
    await server.stop();
  }
});

test("a rollback passes over refused phases, holds for a server that doesn't follow, and names bad input", async () => {
  const { out, finish } = runBeforeB();
  finish();
  expect(await backTo(out)).toEqual({ phase: "a", passedOver: ["b"] });
  for (const source of [out, join(out, "latest")])
    expect(await withServer(source, {}, ({ client }) => exactly(client, "Town?"))).toEqual(exactReplies.a);
  await expect(backTo(out, { phase: "ruinous" })).rejects.toThrow(/was refused.* back to b, a and base/);
  await expect(backTo(out, { phase: "z" })).rejects.toThrow(/no finished phase "z"/);
  const record = join(out, ".gainchain", "rollback.json");
  write(record, text(record).slice(0, 20));
  await expect(serving(out, following())).rejects.toThrow(/rollback.json is damaged/);
  expect((await backTo(out, { release: true })).phase).toBe("b");
  await expect(serving(out, following({ phase: "a" }))).rejects.toThrow(/--phase names one state/);
  await expect(serving(tinyModel(), following())).rejects.toThrow(/only a run can be followed/);
});

test("/health needs no key and /metrics does, and no label is a caller's", async () => {
  vi.stubEnv("GAINCHAIN_API_KEY", "none");
  let isBroken = false;
  const wrap = (engine) => (isBroken ? { ...engine, load: () => Promise.reject(new Error("No GPU.")) } : engine);
  await withServer(tinyModel(), { ...learning(), wrap }, async ({ url, client, as, crash }) => {
    const get = (path, headers = {}) => fetch(new URL(path, url), { headers });
    const { usage } = await ask(as("private-name"), "Town?");
    for (const path of ["/private-path", "/learners/private-name/feedback"]) await refusal(client.get(path));
    expect([(await get("/metrics")).status, await (await get("/health")).json()]).toEqual([401, { status: "ready" }]);
    expect((await get("/health", { origin: "http://localhost:1" })).status).toBe(403);
    const response = await get("/metrics", { authorization: "Bearer none" });
    const metrics = await response.text();
    expect(response.headers.get("content-type")).toMatch(/^text\/plain; version=0.0.4/);
    expect(metrics).toContain('gainchain_requests_total{route="/v1/learners/:name/feedback",status="200"} 1');
    expect(metrics).toContain(`gainchain_tokens_total{kind="completion"} ${usage.completion_tokens}`);
    expect(metrics).not.toContain("private");

    isBroken = true;
    crash();
    await refusal(ask(client, "Town?"));
    expect((await get("/health")).status).toBe(503);
    isBroken = false;
    await soon(async () => expect((await get("/health")).status).toBe(200));
  });
});

test("the device sends a tenant away only when its work is done, and its favourite last", async () => {
  const log = [];
  const [a, b, c] = ["a", "b", "c"].map((name) => ({ name, unload: async () => void log.push(`${name} left`) }));
  const device = Object.assign(new Device(), { places: 2, favourite: a });
  const work = (tenant) =>
    device.use(tenant, async () => {
      log.push(`${tenant.name} began`);
      await setImmediate();
      log.push(`${tenant.name} ended`);
    });
  await work(a);
  await Promise.all([work(b), work(c)]);
  expect(log.slice(2)).toEqual(["b began", "b ended", "b left", "c began", "c ended"]);
});
