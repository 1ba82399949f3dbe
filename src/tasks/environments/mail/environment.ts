// Chains of dependent tasks in the mail app, with a scripted solver.

import { range, uniq } from "es-toolkit";
import type { z } from "zod";
import { seedFrom } from "../../../support/random.js";
import { webEpisode } from "../browser/chain.js";
import { browserPath, closeBrowser } from "../browser/launch.js";
import { countFor, type Environment } from "../module.js";
import type { mailSettings } from "../settings.js";
import { budgetFor, type ChainKey, chainOf, faultIn } from "./chains.js";
import { type Desk, leaveDesk, takeDesk } from "./desks.js";

/** `tasks` are there to be read. The chain is made again from its seed. */
type MailCase = ChainKey & { id: string; tasks: string[] } & Record<string, unknown>;

export default function mail({
  lengths,
  chains,
  seed,
}: z.output<typeof mailSettings> & { seed: number }): Environment<MailCase> {
  return {
    cases(side) {
      browserPath();
      return uniq(lengths).flatMap((length) =>
        range(1, countFor(side, chains) + 1).map((number) => {
          const key = { side, length, seed: seedFrom(seed, side, length, number) };
          return {
            id: `${side}-${length}-${number}`,
            ...key,
            tasks: chainOf(key).tasks.map(({ instruction }) => instruction),
          };
        }),
      );
    },

    open(own) {
      const { start, tasks } = chainOf(own);
      let [desk, isAtRest]: [Desk | undefined, boolean] = [undefined, false];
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

    solve(own, messages) {
      const commands = chainOf(own).tasks.flatMap(({ moves }) => [...moves.map(({ command }) => command), "done"]);
      return commands[messages.filter(({ role }) => role === "assistant").length] ?? "done";
    },

    close: closeBrowser,
  };
}
