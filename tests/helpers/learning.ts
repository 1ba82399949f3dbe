import { join } from "node:path";
import { range } from "es-toolkit";
import { ChatTokenizer } from "../../src/core/chat/tokenizer.js";
import { plan, resultOf, run } from "../../src/index.js";
import { finish, follow } from "./engine.js";
import { scratch, write, writeLines } from "./files.js";
import { tinyModel } from "./tiny-model.js";

export const questions = (name, count, answer = (row) => ["yes", "no"][row % 2]) =>
  range(count).map((row) => ({ id: `${name}${row}`, prompt: `Case ${name} ${row}?`, completion: answer(row) }));

/** Rewards about half of any model's outputs, so that a random one has something to learn. */
export const BY_LETTER = "export default (output) => /^[a-m]/.test(output);";

/** A recipe of stages over a tiny model. Lists of rows become files, and `files` are written beside it. */
export function stageRecipe({ stages = [{ name: "one" }], probes = [], files = {}, evaluate = {}, ...rest }) {
  const folder = scratch();
  const filed = (stage, sides) => {
    const whole = { ...sides, ...stage };
    const paths = ["train", "eval"].filter((side) => Array.isArray(whole[side]));
    for (const side of paths) writeLines(join(folder, `${stage.name}-${side}.jsonl`), whole[side]);
    return { ...whole, ...Object.fromEntries(paths.map((side) => [side, `${stage.name}-${side}.jsonl`])) };
  };
  for (const [name, content] of Object.entries(files)) write(join(folder, name), content);
  const recipe = {
    model: tinyModel(),
    stages: stages.map((stage) =>
      filed(stage, { train: questions(stage.name, 8), eval: questions(`${stage.name}-held`, 3) }),
    ),
    probes: probes.map((probe) => filed(probe, {})),
    evaluate: { maxNewTokens: 3, ...evaluate },
    ...rest,
  };
  return { folder, recipe, file: write(join(folder, "recipe.json"), recipe), out: join(folder, "run") };
}

export const running =
  ({ file, out }, more = {}) =>
  (options) =>
    run(file, { out, ...options, ...more });
export const finishRun = (chain, hooks = {}, more = {}) => finish(running(chain, more), hooks);
export const followRun = (chain, hooks = {}, more = {}) => follow(running(chain, more), hooks);

export const problemsOf = ({ file }, set = []) =>
  resultOf(plan(file, { set })).then(
    () => "none",
    (error) => error.message,
  );

/** Records each call of the engine's primitives, with its result. */
export function recording(calls, ...names) {
  return (engine) => ({
    ...engine,
    ...Object.fromEntries(
      names.map((name) => [
        name,
        async (...args) => {
          const result = await engine[name](...args);
          calls.push({ name, args, result });
          return result;
        },
      ]),
    ),
  });
}

/** Replaces what the engine samples by `say(prompt)`, for rules that only show when a model follows its prompt. */
export async function scripted({ recipe }, say) {
  const tokenizer = await ChatTokenizer.open(recipe.model);
  return (engine) => ({
    ...engine,
    async sample(prompts, ...rest) {
      const said = prompts.map(async ({ tokens }) => tokenizer.encode(say(await tokenizer.decode([...tokens]))));
      const [real, samples] = [await engine.sample(prompts, ...rest), await Promise.all(said)];
      return real.map((own, row) => ({ ...own, samples: [samples[row]] }));
    },
  });
}
