// WebArena-Infinity's apps, tasks and verifiers, from the user's own checkout. Each episode has a server of its own.

import { existsSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import type { Page, Request } from "playwright-core";
import { z } from "zod";
import { digest } from "../../support/files/hash.js";
import { readJson } from "../../support/files/text-files.js";
import { packageFolder } from "../../support/places.js";
import { listed } from "../../support/words.js";
import { isHeldOut } from "../sampling.js";
import { annotateControls } from "./browser/annotate.js";
import { webEpisode } from "./browser/chain.js";
import { browserPath, closeBrowser, pageOf } from "./browser/launch.js";
import type { Environment } from "./module.js";
import type { webarenaSettings } from "./settings.js";

const HELPER = join(packageFolder, "integrations", "webarena_infinity", "serve_app.py");
/** Its apps redraw after short timers, such as a search box's. */
const QUIET_MS = 350;
const ACTION_MS = 10_000;

type Settings = z.output<typeof webarenaSettings> & { seed: number };

const tasksFile = z.array(
  z.object({ id: z.string(), difficulty: z.string().optional(), instruction: z.string(), verify: z.string() }),
);

/** `verifier` is a digest, so that a changed verifier's episodes are played again. */
type WebArenaCase = z.output<typeof tasksFile>[number] & { length: number; verifier: string } & Record<string, unknown>;

function startApp(python: string, folder: string) {
  const helper = execa(python, ["-B", HELPER, folder], { reject: false, buffer: { stdout: false } });
  const lines = createInterface(helper.stdout)[Symbol.asyncIterator]();
  async function next<Reply>(): Promise<Reply> {
    const { value, done } = await lines.next();
    if (!done) return JSON.parse(value);
    const { stderr, originalMessage } = await helper;
    throw new Error(`${python} couldn't run ${folder}: ${stderr?.trim().split("\n").at(-1) || originalMessage}`);
  }
  return {
    origin: () => next<string>(),
    verify(verifier: string): Promise<{ passed: boolean; message: string }> {
      helper.stdin.write(`${JSON.stringify(verifier)}\n`);
      return next();
    },
    async stop(): Promise<void> {
      helper.kill("SIGKILL");
      await helper;
    },
  };
}

/**
 * Gives a function that readies the page for a snapshot or a verifier. The state lives in the page, which pushes it to
 * the server, and a verifier must not read it before it has arrived.
 */
function settling(page: Page): () => Promise<void> {
  const pending = new Set<Request>();
  page.on("request", (request) => request.resourceType() !== "eventsource" && pending.add(request));
  page.on("requestfinished", (request) => pending.delete(request));
  page.on("requestfailed", (request) => pending.delete(request));
  return async () => {
    await sleep(QUIET_MS);
    while (pending.size > 0 && !page.isClosed()) await sleep(10);
    await page.evaluate(annotateControls);
  };
}

export default function webarena(settings: Settings): Environment<WebArenaCase> {
  const { checkout, app, suite, difficulty, tasks: wanted, heldOut, seed } = settings;
  const folder = join(checkout, "apps", app);
  const venvPython = join(checkout, ".venv", "bin", "python");
  const python = settings.python ?? (existsSync(venvPython) ? venvPython : "python3");

  async function checkCanRun(): Promise<void> {
    if (!existsSync(join(folder, "server.py"))) {
      const apps = (await readdir(join(checkout, "apps")).catch(() => [])).filter((name) =>
        existsSync(join(checkout, "apps", name, "server.py")),
      );
      throw new Error(
        apps.length > 0
          ? `there is no app ${app}. The apps are ${listed(apps)}.`
          : `${checkout} is no checkout of WebArena-Infinity.`,
      );
    }
    browserPath();
    if ((await execa(python, ["-c", "import requests"], { reject: false })).failed)
      throw new Error(`its verifiers need a Python that has requests, and ${python} isn't one. Name one in python.`);
  }

  return {
    async cases(side) {
      await checkCanRun();
      const suiteTasks = tasksFile.parse(await readJson(join(folder, `${suite}.json`)));
      const unknown = wanted?.find((id) => !suiteTasks.some((task) => task.id === id));
      if (unknown) throw new Error(`${suite}.json has no task ${unknown}.`);
      const picked = suiteTasks
        .filter((task) => (wanted?.includes(task.id) ?? true) && (!difficulty || task.difficulty === difficulty))
        .filter(({ id }) => isHeldOut(id, heldOut, seed) === (side === "heldOut"));
      return Promise.all(
        picked.map(async (task) => ({
          ...task,
          length: 1,
          verifier: digest(await readFile(join(folder, task.verify), "utf8")),
        })),
      );
    },

    open({ instruction, verify }) {
      const server = startApp(python, folder);
      let page: Page | undefined;
      let settle = async (): Promise<void> => {};
      async function fault(): Promise<string | undefined> {
        const { passed, message } = await server.verify(verify);
        return passed ? undefined : message || "Its verifier says so.";
      }
      return webEpisode({
        tasks: [{ instruction, fault }],
        async open() {
          const origin = await server.origin();
          page = await pageOf(origin);
          settle = settling(page);
          await page.goto(origin);
          await settle();
          return page;
        },
        settle: () => settle(),
        actionMs: ACTION_MS,
        close: async () => void (await Promise.all([server.stop(), page?.context().close()])),
      });
    },

    close: closeBrowser,
  };
}
