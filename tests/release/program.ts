// A program written against the release. It is type-checked and run against the built package.
import { join } from "node:path";
import * as gainchain from "gainchain";

const { resultOf } = gainchain;

export interface Places {
  /** Has `base`, `filings.jsonl` and `recipe.json`. */
  root: string;
  modules: string;
  repository: string;
}

type Engines = Pick<gainchain.ResumeOptions, "openEngine"> & gainchain.JobOptions;

export const errors: gainchain.GainchainError[] = [
  new gainchain.DiskFullError("full"),
  new gainchain.EndpointError("down"),
  new gainchain.InputError("bad"),
  new gainchain.NotFiniteError("diverged"),
  new gainchain.OutOfMemoryError("too large"),
  new gainchain.RecipeError("recipe", [{ place: "model", line: 1, message: "is missing" } satisfies gainchain.Problem]),
  new gainchain.ReplaceError("run", [{ phase: "first", changes: ["rank"] } satisfies gainchain.Replacement]),
  new gainchain.RunBusyError("busy"),
  new gainchain.StoppedError(),
];

export const method: gainchain.OwnMethod<number> = {
  trainsAdapters: true,
  async step(turn: gainchain.Turn<gainchain.OwnSettings, number>): Promise<gainchain.Outcome<number>> {
    const examples: gainchain.Example[] = turn.batch;
    const attempts: gainchain.Attempt[] = await turn.attempt(examples, { memory: turn.memory, samples: 2 });
    const rows: gainchain.TrainingRow[] = [
      ...gainchain.weighted(examples.flatMap((example) => example.rows)),
      ...attempts.map(({ prompt }) => gainchain.targeting(prompt, [1], 0.5)),
    ];
    const memory: gainchain.Memory = { notes: (await turn.reflect([turn.tokenizer.asPlainText("Why?")])).join() };
    await turn.engine.score(rows.map(({ tokens }) => ({ tokens })));
    return { rows, memory, scratch: (turn.scratch ?? turn.seed) + turn.step + turn.budget + turn.examples.length };
  },
};

const messages: gainchain.Message[] = [
  { role: "user", content: "Two and two?" },
  { role: "assistant", content: "4" },
];
const scorer: gainchain.Scorer = (output: string, row: gainchain.ChatLine) => output === (row.ticker ?? row.label);
export const task: gainchain.Task = { eval: (): gainchain.TaskRow[] => [{ messages }], score: scorer };

export function summary({ id, label, pUp, cik, company, filingDate, trade, reward }: gainchain.Prediction): string {
  return [id, label, pUp?.toFixed(2), cik, company, filingDate, trade?.return, reward].join();
}

export async function beforeRunning({ root }: Places) {
  const source: gainchain.RecipeSource = join(root, "recipe.json");
  const planOptions: gainchain.PlanOptions = { set: ["data.train=6"] };
  const preview: gainchain.Preview = await resultOf(gainchain.plan(source, planOptions));
  const recipe: gainchain.Recipe = preview.recipe;
  const prepareOptions: gainchain.PrepareOptions = { out: join(root, "prepared") };
  const plan: gainchain.Plan = (await resultOf(gainchain.prepare(source, prepareOptions))).plan;
  const filingsOptions: gainchain.FilingsOptions = { recipe: source };
  const read: gainchain.FilingsResult = await resultOf(gainchain.filings([], filingsOptions));
  const labels: ("up" | "down" | null)[] = read.filings.map((filing: gainchain.Filing) => filing.label);
  const submitOptions: gainchain.SubmitOptions = { dryRun: true, out: join(root, "job") };
  const job: gainchain.Submission = await resultOf(gainchain.submit(source, submitOptions));
  const diagnosis: gainchain.Diagnosis = await resultOf(gainchain.doctor());
  return {
    schema: Object.keys(gainchain.recipeJsonSchema()).includes("properties"),
    stream: preview.stream,
    prompt: recipe.prompt.system.endsWith("up or down."),
    rows: preview.phases.map((phase) => (phase.method === "external" ? 0 : phase.training.rows)),
    upShare: plan.data.files["2015/train.jsonl"]?.upShare?.toFixed(2),
    smallestGain: preview.power.verdict.smallestGain?.toFixed(2),
    ups: labels.filter((label) => label === "up").length,
    script: job.script.startsWith("#!"),
    installed: diagnosis.python.installed,
  };
}

