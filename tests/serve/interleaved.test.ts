// Runs, forks and a server work on the same folders in a seeded order, with kills and torn appends between them.
import { appendFileSync, cpSync, existsSync, readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { fork, status } from "../../src/index.js";
import { beforeCall, finish } from "../helpers/engine.js";
import { scratch } from "../helpers/files.js";
import { finishRun, followRun, questions, stageRecipe } from "../helpers/learning.js";
import { ask, correct, serving, withServer } from "./helpers.js";

const SEED = Number(process.env.GAINCHAIN_TEST_SEED ?? 1);
const TRIALS = Number(process.env.GAINCHAIN_TEST_TRIALS ?? 3);

/** Tells one set of weights from another. */
async function signature(client) {
  const { choices } = await ask(client, "Town?", { logprobs: true, top_logprobs: 5, max_tokens: 1 });
  return choices[0].logprobs.content[0].top_logprobs.map(({ logprob }) => logprob);
}

const near = (values) => values.map((value) => expect.closeTo(value, 4));
const signatureOf = (source) => withServer(source, {}, ({ client }) => signature(client));

/** The folders, and all that has been promised of them. */
class World {
  phases = [{ name: "p0", stage: "one", method: "lora", rank: 2, learningRate: 0.01 }];
  root = scratch();
  /** By name: its count of feedbacks, what it answered after the last, and what the state it began from did. */
  learners = new Map();
  forks = new Map();
  server;
  /** The learner that this server teaches, and what its served state answered when it started. */
  name = "";
  served;

  constructor(handOver, learn) {
    const stages = [{ name: "one", train: questions("one", 2), eval: questions("held", 1) }];
    this.chain = stageRecipe({ stages, phases: this.phases, checkpoints: { keep: 1, handOver } });
    this.options = {
      learn,
      learners: this.root,
      apart: true,
      settings: { learn: learn === "lora" ? { kl: null } : {} },
    };
  }

  get recipe() {
    return { set: [`phases=${JSON.stringify(this.phases)}`], replace: true };
  }

  get folder() {
    return join(this.root, this.name);
  }

  async serve(source, name, more = {}) {
    await this.server?.stop();
    this.server = await serving(source, { ...this.options, ...more });
    this.name = name;
    this.served = this.learners.get(name)?.began ?? (await signatureOf(source));
    if (!this.learners.has(name)) this.learners.set(name, { t: 0, answer: this.served, began: this.served });
  }

  /** Each learner that came along must answer as one that was taught the same on the served state. */
  async checkMoved() {
    const { client, as } = this.server;
    const statesIn = async (path) => new Set((await client.get(path)).data.map(({ state }) => state));
    await vi.waitFor(async () => expect(await statesIn("/learners")).toEqual(await statesIn("/models")), 60_000);
    for (const [name, learner] of this.learners) {
      for (let t = 0; t < learner.t; t++) await correct(as("twin"), "Town?", `Oslo ${t}`);
      learner.answer = await signature(as("twin"));
      learner.began = this.served;
      expect(await signature(as(name))).toEqual(near(learner.answer));
      await client.delete("/learners/twin");
    }
  }

  /** Stops the server, lets `damage` leave what a kill can, and serves the same learner again. */
  async killServer(damage) {
    await this.server.stop();
    damage(this.learners.get(this.name).t);
    await this.serve(this.folder, this.name, { phase: "start" });
  }

  async checkServer() {
    expect(await signature(this.server.client)).toEqual(near(this.served));
    expect(await signature(this.server.as(this.name))).toEqual(near(this.learners.get(this.name).answer));
  }

  async checkFolders() {
    for (const [name, { t, answer }] of this.learners) {
      expect((await status(join(this.root, name))).learner.feedback).toBe(t);
      expect(await signatureOf(join(this.root, name))).toEqual(near(answer));
    }
    for (const [folder, answer] of this.forks) expect(await signatureOf(folder)).toEqual(near(answer));
  }
}

const ACTIONS = {
  async extendAndPrune(world) {
    world.phases.push({ ...world.phases.at(-1), name: `p${world.phases.length}` });
    await finishRun(world.chain, {}, world.recipe);
  },
  async replace(world) {
    // The others' parents are pruned, so the chain starts again from its first phase.
    world.phases = [{ ...world.phases[0], learningRate: 1.5 * world.phases[0].learningRate }];
    await finishRun(world.chain, {}, world.recipe);
  },
  async killRun(world) {
    const name = `p${world.phases.length}`;
    world.phases.push({ ...world.phases.at(-1), name });
    const wrap = beforeCall("exportCheckpoint", 1, () => Promise.reject(new Error("Killed.")));
    expect((await followRun(world.chain, { wrap }, world.recipe)).error.message).toBe("Killed.");
    appendFileSync(join(world.chain.out, "phases", name, "steps.jsonl"), '{"step":9,"lo\n');
    await status(world.chain.out);
    await finishRun(world.chain, {}, world.recipe);
  },
  async fork(world) {
    const out = join(scratch(), "fork");
    await finish((more) => fork(world.chain.out, { phase: world.phases.at(-1).name, out, ...more }));
    world.forks.set(out, await signatureOf(world.chain.out));
  },
  async feedback(world) {
    const learner = world.learners.get(world.name);
    const client = world.server.as(world.name);
    expect((await correct(client, "Town?", `Oslo ${learner.t}`)).t).toBe(++learner.t);
    const answer = await signature(client);
    expect(answer).not.toEqual(near(learner.answer));
    learner.answer = answer;
  },
  killKernel: (world) => world.server.crash(),
  async serveLatest(world) {
    await world.serve(world.chain.out, `learner${world.learners.size}`);
    await world.checkServer();
    await world.checkMoved();
  },
  tearAppends(world) {
    for (const log of ["feedback.jsonl", "replies.jsonl"]) appendFileSync(join(world.folder, log), '{"t":99,"id":"c');
  },
  killInCommit: (world) =>
    world.killServer((t) => {
      const state = (name) => join(world.folder, "states", String(name));
      if (existsSync(state(t))) cpSync(state(t), state(`${t + 1}.gainchain.partial`), { recursive: true });
      appendFileSync(join(world.folder, "feedback.jsonl"), `{"t":${t + 1},"ti`);
    }),
  tearLastLine: (world) =>
    world.killServer(() => {
      const log = join(world.folder, "feedback.jsonl");
      truncateSync(log, Math.max(0, readFileSync(log).length - 20));
    }),
};

test("nothing that was promised is lost, and nothing answers from other weights than it reports", async () => {
  // Every action is in every trial, so that a few trials meet them all.
  const actions = [...Object.keys(ACTIONS), "feedback", "feedback", "killKernel"];
  const property = fc.asyncProperty(
    fc.constantFrom("merged", "adapter"),
    fc.constantFrom("lora", "icl"),
    fc.shuffledSubarray(actions, { minLength: actions.length }),
    async (handOver, learn, order) => {
      const world = new World(handOver, learn);
      try {
        await finishRun(world.chain);
        await ACTIONS.serveLatest(world);
        for (const action of ["feedback", ...order]) {
          await ACTIONS[action](world);
          await world.checkServer();
        }
        await world.checkFolders();
      } finally {
        await world.server?.stop();
      }
    },
  );
  await fc.assert(property, { seed: SEED, numRuns: TRIALS, endOnFailure: true });
});
