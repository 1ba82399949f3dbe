// Whatever a learner, a chain or a server stands on outlives the folder that it came from.
import { cpSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { modelSource } from "../../src/hub/models.js";
import { exportModel, fork, resume, status } from "../../src/index.js";
import { beforeCall, finish } from "../helpers/engine.js";
import { flipLastByte, scratch, write } from "../helpers/files.js";
import { finishRun, followRun, stageRecipe } from "../helpers/learning.js";
import { mockHub } from "../helpers/mock-hub.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { ask, correct, exactly, refusal, withServer } from "./helpers.js";

const phase = (name, more = {}) => ({ stage: "one", method: "lora", rank: 2, learningRate: 0.01, name, ...more });
const withPhases = (...phases) => ({ set: [`phases=${JSON.stringify(phases)}`] });
const learning = (learn = "lora") => ({ learn, learners: scratch() });

function copyOf(folder) {
  const copy = join(scratch(), "copy");
  cpSync(folder, copy, { recursive: true });
  return copy;
}

async function taught(source, options) {
  return withServer(source, options, async ({ as }) => {
    await correct(as("ann"), "Town?", "Oslo");
    return exactly(as("ann"), "Town?");
  });
}

async function finishedChain(more = {}) {
  const chain = stageRecipe({ phases: [phase("a")], checkpoints: { keep: 1 }, ...more });
  await finishRun(chain);
  return chain;
}

test.each([
  ["lora", "merged"],
  ["icl", "merged"],
  ["ridge", "adapter"],
])("a %s learner outlives the pruning of its %s phase, and a move", async (method, handOver) => {
  const chain = await finishedChain({ checkpoints: { keep: 1, handOver } });
  const options = learning(method);
  const before = await taught(chain.out, options);
  await finishRun(chain, {}, withPhases(phase("a"), phase("b")));
  expect(existsSync(join(chain.out, "phases", "a", "model"))).toBe(false);

  const learners = scratch();
  const folder = join(learners, "ann");
  renameSync(join(options.learners, "ann"), folder);
  await finish((more) => exportModel(folder, { format: "merged", out: join(scratch(), "out"), ...more }));
  expect((await withServer(folder, {}, ({ client }) => exactly(client, "Town?"))).message).toEqual(before.message);
  await withServer(chain.out, { learn: method, learners: copyOf(learners) }, ({ as }) =>
    vi.waitFor(async () => expect((await ask(as("ann"), "?")).system_fingerprint).toMatch(/^b@/), 60_000),
  );
  const refused = await withServer(tinyModel(), { learn: method, learners }, ({ as }) => refusal(ask(as("ann"), "?")));
  expect(refused.message).toContain(`gainchain serve ${folder} --phase start --learn ${method}`);
  await withServer(folder, { phase: "start", learn: method, learners }, async ({ client, as }) => {
    expect(await exactly(as("ann"), "Town?")).toEqual(before);
    expect((await correct(as("ann"), "City?", "Lima")).t).toBe(2);
    await client.delete("/learners/ann");
  });
  expect(existsSync(folder)).toBe(false);
});

test("a learner of a release that kept no links has them once its run has been served", async () => {
  const chain = await finishedChain();
  const options = learning();
  const before = await taught(chain.out, options);
  const folder = join(options.learners, "ann");
  rmSync(join(folder, ".gainchain", "models"), { recursive: true });
  await withServer(chain.out, options, () => {});
  rmSync(chain.out, { recursive: true });
  expect(await withServer(folder, { ...options, phase: "start" }, ({ as }) => exactly(as("ann"), "Town?"))).toEqual(
    before,
  );
});

test("a restarted kernel has the served state after --replace, and leaves nothing behind", async () => {
  const chain = await finishedChain();
  await withServer(chain.out, { ...learning(), apart: true }, async ({ client, as, crash }) => {
    await correct(as("ann"), "Town?", "Oslo");
    const answers = async () => [await exactly(client, "Town?"), await exactly(as("ann"), "Town?")];
    const before = await answers();
    await finishRun(chain, {}, { ...withPhases(phase("a", { learningRate: 0.1 })), replace: true });
    crash();
    expect(await answers()).toEqual(before);
  });
  expect(existsSync(join(chain.out, ".gainchain", "servers"))).toBe(false);
});

test("a restarted kernel refuses a user's model that has changed, and no feedback is learned on it", async () => {
  const model = copyOf(tinyModel());
  const options = learning();
  await withServer(model, options, async ({ client, as, crash }) => {
    await correct(as("ann"), "Town?", "Oslo");
    flipLastByte(
      join(
        model,
        readdirSync(model).find((file) => file.endsWith(".safetensors")),
      ),
    );
    crash();
    for (const request of [() => ask(client, "Town?"), () => correct(as("ann"), "Town?", "Lima")])
      expect(await refusal(request())).toMatchObject({ status: 410, code: "served_state_gone" });
  });
  expect((await status(join(options.learners, "ann"))).learner.feedback).toBe(1);
});

test("a learner's damaged state is named, and never answered from or exported", async () => {
  const options = learning();
  await taught(tinyModel(), options);
  const folder = join(options.learners, "ann");
  flipLastByte(join(folder, "states", "1", "state.safetensors"));
  const refused = await withServer(tinyModel(), options, ({ as }) => refusal(ask(as("ann"), "Town?")));
  expect(refused.message).toMatch(/state.safetensors is damaged/);
  await expect(withServer(folder, {}, () => {})).rejects.toThrow(/is damaged/);
});

test("a copied learner is one of its own, and a link to one isn't", async () => {
  const options = learning();
  const before = await taught(tinyModel(), options);
  cpSync(join(options.learners, "ann"), join(options.learners, "bob"), { recursive: true });
  symlinkSync("ann", join(options.learners, "eve"));
  await withServer(tinyModel(), options, async ({ as }) => {
    expect(await exactly(as("bob"), "Town?")).toEqual(before);
    expect((await correct(as("bob"), "Town?", "Lima")).t).toBe(2);
    expect(await exactly(as("ann"), "Town?")).toEqual(before);
    expect((await refusal(ask(as("eve"), "?"))).message).toContain("is that of ann");
  });
  expect((await status(join(options.learners, "bob"))).learner).toMatchObject({ name: "bob", feedback: 2 });
});

test("a chain that began from a learner is extended and forked once the learner and its run are deleted", async () => {
  const origin = await finishedChain();
  const phases = [phase("a", { rank: 32 }), phase("b", { rank: 32 })];
  const chain = stageRecipe({ model: "staff/ann", phases: phases.slice(0, 1) });
  const options = { learn: "lora", learners: join(chain.folder, "staff") };
  await taught(origin.out, options);
  await finishRun(chain);
  const hub = await mockHub("lab/chain", {});
  for (const folder of [origin.out, options.learners]) rmSync(folder, { recursive: true });
  const out = join(scratch(), "fork");
  const forked = await finish((more) => fork(chain.out, { phase: "a", out, ...withPhases(...phases), ...more }));
  const extended = await finishRun(chain, {}, withPhases(...phases));
  expect([forked.trained, extended.trained]).toEqual([["b"], ["b"]]);
  expect(hub.requests).toEqual([]);
  const expected = await withServer(chain.out, {}, ({ client }) => exactly(client, "Town?"));
  rmSync(chain.out, { recursive: true });
  expect(await withServer(out, {}, ({ client }) => exactly(client, "Town?"))).toEqual(expected);
});

test("a chain that began from another run's phase goes on once that is replaced or pruned", async () => {
  const origin = await finishedChain();
  const model = join(origin.out, "phases", "a", "model");
  const chain = stageRecipe({ model, phases: [phase("x"), phase("y")] });
  await followRun(chain, { onEvent: ({ type }, stop) => type === "step" && stop() });
  const replaced = [phase("a", { learningRate: 0.1 }), phase("b")];
  await finishRun(origin, {}, { ...withPhases(replaced[0]), replace: true });
  expect((await finish((more) => resume(chain.out, more))).trained).toContain("y");
  await finishRun(origin, {}, withPhases(...replaced));
  expect((await finishRun(chain, {}, withPhases(phase("x"), phase("y"), phase("z")))).trained).toEqual(["z"]);
});

test("a running chain's controls keep their weights when the checkpoint that it began from is rewritten", async () => {
  const origin = await finishedChain();
  const model = join(origin.out, "phases", "a", "model");
  const evaluate = { controls: ["stateless", "reset"] };
  const [calm, disturbed] = [1, 2].map(() => stageRecipe({ model, evaluate, phases: [phase("x"), phase("y")] }));
  const losses = ({ steps }) => steps.map(({ phase, loss }) => [phase, loss]);
  const expected = losses(await finishRun(calm));
  const wrap = beforeCall("optimStep", 1, () => {
    rmSync(model, { recursive: true });
    cpSync(tinyModel({ seed: 2 }), model, { recursive: true });
  });
  expect(losses(await finishRun(disturbed, { wrap }))).toEqual(expected);
});

test("fork and run find a moved model through GAINCHAIN_BASE, and take no other", async () => {
  const model = copyOf(tinyModel());
  const chain = await finishedChain({ model });
  renameSync(model, `${model}-moved`);
  const longer = withPhases(phase("a"), phase("b"));
  const forking = () => finish((more) => fork(chain.out, { phase: "a", out: `${chain.out}-fork`, ...longer, ...more }));
  vi.stubEnv("GAINCHAIN_BASE", tinyModel({ vocabulary: 1000 }));
  await expect(forking()).rejects.toThrow(/There is no folder/);
  vi.stubEnv("GAINCHAIN_BASE", `${model}-moved`);
  expect([(await forking()).trained, (await finishRun(chain, {}, longer)).trained]).toEqual([["b"], ["b"]]);
});

test("a path that isn't there is not asked for on the Hub", async () => {
  const hub = await mockHub("lab/chain", {});
  for (const model of ["learners/ann", "mine/private"]) {
    const chain = stageRecipe({ model, phases: [phase("a")] });
    write(join(chain.folder, "mine", "notes.txt"), "");
    expect((await followRun(chain)).error.message).toContain(`There is no folder ${join(chain.folder, model)}`);
  }
  expect(hub.requests).toEqual([]);
  const folder = scratch();
  mkdirSync(join(folder, "lab"));
  expect(["lab/chain@main", "other/chain"].map((name) => modelSource(name, folder))).toEqual([
    "lab/chain@main",
    "other/chain",
  ]);
});
