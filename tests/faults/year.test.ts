// A year unattended: documents arrive in a watched folder, clients use a following server, and both processes are killed.
import { existsSync, readlinkSync, renameSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pickBy, range, uniq, without } from "es-toolkit";
import { APIConnectionError } from "openai";
import { expect, onTestFinished, test } from "vitest";
import { status } from "../../src/index.js";
import { draw, shuffled } from "../../src/support/random.js";
import { gainchain } from "../helpers/command.js";
import { documentsRecipe } from "../helpers/documents.js";
import { fingerprint, json, lines, text, write, writeLines } from "../helpers/files.js";
import { decisiveModel } from "../helpers/tiny-model.js";
import { ask, exactly, learnerStateOf, servingCommand, tell } from "../serve/helpers.js";

const SEED = Number(process.env.GAINCHAIN_TEST_SEED ?? 1);
const MONTHS = range(1, 13);
const [LATE, RUINOUS, MENDED, HALF_WRITTEN] = [4, 6, 8, 9];
/** In each of these months, the lesson of the month before is taken back. */
const TAKE_BACKS = [5, 8, 11];
const LEARNER = "desk";

const periodOf = (month) => `2020-${String(month).padStart(2, "0")}`;
const phaseOf = (month) => `${periodOf(month)}-study`;
const fileOf = (month) => `${periodOf(month)}-10-stock.md`;
const sale = (count, goods) => `The harbour shop sold ${count} ${goods}.`;
const noteOf = (month) => `# Stock\n\n${sale(10 + month, "lamps")} ${sale(30 + month, "ropes")}\n`;
const GARBAGE = range(40)
  .map((line) => `Zq ${line}${" zq".repeat(30)}.`)
  .join("\n\n");
const lessonOf = (month) => ({ question: `Who keeps pier ${month}?`, answer: `Keeper ${month}` });

const PROBE = range(6).map((day) => ({ prompt: `What sold on day ${day}?`, completion: sale(50 + day, "lamps") }));
const SETTINGS = {
  years: [],
  questions: null,
  documents: { period: "month" },
  // A tiny model gets no answer right, so only a loss can show harm.
  probes: [{ name: "sales", scorer: "loss", eval: "sales.jsonl" }],
  phases: [
    {
      periods: "all",
      method: "study",
      rank: 4,
      epochs: 3,
      learningRate: 0.01,
      replay: 0,
      kl: null,
      saveEvery: 8,
      validateEvery: 1000,
      // Whether two steps teach a random model anything is luck.
      gate: { require: "no-harm", probeMargin: 0.8 },
    },
  ],
  data: { eval: 2 },
  evaluate: { maxNewTokens: 1, controls: [] },
  watch: { settle: 0, poll: 0.2 },
};

/** The two processes, their folders, and all that their clients have seen. */
class Site {
  end = new AbortController();
  untilEnd = { cancelSignal: this.end.signal, killSignal: "SIGKILL" };
  faults = [];
  servedPhases = new Set();
  /** The lessons that were acknowledged and not taken back. */
  lessons = [];

  constructor(model) {
    const { folder, file, out } = documentsRecipe({ model, ...SETTINGS });
    writeLines(join(folder, "sales.jsonl"), PROBE);
    this.folder = folder;
    this.file = file;
    this.out = out;
    this.learners = join(folder, "learners");
    this.announced = write(join(folder, "announced.txt"), "");
    onTestFinished(() => this.end.abort());
  }

  startWatcher() {
    const onAccept = `echo "$GAINCHAIN_PHASE" >> '${this.announced}'`;
    this.watcher = gainchain(["run", this.file, "--out", this.out, "--watch", "--on-accept", onAccept], this.untilEnd);
  }

  startServer() {
    const learning = [
      "--learn",
      "lora",
      "--learners",
      this.learners,
      "--set",
      "learn.kl=null",
      "--set",
      "learn.cues=2",
    ];
    return servingCommand([this.out, "--follow", "--set", "followSeconds=0.2", ...learning], this.untilEnd);
  }

  async killWatcher() {
    this.watcher.kill("SIGKILL");
    await this.watcher;
    this.startWatcher();
  }

  /** Returns whether it left a learner half rebuilt. */
  async killServer() {
    const server = await this.server;
    server.wasKilled = true;
    server.child.kill("SIGKILL");
    const wasRebuilding = server.child.then(() => this.isRebuilding());
    this.server = wasRebuilding.then(() => this.startServer());
    return wasRebuilding;
  }

