// Lessons that aren't in the weights: export says so, and push uploads no text unasked.
import { join } from "node:path";
import { expect, test } from "vitest";
import { exportModel, push } from "../../src/index.js";
import { finish } from "../helpers/engine.js";
import { json, scratch, write } from "../helpers/files.js";
import { finishRun, stageRecipe } from "../helpers/learning.js";
import { mockUploads } from "../helpers/mock-uploads.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { correct, withServer } from "./helpers.js";

async function exported(source, format) {
  const out = join(scratch(), "out");
  return finish((more) => exportModel(source, { format, out, ...more }));
}

async function learner(learn) {
  const learners = scratch();
  await withServer(tinyModel(), { learn, learners }, ({ as }) => correct(as("ann"), "Secret?", "Zorblax"));
  return join(learners, "ann");
}

test.each(["merged", "onnx"])("a %s export says which lessons aren't in its weights", async (format) => {
  const { result, warnings } = await exported(await learner("icl"), format);
  expect([result.notInWeights, warnings]).toEqual([["examples"], expect.stringContaining("examples aren't in the")]);
  expect(await exported(await learner("lora"), format)).toMatchObject({ result: { notInWeights: [] }, warnings: "" });
});

test("so does one of a cartridge", async () => {
  const train = ["Sales rose in the north.", "Sales fell in the south."].map((text) => ({ text: text.repeat(4) }));
  const stages = [{ name: "one", train, eval: [{ text: "Sales rose again." }] }];
  const chain = stageRecipe({
    stages,
    phases: [{ stage: "one", method: "cartridge", positions: 8, objective: "next-token" }],
  });
  await finishRun(chain);
  expect((await exported(chain.out, "merged")).result.notInWeights).toEqual(["cartridge"]);
});

test("push uploads no part of a memory that holds text, unless it is asked to", async () => {
  const hub = await mockUploads("lab/chain");
  const source = await learner("icl");
  const { folder } = (await exported(source, "merged")).result;
  const usage = json(folder, "gainchain.json");
  const documents = [{ id: "1", subject: "A", date: "2020-01-01", text: "Zorblax" }];
  const memory = {
    playbook: [{ id: "str-1", section: "s", helpful: 0, harmful: 0, content: "Zorblax" }],
    notes: "Zorblax",
    instruction: { text: "Zorblax", replaces: "Zorblax" },
    documents,
    readings: documents,
  };
  write(join(folder, "gainchain.json"), { ...usage, memory });
  const leaks = () => Object.keys(hub.files).filter((file) => hub.files[file].includes("Zorblax"));
  for (const state of [source, folder]) {
    expect((await finish((more) => push(state, "lab/chain", more))).warnings).toContain("--with-memory");
    expect([leaks(), String(hub.files["README.md"])]).toEqual([[], expect.stringContaining("wasn't uploaded")]);
    await finish((more) => push(state, "lab/chain", { ...more, withMemory: true }));
    expect(leaks()).toEqual(["gainchain.json"]);
  }
});
