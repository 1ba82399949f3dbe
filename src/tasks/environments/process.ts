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

let opened = 0;

async function processOf(source: Source, job: Job): Promise<{ own: UserProcess; settings: string }> {
  const [program, closesAfter] = ["tasks/environments/program.js", "environment" as const];
  if ("module" in source)
    return { own: await UserProcess.open(source.module, program, job, { closesAfter }), settings: "" };
  const { file } = KINDS[source.kind as keyof typeof KINDS];
  const module = await findModule(join(packageFolder, "dist", "tasks", "environments", file), job);
  const own = await UserProcess.open(module, program, job, { closesAfter, name: `The ${source.kind} environment` });
  return { own, settings: JSON.stringify(source) };
}

/** No episode is opened for this. */
export async function inspectEnvironment(source: Source, sides: Side[], job: Job) {
  const { own, settings } = await processOf(source, job);
  const offers = await own
    .call<Record<"episodes" | "solve", boolean>>("offers", [settings], { place: "while loading" })
    .catch(asInputError);
  if (!offers.episodes && "module" in source)
    throw new InputError(
      `The default export of ${source.module.path} must be an object with the functions cases and open.`,
    );
  const cases: Record<Side, EnvironmentCase[]> = { train: [], heldOut: [] };
  for (const side of sides) {
    const texts = await own
      .call<string[]>("cases", [settings, side], { place: `in cases("${side}")` })
      .catch(asInputError);
    cases[side] = texts.map((text) => JSON.parse(text));
  }
  return { cases, hasSolver: offers.solve };
}

export function environmentOf({ source, rules, hasSolver }: PlannedEnvironment, job: Job): EnvironmentClient {
  async function solve(given: EnvironmentCase, messages: Message[]): Promise<Message> {
    const { own, settings } = await processOf(source, job);
    return own.call("solve", [settings, given, messages], { place: `while solving ${shown(given.id)}` });
  }
  return {
    rules,
    solve: hasSolver ? solve : undefined,
    async open(given) {
      const [{ own, settings }, number, name] = [await processOf(source, job), opened++, shown(given.id)];
      let turn = 0;
      const step = (message: Message): Promise<Reaction> =>
        own.call("step", [number, saidIn(message.content), message], { place: `in turn ${++turn} of ${name}` });
      async function close(): Promise<void> {
        if (!own.hasEnded) {
          await own.call("close", [number], { place: `while closing ${name}` }).catch((error) => {
            if (!job.signal.aborted) job.emit({ type: "warning", message: messageOf(error) });
          });
        }
        // A process that has been told to end closes its episodes by itself.
        if (own.hasEnded) await own.gone;
      }
      try {
        const opening = await own.call<Opening>("start", [settings, number, given], {
          place: `at the start of ${name}`,
        });
        return { opening, step, close };
      } catch (error) {
        await close();
        throw error;
      }
    },
  };
}