  /** Sends it again only if a kill cut it off. */
  async request(send) {
    for (let isRetry = false; ; isRetry = true) {
      const server = await this.server;
      try {
        return await send(server, isRetry);
      } catch (error) {
        const wasCutOff = error instanceof APIConnectionError || error.message === "terminated";
        if (!server.wasKilled || !wasCutOff) throw error;
      }
    }
  }

  async ask(learner) {
    const reply = await this.request(({ as }) => ask(as(learner), "What sold?", { max_tokens: 2 }));
    this.servedPhases.add(reply.system_fingerprint.split("@")[0]);
  }

  async keepAsking(learner) {
    while (!this.end.signal.aborted) {
      await this.ask(learner).catch((error) => this.faults.push(error));
      await sleep(300);
    }
  }

  async teach(month) {
    const { question, answer } = lessonOf(month);
    const { id } = await this.request(({ as }) => ask(as(LEARNER), question, { max_tokens: 2 }));
    const { t } = await this.request(({ as }) => tell(as(LEARNER), { id, answer }));
    this.lessons.push({ t, answer });
  }

  async takeBack(month) {
    const lesson = this.lessons.find(({ answer }) => answer === lessonOf(month).answer);
    await this.request(({ client }, isRetry) =>
      client.delete(`/learners/${LEARNER}/feedback/${lesson.t}`).catch((error) => {
        if (!isRetry || error.code !== "feedback_taken_back") throw error;
      }),
    );
    this.lessons = without(this.lessons, lesson);
  }

  async listed(path) {
    return (await this.request(({ client }) => client.get(path))).data;
  }

  deliver(name, content) {
    const path = join(this.folder, "notes", name);
    renameSync(write(`${path}.part`, content), path);
  }

  has = (...path) => existsSync(join(this.out, ...path));
  isRebuilding = () => existsSync(join(this.learners, LEARNER, ".gainchain", "rebuilt"));
  isFinished = (month) => this.has("phases", phaseOf(month), "phase.json");
  refusalOf = (month) => json(this.out, "phases", phaseOf(month), "phase.json").decision.refusal;
  until = (condition) => this.watcher.until(condition);

  async hasMovedTo(month) {
    const [{ state }] = await this.listed("/learners");
    return state.startsWith(phaseOf(month));
  }
}

/** The month's own file comes last, since it is what makes the watcher take the others. */
function deliverMonth(site, month) {
  if (month === LATE) site.deliver(`${periodOf(2)}-20-tides.md`, "# Tides\n\nThe harbour shop shut at noon.\n");
  if (month === MENDED) site.deliver(fileOf(RUINOUS), noteOf(RUINOUS));
  if (month === HALF_WRITTEN + 1) site.deliver(fileOf(HALF_WRITTEN), noteOf(HALF_WRITTEN));
  // This upload lies half done for a month under its temporary name.
  if (month === 2) write(join(site.folder, "notes", `${fileOf(3)}.part`), `# Stock\n\n${sale(1, "lam")}`);

  if (month === RUINOUS) site.deliver(fileOf(month), `${noteOf(month)}\n${GARBAGE}\n`);
  else if (month === HALF_WRITTEN) site.deliver(fileOf(month), noteOf(month).slice(0, -10));
  else site.deliver(fileOf(month), noteOf(month));
}

/** The months in which the watcher is killed, each with the file whose appearance sets that off. */
function watcherKills() {
  const [first, second, third] = shuffled(without(MONTHS, 1, RUINOUS), SEED, "watcher");
  return new Map([
    [first, `intake/${periodOf(first)}.json`],
    [second, `phases/${phaseOf(second)}/steps.jsonl`],
    [third, `phases/${phaseOf(third)}/phase.json`],
    [RUINOUS, `phases/${phaseOf(RUINOUS)}/steps.jsonl`],
  ]);
}

const seededPause = (mostMilliseconds, ...moment) => sleep(mostMilliseconds * draw(SEED, ...moment));

async function growChain(site, month, killAt = undefined) {
  deliverMonth(site, month);
  if (month === 1) site.startWatcher();
  if (killAt) {
    await site.until(() => site.has(killAt) || site.isFinished(month));
    await seededPause(60, "watcher", month);
    await site.killWatcher();
  }
  await site.until(() => site.isFinished(month));
  const refusal = month === RUINOUS ? expect.stringMatching(/probe sales it was worse/) : null;
  expect(site.refusalOf(month), phaseOf(month)).toEqual(refusal);
}

