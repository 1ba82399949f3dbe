// An environment as the controller calls it. It runs in a process of its own, which is started again if it dies.

import { join } from "node:path";
import { type Message, saidIn } from "../../core/chat/messages.js";
import type { EnvironmentCase, EnvironmentClient, Opening, Reaction } from "../../core/episodes/environment.js";
import type { PlannedEnvironment } from "../../core/scoring.js";
import { InputError, messageOf } from "../../support/errors.js";
import type { Job } from "../../support/job.js";
import { packageFolder } from "../../support/places.js";
import { findModule } from "../../support/user-code/module.js";
import { asInputError, UserProcess } from "../../support/user-code/process.js";
import { shown } from "../../support/words.js";
import type { Side } from "./module.js";
import { KINDS } from "./settings.js";

type Source = PlannedEnvironment["source"];

const PROGRAM = "tasks/environments/program.js";

let opened = 0;

/** `settings` is the JSON that a built-in environment is made from, and empty for a user's. */
async function processOf(source: Source, job: Job): Promise<{ child: UserProcess; settings: string }> {
  const closesAfter = "environment";
  if ("module" in source)
    return { child: await UserProcess.open(source.module, PROGRAM, job, { closesAfter }), settings: "" };
  const { file } = KINDS[source.kind as keyof typeof KINDS];
  const module = await findModule(join(packageFolder, "dist", "tasks", "environments", file), job);
  const child = await UserProcess.open(module, PROGRAM, job, { closesAfter, name: `The ${source.kind} environment` });
  return { child, settings: JSON.stringify(source) };
}

/** Lists an environment's cases, without opening an episode. */
export async function inspectEnvironment(source: Source, sides: Side[], job: Job) {
  const { child, settings } = await processOf(source, job);
  const call = <Result>(name: string, args: string[], place: string): Promise<Result> =>
    child.call<Result>(name, [settings, ...args], { place }).catch(asInputError);
  const offers = await call<Record<"episodes" | "solve", boolean>>("offers", [], "while loading");
  if (!offers.episodes && "module" in source)
    throw new InputError(
      `The default export of ${source.module.path} must be an object with the functions cases and open.`,
    );
  const cases: Record<Side, EnvironmentCase[]> = { train: [], heldOut: [] };
  for (const side of sides) {
    const texts = await call<string[]>("cases", [side], `in cases("${side}")`);
    cases[side] = texts.map((text) => JSON.parse(text));
  }
  return { cases, hasSolver: offers.solve };
}

export function environmentOf({ source, rules, hasSolver }: PlannedEnvironment, job: Job): EnvironmentClient {
  async function solve(entry: EnvironmentCase, messages: Message[]): Promise<Message> {
    const { child, settings } = await processOf(source, job);
    return child.call("solve", [settings, entry, messages], { place: `while solving ${shown(entry.id)}` });
  }
  return {
    rules,
    solve: hasSolver ? solve : undefined,
    async open(entry) {
      const { child, settings } = await processOf(source, job);
      const number = opened++;
      const name = shown(entry.id);
      let turn = 0;
      const step = (message: Message): Promise<Reaction> =>
        child.call("step", [number, saidIn(message.content), message], { place: `in turn ${++turn} of ${name}` });
      async function close(): Promise<void> {
        if (!child.hasEnded) {
          await child.call("close", [number], { place: `while closing ${name}` }).catch((error) => {
            if (!job.signal.aborted) job.emit({ type: "warning", message: messageOf(error) });
          });
        }
        // A process that has been told to end closes its episodes by itself.
        if (child.hasEnded) await child.gone;
      }
      try {
        const place = `at the start of ${name}`;
        return { opening: await child.call<Opening>("start", [settings, number, entry], { place }), step, close };
      } catch (error) {
        await close();
        throw error;
      }
    },
  };
}
