// Runs an environment, in the process that process.ts starts. It times each call itself, so that it survives a time-out and can close the episode.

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
const instances = new Map<string, Environment>();
const calling = new Script("work()");
const scope = createContext();

async function withTimeout<Value>(work: () => Value | Promise<Value>): Promise<Value> {
  // Lets earlier replies leave first, so that the controller sees that this process lives.
  await setImmediate();
  const seconds = timeoutSeconds("environment");
  const timeoutError = new Error(`it gave no answer for ${duration(seconds)}. ${TIMEOUT_ADVICE}`);
  let timer: NodeJS.Timeout | undefined;
  try {
    // A script's time-out also ends a loop that never yields.
    const result = calling.runInContext(Object.assign(scope, { work }), { timeout: Math.ceil(1000 * seconds) });
    // Ticks are counted, so that the time for which another episode blocks the process isn't held against this one.
    let ticks = 0;
    const timeOut = new Promise((_, fail) => {
      timer = setInterval(() => ++ticks >= TICKS && fail(timeoutError), (1000 * seconds) / TICKS);
    });
    return await Promise.race([result, timeOut]);
  } catch (error) {
    throw codeOf(error) === "ERR_SCRIPT_EXECUTION_TIMEOUT" ? timeoutError : error;
  } finally {
    clearInterval(timer);
  }
}

/** An episode that is still opening is closed once it has opened. */
async function close(number: number): Promise<void> {
  const opening = episodes.get(number);
  episodes.delete(number);
  const episode = await withTimeout(() => opening?.catch(() => undefined));
  await withTimeout(() => episode?.close?.());
}

async function closeAll(): Promise<void> {
  await Promise.allSettled([...episodes.keys()].map(close));
  await Promise.allSettled([...new Set(instances.values())].map(async (instance) => instance.close?.()));
}

serve((exported) => {
  /** A built-in environment is made from its settings, which come as JSON. */
  const make = (settings: string): Environment =>
    settings ? (exported as (settings: unknown) => Environment)(JSON.parse(settings)) : Object(exported);
  const environment = memoize(make, { cache: instances });
  return {
    offers(settings: string) {
      const { cases, open, solve } = environment(settings);
      const hasEpisodes = typeof cases === "function" && typeof open === "function";
      if (hasEpisodes) checkFunctions(environment(settings), ["cases", "open", "solve", "close"]);
      return { episodes: hasEpisodes, solve: typeof solve === "function" };
    },

    /** Returns each case as JSON, the form in which `open` will get it. */
    cases: (settings: string, side: Side) =>
      withTimeout(async () => {
        const source = (await environment(settings).cases(side)) ?? [];
        if (typeof source !== "object" || !(Symbol.iterator in source || Symbol.asyncIterator in source))
          throw new Error("it must give a list of cases, or yield them.");
        const texts: string[] = [];
        let size = 0;
        for await (const entry of source) {
          const text = JSON.stringify(checked.case(entry));
          size += text.length;
          if (texts.push(text) > LIMITS.stageRows || size > LIMITS.taskBytes)
            throw new Error(
              `it gave more than the limit of ${count(LIMITS.stageRows)} cases or ${bytes(LIMITS.taskBytes)}.`,
            );
        }
        return texts;
      }),

    async start(settings: string, number: number, entry: EnvironmentCase): Promise<Opening> {
      const episode = await withTimeout(() => {
        episodes.set(number, Promise.resolve(environment(settings).open(entry)));
        return episodes.get(number);
      });
      if (typeof episode?.start !== "function" || typeof episode.step !== "function")
        throw new Error("open must give an object with the functions start and step.");
      checkFunctions(episode, ["start", "step", "close"]);
      return checked.opening(await withTimeout(() => episode.start()));
    },

    async step(number: number, reply: string, message: Message) {
      const episode = await episodes.get(number);
      return checked.reaction(await withTimeout(() => episode?.step(reply, message)));
    },

    solve: async (settings: string, entry: EnvironmentCase, messages: Message[]) =>
      checked.solution(await withTimeout(() => environment(settings).solve?.(entry, messages))),

    close,
  };
}, closeAll);
