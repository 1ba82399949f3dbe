// Chains of dependent tasks in the mail app, with the app's server on loopback and a scripted solver.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { once as oneTime, range, uniq } from "es-toolkit";
import type { Page } from "playwright-core";
import type { z } from "zod";
import { seedFrom } from "../../../support/random.js";
import { webEpisode } from "../browser/chain.js";
import { browserPath, closeBrowser, pageOf } from "../browser/launch.js";
import { countFor, type Environment } from "../module.js";
import type { mailSettings } from "../settings.js";
import { type App, submitted } from "./app.js";
import { budgetFor, type ChainKey, chainOf, faultIn } from "./chains.js";
import { bodyOf, documentOf } from "./page.js";

/** `tasks` is only for people to read. The chain is made again from its seed. */
type MailCase = ChainKey & { id: string; tasks: string[] } & Record<string, unknown>;

/** A browser page and the mailbox that it shows. A page takes long to open, so each serves one episode after another. */
interface Desk {
  page: Page;
  /** The server holds the state, so a script on the page can't fake it. */
  app: App;
}

/** By their paths, which no other program can guess. */
const desks = new Map<string, Desk>();
const idle: Desk[] = [];

const origin = oneTime(async (): Promise<string> => {
  const server = createServer(async (request, response) => {
    const desk = desks.get(request.url ?? "");
    if (!desk) return response.writeHead(404).end();
    const fields = [...new URLSearchParams(await text(request).catch(() => ""))];
    desk.app = submitted(desk.app, Object.fromEntries(fields.map(([name, value]) => [name, value.trim()])));
    response.writeHead(200, { "content-type": "text/html; charset=utf-8" });
    return response.end(request.method === "POST" ? bodyOf(desk.app) : documentOf(desk.app));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
});

async function takeDesk(app: App): Promise<Desk> {
  for (let desk = idle.pop(); desk; desk = idle.pop()) {
    if (desk.page.isClosed()) continue;
    desk.app = app;
    await desk.page.evaluate("send({})");
    return desk;
  }
  const path = `/${randomUUID()}`;
  const desk = { page: await pageOf(await origin()), app };
  desks.set(path, desk);
  desk.page.on("close", () => desks.delete(path));
  await desk.page.goto((await origin()) + path);
  return desk;
}

/** A page that was left in the middle of something can't be trusted again. */
async function leaveDesk(desk: Desk, isAtRest: boolean): Promise<void> {
  if (isAtRest) idle.push(desk);
  else await desk.page.context().close();
}

export default function mail(settings: z.output<typeof mailSettings> & { seed: number }): Environment<MailCase> {
  const { lengths, chains, seed } = settings;
  return {
    cases(side) {
      browserPath();
      return uniq(lengths).flatMap((length) =>
        range(1, countFor(side, chains) + 1).map((number) => {
          const key = { side, length, seed: seedFrom(seed, side, length, number) };
          const tasks = chainOf(key).tasks.map(({ instruction }) => instruction);
          return { id: `${side}-${length}-${number}`, ...key, tasks };
        }),
      );
    },

    open(key) {
      const { start, tasks } = chainOf(key);
      let desk: Desk | undefined;
      let isAtRest = false;
      const episode = webEpisode({
        ...budgetFor(tasks.length),
        tasks: tasks.map(({ instruction, expected }) => ({
          instruction,
          fault: () => faultIn((desk?.app ?? start).mailbox, expected),
        })),
        async open() {
          desk = await takeDesk(start);
          return desk.page;
        },
        actionMs: 0,
        close: async () => desk && leaveDesk(desk, isAtRest),
      });
      async function watched<Result>(work: () => Result | Promise<Result>): Promise<Result> {
        isAtRest = false;
        const result = await work();
        isAtRest = true;
        return result;
      }
      return {
        ...episode,
        start: () => watched(episode.start),
        step: (...turn) => watched(() => episode.step(...turn)),
      };
    },

    solve(key, messages) {
      const commands = chainOf(key).tasks.flatMap(({ moves }) => [...moves.map(({ command }) => command), "done"]);
      return commands[messages.filter(({ role }) => role === "assistant").length] ?? "done";
    },

    close: closeBrowser,
  };
}
