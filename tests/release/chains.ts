// The chains that are recorded with the release, and run again with today's code.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { json, lines, write, writeLines } from "../helpers/files.js";
import { tinyModel } from "../helpers/tiny-model.js";
import { lora, tinyFilings, ttt } from "../helpers/tiny-recipe.js";

const questions = (name, count) =>
  Array.from({ length: count }, (_, row) => ({ prompt: `Case ${name} ${row}?`, completion: ["yes", "no"][row % 2] }));
const texts = (name, count) => Array.from({ length: count }, (_, row) => ({ text: `Note ${row} on ${name} sales.` }));
const stage = (name, more = {}) => ({ name, train: `${name}-train.jsonl`, eval: `${name}-eval.jsonl`, ...more });

export function writeFilings(root, years) {
  writeLines(join(root, "filings.jsonl"), tinyFilings(years));
}

export function writeInputs(root) {
  tinyModel({ folder: join(root, "base"), tied: true });
  writeFilings(root, [2015, 2016, 2017]);
  const withItems = ({ text, ...filing }) => ({ ...filing, item_1: text, item_7: `Outlook for ${filing.company}.` });
  writeLines(join(root, "items.jsonl"), tinyFilings([2015, 2016]).map(withItems));
  for (const [name, rows] of Object.entries({ one: questions, two: questions, notes: texts })) {
    writeLines(join(root, `${name}-train.jsonl`), rows(name, 8));
    writeLines(join(root, `${name}-eval.jsonl`), rows(`held-out ${name}`, 4));
  }
  write(join(root, "letter.mjs"), "export default (output) => /^[a-m]/.test(output);");
  write(
    join(root, "own.mjs"),
    `export default { trainsAdapters: true, async step({ batch, attempt, step }) {
      const [{ samples }] = await attempt(batch, { samples: 2, temperature: 1 });
      const rows = batch.map(({ rows: [{ tokens }] }) => ({ tokens, nextTokenWeight: 0.01 }));
      return { rows, memory: { notes: \`Step \${step} earned \${samples[0].reward}.\` } };
    } };`,
  );
}

const onFilings = (more) => ({
  model: "base",
  data: { filings: "filings.jsonl", maxTokens: 96 },
  prompt: { system: "", user: "{text}" },
  evaluate: { maxNewTokens: 3 },
  ...more,
});

const trained = onFilings({
  phases: [lora(2015, { epochs: 2 }), ttt(2016)],
  evaluate: { maxNewTokens: 3, controls: ["reset"] },
});

export const STORED = {
  finished: trained,
  stopped: trained,
  memory: onFilings({ phases: [{ period: 2015, method: "icl", memoryTokens: 80 }, lora(2016, { online: true })] }),
  stages: {
    model: "base",
    stages: [stage("one", { scorer: "label" }), stage("notes")],
    probes: [{ name: "other", eval: "two-eval.jsonl" }],
    phases: ["one", "notes"].map((name) => ({ stage: name, method: "lora", rank: 2, learningRate: 0.01 })),
    evaluate: { maxNewTokens: 3 },
  },
  sweep: onFilings({ phases: [lora(2015, { layers: [1] })], sweep: { "phases.0.rank": [1, 2] } }),
};

/** The step of its first phase after which the stopped run was stopped. */
export const STOPPED_AFTER = 3;

export function reflection(prompt) {
  const mark = createHash("sha256").update(prompt).digest("hex").slice(0, 5);
  if (prompt.includes("<current>")) return `<instruction>${mark}</instruction>`;
  return JSON.stringify(prompt.includes("<lessons>") ? { bullets: [{ content: mark }] } : { lesson: mark });
}

export function seededRecipes(endpoint) {
  const adapters = { rank: 2, learningRate: 0.01, batchSize: 3 };
  const reflector = { endpoint };
  return {
    filings: onFilings({
      prompt: {},
      data: { filings: "filings.jsonl", maxTokens: 400, corpusLabels: "after" },
      phases: [lora(2015, { online: true }), ttt(2016), lora(2016, { replay: 0.3 })],
      evaluate: { maxNewTokens: 3, samples: 2, every: 2, periods: [2016, 2017] },
    }),
    items: onFilings({
      prompt: {},
      data: { filings: "items.jsonl", maxTokens: 400, sections: [1, 7], itemByItem: true, shuffleLabels: true },
      phases: [lora(2015)],
    }),
    stages: {
      model: "base",
      stages: [stage("one", { scorer: "letter.mjs" }), stage("two", { scorer: "letter.mjs" })],
      probes: [{ name: "notes", eval: "notes-eval.jsonl" }],
      phases: [
        { stage: "one", method: "ace", batchSize: 3, reflector, online: true, memoryTokens: 100 },
        { stage: "one", method: "gepa", calls: 30, reflector },
        { stage: "one", method: "icl", batchSize: 3, memoryTokens: 60 },
        { stage: "two", method: "sdft", replay: 0.2, ...adapters },
        { stage: "two", method: "grpo", samples: 3, ...adapters },
        { stage: "two", method: "own", module: "own.mjs", ...adapters },
        { stage: "two", method: "ace", batchSize: 4, reflector: { maxTokens: 3 }, memoryTokens: 100 },
      ],
      evaluate: { maxNewTokens: 3 },
    },
  };
}

export const recipeFile = (root, name, recipe) => write(join(root, `${name}-recipe.json`), recipe);

/** What each phase of a run was, learned and answered. */
export function resultsOf(run) {
  const { phases } = json(run, "run.json").plan;
  return phases.map(({ name, training }) => {
    const read = (file) => (existsSync(join(run, "phases", name, file)) ? lines(run, "phases", name, file) : []);
    return {
      name,
      id: training.id,
      memory: json(run, "phases", name, "phase.json").memory,
      steps: read("steps.jsonl").map(({ seconds: _, ...step }) => step),
      predictions: ["predictions", "walk-forward", "online", "within"]
        .flatMap((kind) => read(`${kind}.jsonl`))
        .map((row) => [row.evalSet, row.arm, row.id, row.label, row.output, row.reward, row.pUp, row.loss ?? null]),
    };
  });
}
