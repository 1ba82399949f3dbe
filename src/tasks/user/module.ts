// A user's task or scorer, as the controller calls it.
import type { ChatLine } from "../../core/rows.js";
import type { Judged } from "../../core/scoring.js";
import { InputError } from "../../support/errors.js";
import { type Job, meter } from "../../support/job.js";
import type { UserModule } from "../../support/user-code/module.js";
import { asInputError, UserCodeError, UserProcess } from "../../support/user-code/process.js";

const SHAPES = {
  rows: "an object with a function eval, which gives rows",
  score: "a function from an output and its row to a reward",
};

type Mark = Omit<Judged, "answer">;
type Offers = Record<keyof typeof SHAPES, boolean>;

function open(module: UserModule, job: Job): Promise<UserProcess> {
  return UserProcess.open(module, "tasks/user/program.js", job);
}

/** Throws unless the module offers `needed`. */
export async function offersOf(module: UserModule, needed: keyof Offers, job: Job): Promise<Offers> {
  const offers = await (await open(module, job))
    .call<Offers>("offers", [], { place: "while loading" })
    .catch(asInputError);
  if (!offers[needed]) throw new InputError(`The default export of ${module.path} must be ${SHAPES[needed]}.`);
  return offers;
}

export async function userRows(module: UserModule, side: "train" | "eval", job: Job): Promise<unknown[]> {
  const call = { place: `in ${side}`, onProgress: meter(job, `Reading ${side} of ${module.path}`, "rows", null) };
  const rows = await (await open(module, job)).call<string[]>("rows", [side], call).catch(asInputError);
  return rows.map((row) => JSON.parse(row));
}

export async function userReward(module: UserModule, said: string, row: ChatLine, job: Job): Promise<Mark> {
  const given = await (await open(module, job)).call<Mark | string>("score", [said, row], {
    place: `on row ${row.id}`,
  });
  if (typeof given !== "string" && given.reward >= 0 && given.reward <= 1) return given;
  const [what, rule] =
    typeof given === "string" ? [given, ", alone or as { reward, feedback } with a text"] : [given.reward, ""];
  throw new UserCodeError(`${module.path} gave ${what} for row ${row.id}, but a reward lies from 0 to 1${rule}.`);
}
