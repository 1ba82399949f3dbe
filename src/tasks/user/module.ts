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

async function call<Result>(module: UserModule, job: Job, ...args: Parameters<UserProcess["call"]>): Promise<Result> {
  return (await UserProcess.open(module, "tasks/user/program.js", job)).call<Result>(...args);
}

/** Throws unless the module offers `needed`. */
export async function offersOf(module: UserModule, needed: keyof Offers, job: Job): Promise<Offers> {
  const offers = await call<Offers>(module, job, "offers", [], { place: "while loading" }).catch(asInputError);
  if (!offers[needed]) throw new InputError(`The default export of ${module.path} must be ${SHAPES[needed]}.`);
  return offers;
}

export async function userRows(module: UserModule, side: "train" | "eval", job: Job): Promise<unknown[]> {
  const options = { place: `in ${side}`, onProgress: meter(job, `Reading ${side} of ${module.path}`, "rows", null) };
  const rows = await call<string[]>(module, job, "rows", [side], options).catch(asInputError);
  return rows.map((row) => JSON.parse(row));
}

export async function userReward(module: UserModule, said: string, row: ChatLine, job: Job): Promise<Mark> {
  const mark = await call<Mark | string>(module, job, "score", [said, row], { place: `on row ${row.id}` });
  const isDescription = typeof mark === "string";
  if (!isDescription && mark.reward >= 0 && mark.reward <= 1) return mark;
  const what = isDescription ? mark : mark.reward;
  const rule = isDescription ? ", alone or as { reward, feedback } with a text" : "";
  throw new UserCodeError(`${module.path} gave ${what} for row ${row.id}, but a reward lies from 0 to 1${rule}.`);
}
