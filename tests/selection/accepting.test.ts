// RUN/latest, the outcome of a command, and the user's command on each acceptance.
import { cpSync, existsSync, mkdirSync, readdirSync, readlinkSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { openSource } from "../../src/api/deploy/source.js";
import { fork, resume, StoppedError } from "../../src/index.js";
import { expandSources } from "../../src/tasks/sources.js";
import { gainchain } from "../helpers/command.js";
import { finish, quietJob } from "../helpers/engine.js";
import { scratch, text, write } from "../helpers/files.js";
import { finishRun, followRun } from "../helpers/learning.js";
import { phase, validated } from "./helpers.js";

const GOOD = phase("one", { name: "good", steps: 2 });
const RUINOUS = phase("one", { name: "ruinous", steps: 2, learningRate: 30, gate: true });
const NEXT = phase("one", { name: "next", steps: 2 });

const chain = validated({ phases: [GOOD, RUINOUS], checkpoints: { keep: 1 } });
const withPhases = (...phases) => [`phases=${JSON.stringify(phases)}`];
const targetOf = (out) => readlinkSync(join(out, "latest"));
const logging = (log) => `test -f "$GAINCHAIN_MODEL/config.json" && echo "$GAINCHAIN_PHASE $GAINCHAIN_RUN" >> ${log}`;

function copyOfRun({ name = "run", ...options } = {}) {
  const out = join(scratch(), name);
  cpSync(chain.out, out, { recursive: true, verbatimSymlinks: true, ...options });
  return out;
}

let first = null;
beforeAll(async () => {
  first = await finishRun(chain);
});

test("latest leads to the last accepted state, for gainchain too, and is never read as data", async () => {
  expect(first.result).toMatchObject({ outcome: "accepted", accepted: ["good"], refused: ["ruinous"] });
  expect(targetOf(chain.out)).toBe("phases/good/model");
  const source = await openSource(join(chain.out, "latest"), {}, quietJob());
  expect([source.origin.phase, source.folder]).toEqual(["good", join(chain.out, "phases/good/exact")]);
  const data = await expandSources(chain.folder, ["json", "txt"], quietJob());
  expect(data.map(({ path }) => path)).toEqual([chain.file]);
});

test("a script can tell the three outcomes apart", async () => {
  const out = copyOfRun();
  const again = await gainchain(["resume", out, "--exit-code", "--json"]);
  expect([again.exitCode, JSON.parse(again.stdout).outcome]).toEqual([4, "nothing-new"]);

  // The command that reports a phase needn't be the one that trained it.
  const set = withPhases(GOOD, RUINOUS, { ...RUINOUS, name: "worse" });
  const onEvent = ({ message }, stop) => /worse was refused/.test(message) && stop();
  const later = withPhases(GOOD, RUINOUS, { ...RUINOUS, name: "worse" }, NEXT);
  expect((await followRun(chain, { onEvent }, { out, set: later })).error).toBeInstanceOf(StoppedError);
  expect((await gainchain(["resume", out, "--exit-code", "--set", set[0]])).exitCode).toBe(3);
  expect((await gainchain(["resume", out])).exitCode).toBe(0);
});

test("the command runs for each acceptance, again after a failure or a stop, and only when it is given", async () => {
  const out = copyOfRun({ name: "$(touch oops) 'run'" });
  const log = join(scratch(), "log");
  const set = withPhases(GOOD, RUINOUS, NEXT);
  const onEvent = ({ message }, stop) => /^Running the --on-accept/.test(message) && stop();
  const stopped = await followRun(chain, { onEvent }, { out, set, onAccept: "exec sleep 60" });
  expect([stopped.error?.name, targetOf(out)]).toEqual(["StoppedError", "phases/next/model"]);
  expect(existsSync(join(out, "phases/good/model"))).toBe(false);

  const resumed = (onAccept) => finish((options) => resume(out, { ...options, onAccept }));
  const failed = await resumed("echo no route; exit 7");
  expect(failed.result).toMatchObject({
    outcome: "accepted",
    onAcceptFailures: [expect.stringMatching(/failed for next.*status 7.*no route/)],
  });
  expect((await resumed(undefined)).warnings).toMatch(/still due for next/);
  await resumed(logging(log));
  await resumed(logging(log));
  expect([text(log), existsSync(join(out, "pending.json"))]).toEqual([`next ${out}\n`, false]);

  const inRecipe = await followRun(chain, {}, { out, set: [...set, "onAccept=true"] });
  expect(inRecipe.error.message).toMatch(/onAccept isn't a setting/);
});

test("a fork has its own latest, and runs the command before a state is pruned", async () => {
  const out = join(scratch(), "fork");
  const log = join(scratch(), "log");
  const set = withPhases(GOOD, NEXT, { ...NEXT, name: "last" });
  await finish((options) => fork(chain.out, { ...options, phase: "good", out, set, onAccept: logging(log) }));
  expect([text(log), targetOf(out)]).toEqual([`next ${out}\nlast ${out}\n`, "phases/last/model"]);
});

test("latest moves back before a replaced phase is deleted", async () => {
  const out = copyOfRun();
  const keep = "checkpoints.keep=all";
  await finishRun(chain, {}, { out, set: [keep, ...withPhases(GOOD, RUINOUS, NEXT)] });
  const set = [keep, ...withPhases(GOOD, RUINOUS, { ...NEXT, steps: 3 })];
  await followRun(chain, { onEvent: ({ type }, stop) => type === "plan" && stop() }, { out, set, replace: true });
  expect(targetOf(out)).toBe("phases/good/model");
});

test("latest survives a move and any kind of copy, and never replaces a user's own", async () => {
  const resumed = (out) => finish((options) => resume(out, options));
  const moved = join(scratch(), "moved");
  renameSync(copyOfRun(), moved);
  expect(existsSync(join(moved, "latest/model.safetensors"))).toBe(true);

  const absolute = copyOfRun({ verbatimSymlinks: false });
  const followed = copyOfRun({ verbatimSymlinks: false, dereference: true });
  for (const out of [absolute, followed]) await resumed(out);
  expect([absolute, followed].map(targetOf)).toEqual(["phases/good/model", "phases/good/model"]);
  expect(readdirSync(followed).filter((name) => name.startsWith("latest-copy-"))).toHaveLength(1);

  for (const name of ["latest", ".gainchain"]) rmSync(join(moved, name), { recursive: true });
  mkdirSync(join(moved, "latest"));
  const notes = write(join(moved, "latest/notes.txt"), "mine");
  expect([(await resumed(moved)).warnings, text(notes)]).toEqual([
    expect.stringMatching(/latest is in the way/),
    "mine",
  ]);
});