export async function running({ root, repository }: Places, engines: Engines) {
  const [recipe, out] = [join(root, "recipe.json"), join(root, "run")];
  const options: gainchain.RunOptions = { ...engines, out };
  const events: gainchain.RunEvents = gainchain.run(recipe, options);
  const seen: (gainchain.ChainEvent | gainchain.JobEvent | gainchain.ProgressEvent)[] = [];
  for await (const event of events) if (event.type !== "done") seen.push(event);
  const steps: gainchain.Step[] = seen.flatMap((event) => (event.type === "step" ? event : []));
  const phases: gainchain.PhaseGain[] = seen.flatMap((event) => (event.type === "phase" ? event.gain : []));
  const resumed: gainchain.RunResult = await resultOf(gainchain.resume(out, engines));
  const gain: gainchain.Gain = resumed.gain;
  const verdict: gainchain.Verdict = gain.verdict;
  const cells: gainchain.Cell[] = phases.flatMap((phase) => phase.cells);
  const comparisons: gainchain.Comparison[] = cells.map((cell) => cell.formatFree);
  const standing: gainchain.Status = await gainchain.status(out);

  const model = join(out, "phases", "2015-lora", "model");
  const evaluated = await resultOf(gainchain.evaluate([model], recipe, { ...engines, out: join(root, "evaluated") }));
  const reportOptions: gainchain.ReportOptions = { out: join(root, "compared"), clusterBy: "company" };
  const report: gainchain.Report = await resultOf(gainchain.report([out, evaluated.folder], reportOptions));
  const comparison: gainchain.RunComparison | null = report.comparison;

  const scoreOptions: gainchain.ScoreOptions = { ...engines, fastWeights: false };
  const scores: gainchain.Scores = await resultOf(gainchain.score(model, "Net sales rose.", scoreOptions));
  const predictOptions: gainchain.PredictOptions = { ...engines, phase: "2015-lora" };
  const predicting: gainchain.Events<gainchain.Forecast[], gainchain.PredictEvent> = gainchain.predict(
    out,
    [join(root, "filings.jsonl")],
    predictOptions,
  );
  const forecasts = await resultOf(predicting);
  const exportOptions: gainchain.ExportOptions = { ...engines, format: "onnx", out: join(root, "exported") };
  const exported: gainchain.Exported = await resultOf(gainchain.exportModel(out, exportOptions));
  const pushOptions: gainchain.PushOptions = { public: false };
  const pushed: gainchain.Pushed = await resultOf(gainchain.push(out, repository, pushOptions));
  return {
    steps: steps.length,
    headline: verdict.headline,
    cells: cells.map(({ evalSet, upShare, metrics }) => [evalSet, upShare?.toFixed(2), metrics.upShare]),
    gains: comparisons.map((own) => own.gain.toFixed(2)),
    states: standing.phases.map((phase: gainchain.PhaseStatus) => phase.state),
    commonRows: comparison?.commonRows,
    scored: scores.tokens.length - scores.logprobs.length,
    forecasts: forecasts.slice(0, 2).map(({ label, pUp, probability }) => [label, pUp.toFixed(2), probability > 0]),
    exported: exported.check.difference < 1e-3,
    pushed: pushed.isPrivate && pushed.files.includes("gainchain.json"),
  };
}

export async function extending({ root, modules }: Places, engines: Engines) {
  const recipe: gainchain.RecipeInput = {
    model: join(root, "base"),
    stages: [{ name: "sums", task: join(modules, "sums.mjs") }],
    phases: [
      { stage: "sums", method: "own", module: join(modules, "keep-the-right.mjs"), options: { samples: 2 }, steps: 2 },
    ],
    evaluate: { maxNewTokens: 2 },
  };
  const { gain } = await resultOf(gainchain.run(recipe, { ...engines, out: join(root, "sums") }));
  return { complete: gain.complete, rows: gain.learned?.n };
}
