// Listing lessons, taking them back, importing them from logs, and thumbs.
import fs, { cpSync, existsSync, readFileSync, rmSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { omit } from "es-toolkit";
import { expect, test, vi } from "vitest";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { chatRows } from "../../src/core/rows.js";
import { report, resultOf, teach } from "../../src/index.js";
import { LearnerFolder } from "../../src/store/learners/folder.js";
import { filesUnder } from "../../src/support/files/durable.js";
import { gainchain } from "../helpers/command.js";
import { lines, scratch, write } from "../helpers/files.js";
import { decisiveModel } from "../helpers/tiny-model.js";
import { unpack } from "../release/archive.js";
import { LEARNERS } from "../release/stored-forms.js";
import { ask, correct, exactly, learnerStateOf, refusal, tell, withServer } from "./helpers.js";

const model = decisiveModel();
const job = { emit() {}, signal: new AbortController().signal };
const MARKER = "Zorblax";

const asked = (content) => [{ role: "user", content }];
const logged = (question, answer, more = {}) => ({ messages: asked(question), reply: "No idea.", answer, ...more });
const takeBack = (client, name, which) => client.delete(`/learners/${name}/feedback${which}`);
const numbersOf = async (client, name) => (await client.get(`/learners/${name}/feedback`)).data.map(({ t }) => t);

function withLearners(learn, work, settings = learn === "lora" ? { learn: { kl: null } } : {}) {
  const learners = scratch();
  return withServer(model, { learn, learners, settings }, (server) => work({ ...server, learners }));
}

async function filesWith(word, folder) {
  return (await filesUnder(folder)).filter((file) => readFileSync(join(folder, file)).includes(word));
}

test.each(["lora", "ridge", "icl", "sdpo", "ace"])("%s is left as if it had never had the lesson", (learn) =>
  withLearners(
    learn,
    async ({ as, client, learners }) => {
      const [first, ...later] = ["Town?", "City?", "Port?", "Bay?"].map((question) => logged(question, "Oslo"));
      const last = later.pop();
      for (const lesson of [first, logged("Name?", MARKER), ...later]) await tell(as("ann"), lesson);
      for (const lesson of [first, ...later]) await tell(as("bob"), lesson);
      // The tiny model's reflections may add nothing to a playbook.
      if (learn !== "ace")
        expect(await learnerStateOf(learners, "ann")).not.toEqual(await learnerStateOf(learners, "bob"));

      expect(await takeBack(client, "ann", "/2")).toMatchObject({ deleted: true, taken_back: [2] });
      expect(await learnerStateOf(learners, "ann")).toEqual(await learnerStateOf(learners, "bob"));
      for (const name of ["ann", "bob"]) await tell(as(name), last);
      expect(await learnerStateOf(learners, "ann")).toEqual(await learnerStateOf(learners, "bob"));
      expect(await exactly(as("ann"), "Name?")).toEqual(await exactly(as("bob"), "Name?"));
      expect(await numbersOf(client, "ann")).toEqual([1, 3, 4, 5]);
    },
    learn === "ace" ? { learn: { reflector: { maxTokens: 16 } } } : {},
  ),
);

test.each(["lora", "icl"])("the text of a lesson leaves the folder of %s, and a user's file stays", (learn) =>
  withLearners(
    learn,
    async ({ as, client, learners }) => {
      const root = join(learners, "ann");
      // Too long to be whole in its line, so its request must outlive keptReplies.
      await correct(as("ann"), `Town${"?".repeat(500)}`, "Oslo");
      const { id } = await ask(as("ann"), `Is it ${MARKER}?`);
      await tell(as("ann"), { id, answer: MARKER, text: `Say ${MARKER}.` });
      await new LearnerFolder(root).freeze(job);
      await resultOf(report([root]));
      write(join(root, "notes.txt"), "mine");
      const holding = ["feedback.jsonl", `replies/${id}.json`, "report.html", "states/2/snapshot.json"];
      expect(await filesWith(MARKER, root)).toEqual(expect.arrayContaining(holding));
      const unrelated = await ask(as("ann"), "Hello?");
      await ask(as("ann"), `You said ${MARKER}.`);

      await takeBack(client, "ann", "/2");
      expect(await filesWith(MARKER, learners)).toEqual([]);
      expect(existsSync(join(root, "checkpoints", "2"))).toBe(false);
      expect(await filesWith("mine", root)).toContain("notes.txt");
      expect((await resultOf(report([root]))).gain.online.n).toBe(1);
      expect((await tell(as("ann"), { id: unrelated.id, answer: "Hi" })).t).toBe(3);
    },
    { limits: { keptReplies: 2 } },
  ),
);

test("a response that holds a lesson can't be fetched or continued once that is taken back, and others can", () =>
  withLearners("icl", async ({ as, client }) => {
    const ann = as("ann");
    const respond = (input, more = {}) => ann.responses.create({ input, max_output_tokens: 2, ...more });
    const unrelated = await respond("Hello?");
    const taught = await respond("Name?");
    await tell(ann, { id: taught.id, answer: MARKER });
    const quoting = await respond(`You said ${MARKER}.`);
    await takeBack(client, "ann", "/1");
    for (const { id } of [taught, quoting]) {
      expect(await refusal(ann.responses.retrieve(id))).toMatchObject({ status: 404 });
      expect(await refusal(respond("And?", { previous_response_id: id }))).toMatchObject({ status: 400 });
    }
    expect(await refusal(respond("And?", { previous_response_id: unrelated.id }))).toBe("none");
  }));

test("a reply that a crash left out of the costs goes with the lesson that it quotes", () =>
  withLearners("icl", async ({ as, client, learners }) => {
    await correct(as("ann"), "Name?", MARKER);
    await ask(as("ann"), `You said ${MARKER}.`);
    write(join(learners, "ann", "replies.jsonl"), "");
    await takeBack(client, "ann", "/1");
    expect(await filesWith(MARKER, learners)).toEqual([]);
  }));

test("lessons are listed, and taken back since a number or a time, and no number is used again", () =>
  withLearners("lora", async ({ as, client }) => {
    for (const question of ["A?", "B?", "C?", "D?"]) await correct(as("ann"), question, "Oslo");
    const { data } = await client.get("/learners/ann/feedback");
    expect(data[1]).toMatchObject({ t: 2, question: "B?", answer: "Oslo" });
    expect((await client.get("/learners")).data).toMatchObject([{ id: "ann", method: "lora", feedback: 4 }]);

    const time = data[2].time.replace("Z", "+00:00");
    expect((await takeBack(client, "ann", `?since=${time}`)).taken_back).toEqual([3, 4]);
    for (const [name, which, status, code] of [
      ["ann", "/3", 404, "feedback_taken_back"],
      ["ann", "/5", 404, "feedback_not_found"],
      ["ann", "/0", 404, "feedback_not_found"],
      ["ann", "", 400, "invalid_value"],
      ["ann", "?since=2027-01-01T09:00:00", 400, "invalid_value"],
      ["bob", "/1", 404, "learner_not_found"],
    ])
      expect(await refusal(takeBack(client, name, which))).toMatchObject({ status, code });
    expect(await takeBack(client, "ann", "?since=9")).toMatchObject({ deleted: false });

    expect((await takeBack(client, "ann", "?since=1")).taken_back).toEqual([1, 2]);
    expect(await exactly(as("ann"), "A?")).toEqual(await exactly(client, "A?"));
    expect(await correct(as("ann"), "E?", "Lima")).toMatchObject({ t: 5, gain: 0 });
    await correct(as("bob"), "E?", "Lima");
    expect(await exactly(as("ann"), "E?")).toEqual(await exactly(as("bob"), "E?"));
  }));

test("feedback that came during a rebuild is kept, and one that only undid the lesson counts once", () =>
  withLearners("lora", async ({ as, client, learners }) => {
    const { id } = await ask(as("ann"), "Town?");
    for (const answer of ["Oslo", MARKER, "Oslo"]) await tell(as("ann"), { id, answer });
    const later = ["A?", "B?", "C?"].map((question) => logged(question, "Lima"));
    const removal = takeBack(client, "ann", "/2").then(({ deleted }) => deleted);
    for (const lesson of later) await tell(as("ann"), lesson);
    expect(await removal).toBe(true);
    for (const lesson of [logged("Town?", "Oslo"), ...later]) await tell(as("bob"), lesson);
    expect(await learnerStateOf(learners, "ann")).toEqual(await learnerStateOf(learners, "bob"));
    expect(await numbersOf(client, "ann")).toEqual([1, 3, 4, 5, 6]);
  }));

/** Copies the folder before each rename and removal, as a kill at that moment would leave it. */
async function copiesDuring(root, work) {
  const copies = [];
  const spies = ["rename", "rm"].map((name) => {
    const real = fs.promises[name];
    return vi.spyOn(fs.promises, name).mockImplementation((...args) => {
      copies.push(join(scratch(), "ann"));
      cpSync(root, copies.at(-1), { recursive: true });
      return real(...args);
    });
  });
  syncBuiltinESMExports();
  try {
    await work();
  } finally {
    for (const spy of spies) spy.mockRestore();
    syncBuiltinESMExports();
  }
  return copies;
}

test("a kill at any moment leaves the old learner or the new one, and never the old after the new", () =>
  withLearners("icl", async ({ as, client, learners }) => {
    const root = join(learners, "ann");
    for (const answer of [MARKER, "Oslo"]) await tell(as("ann"), logged(`${answer}?`, answer));
    const states = { 2: await learnerStateOf(root) };
    const copies = await copiesDuring(root, () => takeBack(client, "ann", "/1"));
    states[1] = await learnerStateOf(root);
    const lessonsLeft = [];
    for (const copy of copies) {
      const folder = new LearnerFolder(copy);
      const { length } = await folder.readFeedback();
      await folder.checkState((await folder.repair(job)).at(-1), job);
      expect(await learnerStateOf(copy)).toEqual(states[length]);
      if (length === 1) expect(await filesWith(MARKER, copy)).toEqual([]);
      lessonsLeft.push(length);
    }
    expect(lessonsLeft.join("")).toMatch(/^2{5,}1{5,}$/);
  }));

test("a lesson whose request is gone is named, and can be taken back with those after it", () =>
  withLearners("icl", async ({ as, client, learners }) => {
    await correct(as("ann"), "Town?", "Oslo");
    await correct(as("ann"), "City?", "Oslo");
    await tell(as("ann"), { messages: [{ role: "system", content: "Be brief." }, ...asked("Bay?")], answer: "Lima" });
    rmSync(join(learners, "ann", "replies"), { recursive: true });
    const refused = await refusal(takeBack(client, "ann", "/1"));
    expect(refused).toMatchObject({ status: 409, message: expect.stringContaining("feedback 3 again") });
    expect(await numbersOf(client, "ann")).toEqual([1, 2, 3]);
    // A short question with nothing before it is whole in its line.
    await takeBack(client, "ann", "?since=2");
    await correct(as("bob"), "Town?", "Oslo");
    expect(await learnerStateOf(learners, "ann")).toEqual(await learnerStateOf(learners, "bob"));
  }));

test.each(Object.keys(LEARNERS))("a lesson is taken back from the %s learner of 7ab7e41", async (learn) => {
  const root = await unpack("stored-forms.tar.br");
  vi.stubEnv("GAINCHAIN_BASE", join(root, "base"));
  const options = { learn, learners: join(root, `${learn}-learners`), settings: { learn: LEARNERS[learn] } };
  await withServer(join(root, "adapters"), options, async ({ as, client }) => {
    const [, { question, answer }] = (await client.get("/learners/ann/feedback")).data;
    await takeBack(client, "ann", "/1");
    await correct(as("bob"), question, answer);
    expect(await learnerStateOf(options.learners, "ann")).toEqual(await learnerStateOf(options.learners, "bob"));
  });
});

test("a log is imported once, with its bad rows named, and brings back nothing that was taken back", () =>
  withLearners("icl", async ({ url, client, learners }) => {
    const rows = [
      logged("Town?", "Oslo", { user: "u1" }),
      logged("Town?", "Lima"),
      { messages: [...asked("Bay?"), { role: "assistant", content: MARKER }], reward: 1 },
      { messages: asked("Port?"), reply: "Rome", reward: -1 },
      { messages: "Port?", answer: "Rome" },
      { answer: "Rome" },
      logged(null, "Rome"),
    ];
    const file = join(scratch(), "log.jsonl");
    write(file, `\uFEFF${rows.map((row) => JSON.stringify(row)).join("\r\n")}\r\n\r\n{"messages":`);
    const first = await resultOf(teach(file, { url, learner: "ann" }));
    expect(first).toMatchObject({ learned: 3, refused: [4, 5, 6, 7, 9].map((line) => ({ line })) });
    const array = join(scratch(), "log.json");
    write(array, JSON.stringify(rows));
    await expect(resultOf(teach(array, { url, learner: "ann" }))).rejects.toThrow(/is a JSON array/);
    await takeBack(client, "ann", "/3");
    const again = await gainchain(["teach", file, "--learner", "ann", "--url", url]);
    expect(again).toMatchObject({ exitCode: 1, stdout: "Learned: 0. Had before: 2. Taken back: 1." });
    expect(again.stderr).toMatch(/line 4: icl keeps examples.*line 6: It has no messages/s);
    expect(await numbersOf(client, "ann")).toEqual([1, 2]);
    expect(await filesWith(MARKER, learners)).toEqual([]);
  }));

test("a thumb up teaches the reply, without an end if it was cut off, and a thumb down is refused", async () => {
  const reply = { messages: asked("Town?"), reply: "Oslo" };
  await withLearners("lora", async ({ as, client, learners }) => {
    expect(await tell(as("ann"), { ...reply, reward: 1 })).toMatchObject({ used: ["reward"], gain: null });
    await tell(as("bob"), logged("Town?", "Oslo"));
    expect(await learnerStateOf(learners, "ann")).toEqual(await learnerStateOf(learners, "bob"));
    expect((await refusal(tell(as("eve"), { ...reply, reward: -1 }))).message).toMatch(/doesn't say what would/);
    expect((await client.get("/learners")).data.map(({ id }) => id)).toEqual(["ann", "bob"]);

    const cut = await ask(as("cid"), "Town?", { max_tokens: 3, logit_bias: { 0: -100, 2: -100 } });
    expect(cut.choices[0].finish_reason).toBe("length");
    await tell(as("cid"), { id: cut.id, reward: 1 });
    expect(lines(learners, "cid", "feedback.jsonl")[0].steps[0].loss).toBeGreaterThan(0);
    const [line] = (await learnerStateOf(learners, "cid")).snapshot.corrections;
    const tokenizer = await ChatTokenizer.open(model, model);
    const [taught] = await chatRows(line, tokenizer);
    const [whole] = await chatRows(omit(line, ["isCutOff"]), tokenizer);
    expect([...taught.tokens, ...tokenizer.endOfTurn]).toEqual([...whole.tokens]);
  });
  await withLearners("icl", async ({ as }) => {
    const refused = await refusal(tell(as("ann"), { ...reply, finish_reason: "length", reward: 1 }));
    expect(refused.message).toMatch(/cut off, and icl would take it for a whole answer/);
  });
});
