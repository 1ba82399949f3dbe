// Runs an environment, in the process that process.ts starts. It times each call itself, so that it lives to close the episode.

import { setImmediate } from "node:timers/promises";
import { createContext, Script } from "node:vm";
import { memoize } from "es-toolkit";
import type { Message } from "../../core/chat/messages.js";
import type { EnvironmentCase, Opening } from "../../core/episodes/environment.js";
import { codeOf } from "../../support/errors.js";
import { LIMITS, TIMEOUT_ADVICE, timeoutSeconds } from "../../support/limits.js";
import { checkFunctions } from "../../support/unknown-keys.js";
import { serve } from "../../support/user-code/serve.js";
import { bytes, count, duration } from "../../support/words.js";
import { checked } from "./checks.js";
import type { Environment, EpisodeModule, Side } from "./module.js";

const TICKS = 20;

const episodes = new Map<number, Promise<EpisodeModule>>();
const made = new Map<string, Environment>();
const [calling, scope] = [new Script("work()"), createContext()];

async function inTime<Value>(work: () => Value | Promise<Value>): Promise<Value> {
  // Lets earlier replies leave first, so that the controller sees that this process lives.
  await setImmediate();
  const seconds = timeoutSeconds("environment");
  const silence = new Error(`it gave no answer for ${duration(seconds)}. ${TIMEOUT_ADVICE}`);
  let timer: NodeJS.Timeout | undefined;
  try {
    // A script's time-out also ends a loop that never yields.
    const result = calling.runInContext(Object.assign(scope, { work }), { timeout: Math.ceil(1000 * seconds) });
    // Ticks are counted, so that the time for which another episode blocks the process isn't held against this one.
    let ticks = 0;
    const timeOut = new Promise((_, fail) => {
      timer = setInterval(() => ++ticks >= TICKS && fail(silence), (1000 * seconds) / TICKS);
    });
    return await Promise.race([result, timeOut]);
  } catch (error) {
    throw codeOf(error) === "ERR_SCRIPT_EXECUTION_TIMEOUT" ? silence : error;
  } finally {
    clearInterval(timer);
  }
}

/** One that is still being opened is closed once it is. */
async function close(number: number): Promise<void> {
  const opening = episodes.get(number);
  episodes.delete(number);
  const episode = await inTime(() => opening?.catch(() => undefined));
  await inTime(() => episode?.close?.());
}

async function farewell(): Promise<void> {
  await Promise.allSettled([...episodes.keys()].map(close));
  await Promise.allSettled([...new Set(made.values())].map(async (own) => own.close?.()));
}

serve((exported) => {
  /** One that ships with gainchain is made from its settings, which come as JSON. */
  const environment = memoize((settings: string): Environment => {
    const own = settings ? (exported as (given: unknown) => Environment)(JSON.parse(settings)) : Object(exported);
    made.set(settings, own);
    return own;
  });
  return {
    offers(settings: string) {
      const { cases, open, solve } = environment(settings);
      const hasEpisodes = typeof cases === "function" && typeof open === "function";
      if (hasEpisodes) checkFunctions(environment(settings), ["cases", "open", "solve", "close"]);
      return { episodes: hasEpisodes, solve: typeof solve === "function" };
    },

    /** As JSON, which is how an episode will get them. */
    cases: (settings: string, side: Side) =>
      inTime(async () => {
        const given = (await environment(settings).cases(side)) ?? [];
        if (typeof given !== "object" || !(Symbol.iterator in given || Symbol.asyncIterator in given))
          throw new Error("it must give a list of cases, or yield them.");
        const all: string[] = [];
        let size = 0;
        for await (const own of given) {
          const text = JSON.stringify(checked.case(own));
          size += text.length;
          if (all.push(text) > LIMITS.stageRows || size > LIMITS.taskBytes)
            throw new Error(
              `it gave more than the limit of ${count(LIMITS.stageRows)} cases or ${bytes(LIMITS.taskBytes)}.`,
            );
        }
        return all;
      }),

    async start(settings: string, number: number, own: EnvironmentCase): Promise<Opening> {
      const episode = await inTime(() => {
        episodes.set(number, Promise.resolve(environment(settings).open(own)));
        return episodes.get(number);
      });
      if (typeof episode?.start !== "function" || typeof episode.step !== "function")
        throw new Error("open must give an object with the functions start and step.");
      checkFunctions(episode, ["start", "step", "close"]);
      return checked.opening(await inTime(() => episode.start()));
    },

    async step(number: number, reply: string, message: Message) {
      const episode = await episodes.get(number);
      return checked.reaction(await inTime(() => episode?.step(reply, message)));
    },

    solve: async (settings: string, own: EnvironmentCase, messages: Message[]) =>
      checked.solution(await inTime(() => environment(settings).solve?.(own, messages))),

    close,
  };
}, farewell);
