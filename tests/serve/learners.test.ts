// Named learners: what they learn, that nothing is lost or mixed, and what becomes of their folders.
import { appendFileSync, cpSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { exportModel, report, resultOf, status } from "../../src/index.js";
import { gainchain, kernelOf } from "../helpers/command.js";
import { finish } from "../helpers/engine.js";
import { json, lines, scratch, text, write } from "../helpers/files.js";
import { finishRun, stageRecipe } from "../helpers/learning.js";
import { decisiveModel } from "../helpers/tiny-model.js";
import {
  ask,
  asking,
  collected,
  correct,
  exactly,
  refusal,
  said,
  servingCommand,
  tell,
  withServer,
} from "./helpers.js";

const model = decisiveModel();
const QUICK = { rank: 8, learningRate: 0.02, epochs: 4 };
const learning = (learn, settings = {}, learners = scratch()) => ({ learn, learners, settings });

async function teach(client, question, answer) {
  for (const _ of range(12)) {
    if ((await said(client, question)) === answer) return;
    await correct(client, question, answer);
  }
  throw new Error(`${answer} wasn't learned.`);
}

test("a lesson outlives the death of the kernel and of the server, counted once, and no other caller changes", {
  tags: ["long"],
}, async () => {
  const learners = scratch();
  const args = [
    model,
    "--learn",
    "lora",
    "--learners",
    learners,
    ...Object.entries(QUICK).map(([key, value]) => `--set=learn.${key}=${value}`),
  ];
  const first = await servingCommand(args);
  const base = await exactly(first.client, "Name?");
  await teach(first.as("ann"), "Name?", "Zorblax");
  const { id } = await ask(first.as("ann"), "Name?");
  const last = await tell(first.as("ann"), { id, answer: "Zorblax" });
  const [taught, unanswered] = [await exactly(first.as("ann"), "Name?"), await ask(first.as("ann"), "Town?")];
  expect((await gainchain(["serve", ...args, "--port", "0"])).stderr).toMatch(/Another server is using/);

  const long = asking("Go", { max_tokens: 1500, logit_bias: { 2: -100, 0: -100 }, temperature: 1, seed: 1 });
  const stream = first.client.chat.completions.stream(long);
  await stream.emitted("content");
  process.kill(await kernelOf(first.child), "SIGKILL");
  const interrupted = await stream.finalContent();
  expect(first.child.timesSaid("Restarting it")).toBe(1);
  expect(interrupted).toBe((await first.client.chat.completions.create(long)).choices[0].message.content);
  expect(await exactly(first.as("ann"), "Name?")).toEqual(taught);

  first.child.kill("SIGKILL");
  await first.child;
  const second = await servingCommand(args);
  try {
    expect(await exactly(second.as("ann"), "Name?")).toEqual(taught);
    for (const other of [second.client, second.as("bob")]) expect(await exactly(other, "Name?")).toEqual(base);
    expect(await tell(second.as("ann"), { id, answer: "Zorblax" })).toMatchObject({ t: last.t, repeated: true });
    expect(await tell(second.as("ann"), { id: unanswered.id, answer: "Oslo" })).toMatchObject({
      t: last.t + 1,
      repeated: false,
    });
  } finally {
    second.child.kill("SIGTERM");
  }
  expect((await second.child).exitCode).toBe(0);
  expect((await gainchain(["status", join(learners, "ann")])).stdout).toContain(
    `Feedbacks: ${last.t + 1} (answer ${last.t + 1})`,
  );
});

test.each([
  ["lora", { answer: "Oslo" }],
  ["ridge", { answer: "Oslo" }],
  ["icl", { answer: "Oslo" }],
  ["ace", { reward: 0, text: "Say Oslo." }],
  ["sdpo", { text: "Say Oslo." }],
  ["sdpo", { answer: "Oslo" }],
])("%s learns from %j the same alone as among others and between restarts", async (method, feedback) => {
  const settings = { learn: method === "ace" ? { reflector: { maxTokens: 240 } } : {} };
  const round = async (client, question, given = feedback) =>
    tell(client, { id: (await ask(client, question, { seed: 1 })).id, ...given });
  const [base, alone] = await withServer(model, learning(method, settings), async ({ client, as }) => {
    const before = await exactly(client, "Town?");
    for (const question of ["Town?", "City?", "Town?"]) await round(as("ann"), question);
    return [before, await exactly(as("ann"), "Town?")];
  });
  expect(alone).not.toEqual(base);

  const crowded = learning(method, { ...settings, limits: { learnersInMemory: 1 } });
  for (const questions of [["Town?", "City?"], ["Town?"]]) {
    await withServer(model, crowded, async ({ client, as }) => {
      for (const question of questions) {
        await Promise.all([
          round(as("ann"), question),
          round(as("bob"), `Other ${question}`),
          ask(client, "Busy", { max_tokens: 40 }),
        ]);
      }
      expect(await exactly(client, "Town?")).toEqual(base);
    });
  }
  await withServer(model, crowded, async ({ as }) => {
    const { message, logprobs } = await exactly(as("ann"), "Town?");
    expect(message).toEqual(alone.message);
    for (const [place, { logprob }] of logprobs.content.entries())
      expect(logprob).toBeCloseTo(alone.logprobs.content[place].logprob, 3);
    await as("ann").delete("/learners/ann");
    expect(await exactly(as("ann"), "Town?")).toEqual(base);
  });
});

test("feedback that can't be used is refused with the reason, and changes nothing", async () => {
  const options = learning("lora");
  await withServer(model, options, async ({ client, as }) => {
    const { id } = await ask(as("ann"), "Town?");
    await ask(as("bob"), "Town?");
    const refusals = [
      [as("ann"), { id, reward: 0 }, 400, /lora imitates right answers, so it can't learn from reward. Give answer/],
      [as("ann"), { id }, 400, /empty/],
      [as("ann"), { id, anser: "a" }, 400, /anser/],
      [as("ann"), { id, answer: "a", index: 1 }, 400, /1 choice/],
      [as("ann"), { id, answer: "a b ".repeat(2000) }, 400, /maximum context length/],
      [as("ann"), { id: "../learner", answer: "a" }, 404, /no reply/],
      [as("bob"), { id, answer: "a" }, 404, /bob has no reply/],
      [as("eve"), { id, answer: "a" }, 404, /no learner eve/],
      [client, { id, answer: "a" }, 400, /needs the header/],
    ];
    for (const [caller, body, status, words] of refusals)
      expect(await refusal(tell(caller, body))).toMatchObject({ status, message: expect.stringMatching(words) });
    expect(await tell(as("ann"), { id, answer: "a", reward: 1 })).toMatchObject({
      t: 1,
      used: ["answer"],
      unused: ["reward"],
    });
    const { id: response } = await as("ann").responses.create({ model: "m", input: "Hi", max_output_tokens: 2 });
    expect(
      (await refusal(as("bob").responses.create({ model: "m", input: "Hi", previous_response_id: response }))).status,
    ).toBe(400);
    expect((await tell(as("ann"), { id: response, answer: "b" })).t).toBe(2);
  });
  await withServer(model, { ...options, learn: "icl" }, async ({ as }) => {
    expect(await refusal(ask(as("ann"), "Town?"))).toMatchObject({
      status: 409,
      message: expect.stringContaining("learns by lora"),
    });
  });
});

test("a step that isn't finite, and a crash half-way through a commit, leave the learner as it was", async () => {
  const options = learning("lora");
  const folder = join(options.learners, "ann");
  const before = await withServer(model, options, async ({ as }) => {
    await correct(as("ann"), "Town?", "Oslo");
    return exactly(as("ann"), "Town?");
  });
  cpSync(join(folder, "states", "1"), join(folder, "states", "2.gainchain.partial"), { recursive: true });
  appendFileSync(join(folder, "feedback.jsonl"), '{"t":2,"ti');
  await withServer(model, { ...options, settings: { learn: { learningRate: 1e30 } } }, async ({ as }) => {
    expect((await refusal(correct(as("ann"), "Town?", "Lima"))).code).toBe("not_finite");
    expect(await exactly(as("ann"), "Town?")).toEqual(before);
  });
  expect([lines(folder, "feedback.jsonl").length, readdirSync(join(folder, "states"))]).toEqual([1, ["1"]]);
});

test("deleting a learner leaves a user's files, and a name can't leave its folder", async () => {
  const options = learning("lora", { limits: { learners: 3, keptReplies: 2 } });
  const { learners } = options;
  for (const file of ["mine/feedback.jsonl", "own/learner.json", "own/feedback.jsonl"])
    write(join(learners, file), "mine");
  await withServer(model, options, async ({ client, as }) => {
    for (const name of ["../up", "a/b", ".gainchain", "..", "a".repeat(65)])
      expect((await refusal(ask(as(name), "?"))).code).toBe("invalid_learner");
    expect((await refusal(client.delete("/learners/..%2Fup"))).code).toBe("invalid_learner");
    expect((await refusal(ask(as("mine"), "?"))).status).toBe(409);
    expect((await refusal(client.delete("/learners/own"))).message).toContain("didn't write");
    for (const name of ["ann", "ann", "ann", "bob"]) await correct(as(name), "Town?", "Oslo");
    for (const _ of range(3)) await ask(as("ann"), "?");
    // The three with feedback, and the latest two of the others.
    expect(readdirSync(join(learners, "ann", "replies"))).toHaveLength(5);
    expect((await refusal(ask(as("eve"), "?"))).code).toBe("too_many_learners");
    write(join(learners, "ann", "states", "3", "notes.txt"), "mine");
    await resultOf(report([join(learners, "bob")]));
    for (const name of ["ann", "bob"]) await client.delete(`/learners/${name}`);
    await ask(as("eve"), "?");
  });
  expect(readdirSync(learners).sort()).toEqual([".gainchain", "ann", "eve", "mine", "own"]);
  expect(readdirSync(join(learners, "ann"), { recursive: true }).sort()).toEqual([
    "states",
    "states/3",
    "states/3/notes.txt",
  ]);
  for (const name of ["mine", "own"]) expect(text(learners, name, "feedback.jsonl")).toBe("mine");
});

test("a learner's folder has a status and a report, is exported, and starts a chain that later feedback leaves alone", async () => {
  const options = learning("lora", { learn: { ...QUICK, cues: 0 } });
  const folder = join(options.learners, "ann");
  const question = "<b>Name?</b>";
  await withServer(model, options, async ({ as }) => {
    await teach(as("ann"), question, "=Zorblax");
    expect((await correct(as("ann"), question, "=Zorblax")).gain).toBe(1);
    expect(await said(as("ann"), question)).toBe("=Zorblax");
    expect((await status(options.learners)).runs).toMatchObject([{ name: "ann", state: "running" }]);
  });
  const { learner } = await status(folder);
  const gainAt = [...Array(learner.feedback - 1).fill(0), 1];
  // One prompt, however often it is asked, can't show a gain.
  expect(learner.online).toMatchObject({ gainAt, interval: [-1, 1] });
  expect(Math.min(...Object.values(learner.cost).map(({ tokens }) => tokens))).toBeGreaterThan(0);
  await resultOf(report([folder]));
  expect(json(folder, "gain.json").online.gainAt).toEqual(gainAt);
  expect(text(folder, "report.html")).toContain("&lt;b>Name?");
  // No feedback had a reward or free text.
  expect(text(folder, "report.html")).toMatch(/>Right answer<\/th><th[^>]*>Gain</);
  expect(text(folder, "charts", "rows.csv")).toContain(",'=Zorblax,");

  const out = join(scratch(), "merged");
  await finish((more) => exportModel(folder, { format: "merged", out, ...more }));
  expect(json(out, "gainchain.json").lineage.phases).toMatchObject([
    { name: "ann", method: "lora", rows: learner.feedback },
  ]);
  for (const source of [out, folder])
    expect(await withServer(source, {}, ({ client }) => said(client, question))).toBe("=Zorblax");

  const stages = [{ name: "one", eval: [{ prompt: question, completion: "=Zorblax" }] }];
  const chain = stageRecipe({ model: folder, stages, phases: [{ stage: "one", method: "lora", rank: 8 }] });
  const { result } = await finishRun(chain);
  expect(result.gain.phases[0].cells[0].controlReward).toBe(1);
  await withServer(model, options, ({ as }) => teach(as("ann"), question, "Quux"));
  expect((await finishRun(chain)).steps).toEqual([]);
});

test("a run is served with its memory, and a learner's own memory starts a chain", async () => {
  const chain = stageRecipe({
    phases: [
      { stage: "one", method: "lora" },
      { stage: "one", method: "icl", name: "icl" },
    ],
  });
  await finishRun(chain);
  const options = learning("icl");
  const bare = await withServer(chain.out, { phase: "one-lora" }, ({ client }) => ask(client, "Town?"));
  await withServer(chain.out, options, async ({ client, as }) => {
    expect((await ask(client, "Town?")).usage.prompt_tokens).toBeGreaterThan(bare.usage.prompt_tokens + 100);
    await correct(as("ann"), "Town?", "Oslo");
    // Its examples give way to a prompt that fits only without them.
    expect(await collected(ask(as("ann"), "a b ".repeat(980), { stream: true }))).not.toEqual([]);
  });
  const next = stageRecipe({ model: join(options.learners, "ann"), phases: [{ stage: "one", method: "lora" }] });
  await finishRun(next);
  expect(text(next.out, "phases", "one-lora", "memory.txt")).toContain("assistant: Oslo");
  expect(existsSync(join(options.learners, "ann", "checkpoints"))).toBe(false);
});
