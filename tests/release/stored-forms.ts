// What 7ab7e41 could store that cf9fd7a couldn't: more kinds of run, a download folder and served learners.
import { join } from "node:path";
import { range } from "es-toolkit";
import OpenAI from "openai";
import { write, writeLines } from "../helpers/files.js";
import { company } from "../helpers/mock-edgar.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, ttt } from "../helpers/tiny-recipe.js";
import { writeFilings } from "./chains.js";

const saying = (name, count) => range(count).map((row) => ({ prompt: `Case ${name} ${row}?`, completion: "yes" }));

export function writeFormInputs(root) {
  tinyModel({ folder: join(root, "base"), tied: true });
  writeFilings(root, [2015, 2016, 2017]);
  for (const name of ["one", "two"]) {
    writeLines(join(root, `${name}-train.jsonl`), saying(name, 24));
    writeLines(join(root, `${name}-eval.jsonl`), saying(`held-out ${name}`, 4));
  }
  write(join(root, "reward.mjs"), 'export const rewardOf = (reply) => reply.includes("e") / 2;');
  write(
    join(root, "environment.mjs"),
    `import { rewardOf } from "./reward.mjs";
    export default {
      cases: (side) => [0, 1, 2, 3].map((n) => ({ id: side + n })),
      open({ id }) {
        let turn = 0;
        return {
          start: () => ({ messages: [{ role: "user", content: "Begin " + id }] }),
          step: (reply) => ({ messages: [{ role: "user", content: "More" }], reward: rewardOf(reply), done: ++turn === 2 }),
        };
      },
    };`,
  );
}

const onFilings = (data, more) => ({
  model: "base",
  data: { filings: "filings.jsonl", maxTokens: 96, ...data },
  prompt: { system: "", user: "{text}" },
  evaluate: { maxNewTokens: 3 },
  ...more,
});
const stage = (name) => ({ name, train: `${name}-train.jsonl`, eval: `${name}-eval.jsonl` });
const gated = { method: "lora", rank: 2, steps: 8, gate: true };

/** Each with the phase that is added to it later. */
export const FORMS = {
  adapters: {
    recipe: onFilings({}, { phases: [lora(2015), ttt(2016)], checkpoints: { handOver: "adapter" } }),
    added: lora(2017),
  },
  gate: {
    recipe: {
      model: "base",
      data: { validation: 0.3 },
      stages: [stage("one"), stage("two")],
      phases: [
        { stage: "one", ...gated, choose: { learningRate: [1e-5, 3e-3] }, kl: { maxNewTokens: 3 } },
        { stage: "two", ...gated, learningRate: 3 },
      ],
      evaluate: { maxNewTokens: 3 },
    },
    added: { stage: "two", ...gated, name: "again", learningRate: 3e-3 },
  },
  cartridge: {
    recipe: onFilings(
      { target: "text" },
      {
        prompt: {},
        phases: [
          { period: 2015, method: "cartridge", positions: 8, objective: "next-token", learningRate: 0.1 },
          { period: 2016, method: "ttt", layers: [1] },
        ],
      },
    ),
    added: lora(2017),
  },
  environment: {
    recipe: {
      model: "base",
      stages: [{ name: "talk", environment: "environment.mjs" }],
      phases: [
        { stage: "talk", method: "grpo", rank: 2, samples: 2 },
        { stage: "talk", method: "sdpo", rank: 2, samples: 2 },
      ],
      evaluate: { maxNewTokens: 3 },
    },
    added: { stage: "talk", method: "grpo", name: "again", rank: 2, samples: 2 },
  },
};

export const COMPANIES = [company(1, "AAA", range(2014, 2017))];
export const CONTACT = "Zoe Example zoe@example.org";

/** Served from the run `adapters`. */
export const LEARNERS = { lora: { learningRate: 0.02, rank: 2 }, icl: {} };

export function learnerAt(baseURL) {
  const client = new OpenAI({ baseURL, apiKey: "none", defaultHeaders: { "gainchain-learner": "ann" } });
  const ask = (content) =>
    client.chat.completions.create({
      model: "gainchain",
      messages: [{ role: "user", content }],
      max_tokens: 3,
      temperature: 0,
      logprobs: true,
    });
  return { ask, tell: (body) => client.post("/feedback", { body }) };
}

export const logprobsOf = ({ choices }) =>
  choices[0].logprobs.content.map(({ token, logprob }) => ({ token, logprob }));