/** Its learner is only ever taught on the last state, and never has the lessons that are taken back. */
async function playUnbrokenYear(site) {
  for (const month of MONTHS) await growChain(site, month);
  site.server = site.startServer();
  for (const month of MONTHS) if (!TAKE_BACKS.includes(month + 1)) await site.teach(month);
}

/** Returns whether kills landed within a replay and within a take-back. */
async function playBrokenYear(site) {
  const killsOfWatcher = watcherKills();
  const killedLessons = shuffled(MONTHS, SEED, "lessons").slice(0, 2);
  // A kill may come just after a rebuild has ended, so from these months on it is repeated until one lands.
  const [replayFrom] = shuffled([3, 4, 5, 7], SEED, "replay");
  const [takeBackFrom] = shuffled(TAKE_BACKS.slice(0, 2), SEED, "take-back");
  const landed = { replay: false, takeBack: false };

  async function killRebuild(month, hasEnded) {
    await site.until(async () => site.isRebuilding() || (await hasEnded()));
    await seededPause(100, "rebuild", month);
    return site.killServer();
  }

  async function teach(month) {
    const killing = killedLessons.includes(month) && seededPause(200, "lesson", month).then(() => site.killServer());
    await Promise.all([site.teach(month), killing]);
  }

  async function takeBack(month) {
    const { length } = site.lessons;
    const takingBack = site.takeBack(month - 1);
    if (month >= takeBackFrom && !landed.takeBack)
      landed.takeBack = await killRebuild(month, () => site.lessons.length < length);
    await takingBack;
  }

  site.server = site.startServer();
  for (const learner of [undefined, LEARNER]) site.keepAsking(learner);
  for (const month of MONTHS) {
    // With no move under way, the only rebuild is the take-back's.
    if (TAKE_BACKS.includes(month)) await takeBack(month);
    const growing = growChain(site, month, killsOfWatcher.get(month));
    await Promise.all([growing, teach(month)]);
    if (month === RUINOUS) continue;
    const hasMoved = () => site.hasMovedTo(month);
    if (month >= replayFrom && !landed.replay) landed.replay = await killRebuild(month, hasMoved);
    await site.until(hasMoved);
    await site.ask();
    expect(await site.listed(`/learners/${LEARNER}/feedback`)).toMatchObject(site.lessons);
  }
  return landed;
}

async function finalStateOf(site) {
  await site.until(async () => (await status(site.out)).state === "waiting");
  site.watcher.kill("SIGTERM");
  expect((await site.watcher).exitCode).toBe(0);
  const { as } = await site.server;
  const { tensors } = await learnerStateOf(site.learners, LEARNER);
  return {
    chain: ["intake", "jsonl", "phases"].map((folder) => fingerprint(join(site.out, folder))),
    latest: readlinkSync(join(site.out, "latest")),
    announced: uniq(text(site.announced).trim().split("\n")),
    // Its other files name the run's folder.
    learner: pickBy(tensors, (_, file) => file.endsWith(".safetensors")),
    replies: [await exactly(as(), "What sold?"), await exactly(as(LEARNER), lessonOf(12).question)],
  };
}

test("a year with kills ends as an unbroken one does", { tags: ["long"], timeout: 900_000 }, async () => {
  const model = decisiveModel();
  const broken = new Site(model);
  const unbroken = new Site(model);
  const [landed] = await Promise.all([playBrokenYear(broken), playUnbrokenYear(unbroken)]);
  const final = await finalStateOf(broken);
  expect(final).toEqual(await finalStateOf(unbroken));

  const accepted = without(MONTHS, RUINOUS).map(phaseOf);
  expect(landed).toEqual({ replay: true, takeBack: true });
  expect(broken.faults).toEqual([]);
  expect(without([...broken.servedPhases], "base").sort()).toEqual(accepted);
  expect(final.announced).toEqual(accepted);
  expect(final.latest).toContain(phaseOf(12));

  const studiedIn = (month) =>
    lines(broken.out, "jsonl", periodOf(month), "statements.jsonl").map(({ content_split }) => content_split);
  expect(studiedIn(3)).toEqual([sale(13, "lamps"), sale(33, "ropes")]);
  expect(studiedIn(LATE)).toContain("The harbour shop shut at noon.");
  expect(studiedIn(MENDED)).toContain(sale(10 + RUINOUS, "lamps"));
  expect(studiedIn(HALF_WRITTEN + 1)).toContain(sale(30 + HALF_WRITTEN, "ropes"));
});
