// The mail app, in a real browser.
import { join } from "node:path";
import { intersection, range, uniq } from "es-toolkit";
import { execa } from "execa";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { closeBrowser, pageOf } from "../../src/tasks/environments/browser/launch.js";
import { snapshotOf } from "../../src/tasks/environments/browser/snapshot.js";
import { afterMoves, budgetFor, chainOf, faultIn } from "../../src/tasks/environments/mail/chains.js";
import mail from "../../src/tasks/environments/mail/environment.js";
import { ends, gainchain } from "../helpers/command.js";
import { fingerprint, scratch, text } from "../helpers/files.js";
import { finishRun } from "../helpers/learning.js";
import { serve } from "../helpers/mock-server.js";
import { startFreshKernels } from "../helpers/shortcuts.js";
import { environmentRecipe, episodesOf, hasBrowser } from "./helpers.js";

startFreshKernels();

const LENGTHS = [1, 3, 5, 10];
const chainsOf = (side, each) =>
  LENGTHS.flatMap((length) => range(each).map((seed) => chainOf({ side, length, seed })));

test("every chain fits its budget, every task changes the mailbox, and a skipped one fails all after it", () => {
  for (const { start, tasks } of [...chainsOf("train", 25), ...chainsOf("heldOut", 25)]) {
    expect(tasks.flatMap(({ moves }) => [...moves, "done"]).length).toBeLessThanOrEqual(budgetFor(tasks.length).turns);
    for (const skipped of tasks.keys()) {
      let app = start;
      for (const [place, { moves, expected }] of tasks.entries()) {
        if (place !== skipped) app = afterMoves(app, moves);
        expect(faultIn(app.mailbox, expected) !== undefined, tasks[place].instruction).toBe(place >= skipped);
      }
    }
  }
});

test("the two sides share no person, subject or label", () => {
  const [train, heldOut] = ["train", "heldOut"].map((side) =>
    chainsOf(side, 25).flatMap(({ tasks }) => {
      const { messages, labels } = tasks.at(-1).expected;
      return [...labels, ...messages.flatMap(({ person, subject }) => [person, subject])];
    }),
  );
  expect(uniq(heldOut).length).toBeGreaterThan(100);
  expect(intersection(train, heldOut)).toEqual([]);
});

test("a snapshot numbers only the controls that their names don't tell apart", () => {
  const button = (name, ref) => ({ role: "button", name, ref });
  const row = { role: "generic", ref: "e4", cursor: "pointer", children: ["Lunch", button("Open", "e5")] };
  const tree = [
    { role: "heading", name: "Inbox" },
    button("New", "e1"),
    button("Open", "e2"),
    "Find",
    { role: "textbox", name: "Find", ref: "e3", text: "x" },
    row,
  ];
  expect(snapshotOf(tree).text).toBe("# Inbox\nbutton New | [2] Open\ntextbox Find: x\nitem Lunch\nbutton [5] Open");
});

describe.runIf(hasBrowser)("in a browser", () => {
  afterAll(closeBrowser);

  async function played(environment, own, agent) {
    const episode = environment.open(own);
    try {
      const { messages, turns } = await episode.start();
      for (const _ of range(turns)) {
        const content = agent(own, messages);
        const reaction = await episode.step(content);
        if (reaction.done) return { reward: 0, ...reaction };
        messages.push({ role: "assistant", content }, ...reaction.messages);
      }
      return { reward: 0, failure: "budget", messages };
    } finally {
      await episode.close();
    }
  }

  async function allPlayed(chains, agentOf) {
    const environment = mail({ lengths: LENGTHS, chains, seed: 1 });
    const [waiting, results] = [[...environment.cases("train"), ...environment.cases("heldOut")], []];
    await Promise.all(
      range(4).map(async () => {
        for (let own = waiting.pop(); own; own = waiting.pop())
          results.push(await played(environment, own, agentOf(environment)));
      }),
    );
    return results;
  }

  test("the solver passes 200 chains, and claiming success or doing nothing passes none", {
    tags: ["long"],
    timeout: 900_000,
  }, async () => {
    const solved = await allPlayed(25, ({ solve }) => solve);
    expect(solved.filter(({ reward }) => reward !== 1)).toEqual([]);
    expect(solved).toHaveLength(200);
    for (const [reply, failure] of [
      ["done", "wrong state"],
      ["", "invalid action"],
      ["I have finished every task.", "invalid action"],
    ])
      expect(
        uniq((await allPlayed(25, () => () => reply)).map((own) => `${own.reward} ${own.failure} ${own.tasksDone}`)),
      ).toEqual([`0 ${failure} 0`]);
  });

  test("a chain fails at the task that was skipped, or for harm done on the way", async () => {
    const environment = mail({ lengths: [3], chains: 1, seed: 1 });
    const [own] = environment.cases("heldOut");
    const [first, second] = chainOf(own).tasks.map(({ moves }) => moves.map(({ command }) => command));
    const following = (commands) => played(environment, own, () => commands.shift());
    expect(await following([...first, "done", "done"])).toMatchObject({
      reward: 0,
      failure: "wrong state",
      tasksDone: 1,
    });
    expect(
      await following([...first, "done", ...second, "click labels", '`submit "New label": <b>x</b>`', "done"]),
    ).toMatchObject({
      tasksDone: 1,
      feedback: expect.stringContaining('It should not be true that there is a label "<b>x</b>"'),
    });
    expect(await played(environment, own, () => "click Inbox")).toMatchObject({ failure: "budget" });
  });

  test("a page reaches its own app, and no other server", async () => {
    const reached = [];
    const other = await serve((request, response) => response.end(String(reached.push(request.url))), onTestFinished);
    const app = await serve((request, response) => {
      if (request.url === "/moved") return response.writeHead(302, { location: `${other.url}/redirected` }).end();
      response.writeHead(200, { "content-type": "text/html" }).end(`<img src="${other.url}/image"><p>Here</p>`);
    }, onTestFinished);
    const page = await pageOf(app.url);
    await page.goto(app.url);
    const urls = [`${other.url}/fetched`, `${other.url.replace("127.0.0.1", "localhost")}/named`, "/moved", "/own"];
    const fetched = await page.evaluate(
      `Promise.all(${JSON.stringify(urls)}.map((url) => fetch(url, { mode: "no-cors" }).then(() => true, () => false)))`,
    );
    await page.evaluate(
      `new Promise((end) => { new WebSocket("${other.url.replace("http", "ws")}/socket").onclose = end; })`,
    );
    await page.goto(`${other.url}/visited`).catch(() => {});
    expect({ fetched, reached }).toEqual({ fetched: [false, false, false, true], reached: [] });
  });

  test("a killed run leaves no browser behind, resumes to the same bytes, and reports by length", {
    tags: ["long"],
  }, async () => {
    const stage = { environment: { kind: "mail", lengths: [1, 3], chains: 2 }, episodes: { parallel: 2 } };
    const chain = environmentRecipe("", [{ method: "lora", rank: 2 }], { stage });
    const whole = join(scratch(), "whole");
    const { result } = await finishRun(chain, {}, { out: whole });
    expect(result.gain.phases[0].episodes.map(({ length, n, stateless }) => [length, n, stateless.failures])).toEqual(
      [1, 3].map((length) => [length, 2, [{ task: 1, why: "invalid action", episodes: 2 }]]),
    );
    expect(text(whole, "charts/pass-rate.csv")).toContain("stateless,3 tasks,2,0,0,0.65");

    const child = gainchain(["run", chain.file, "--out", chain.out]);
    const below = async (pid) => {
      const own = (await execa("pgrep", ["-P", String(pid)], { reject: false })).stdout.split("\n").filter(Boolean);
      return [...own, ...(await Promise.all(own.map(below))).flat()];
    };
    // Not a line of progress, which a quick machine leaves out. Frozen, the run can't end while its children are listed.
    await child.until(() => child.timesSaid("Saving one-lora") > 0);
    child.kill("SIGSTOP");
    onTestFinished(() => child.kill("SIGKILL"));
    const started = await below(child.pid);
    expect((await execa("ps", ["-o", "args=", "-p", started.join()])).stdout).toContain("--remote-debugging-pipe");
    child.kill("SIGKILL");
    await child;
    for (const pid of started) expect(await ends(pid)).toBe(true);
    await finishRun(chain);
    expect(fingerprint(chain.out)).toEqual(fingerprint(whole));
    expect(episodesOf(chain, "one-lora")[0].opening[1].content).toMatch(/^button Inbox \| Starred/);
  });
});
