export type { ChainEvent } from "./chain/context.js";
export { type Diagnosis, doctor } from "./chain/doctor.js";
export { type Filing, type FilingsOptions, type FilingsResult, filings } from "./chain/filings.js";
export { RunBusyError } from "./chain/hold.js";
export type { ResumeOptions } from "./chain/one-run.js";
export { type PlanOptions, type PrepareOptions, type Preview, plan, prepare } from "./chain/preview.js";
export { ReplaceError, type Replacement } from "./chain/replacements.js";
export {
  evaluate,
  type RunEvents,
  type RunOptions,
  type RunResult,
  resume,
  run,
} from "./chain/run.js";
export { type PhaseStatus, type Status, status } from "./chain/status.js";
export { type Submission, type SubmitOptions, submit } from "./chain/submit.js";
export { type Exported, type ExportOptions, exportModel } from "./deploy/export.js";
export type { Forecast } from "./deploy/forecast.js";
export { type PredictEvent, type PredictOptions, predict } from "./deploy/predict.js";
export { type Pushed, type PushOptions, push } from "./deploy/push.js";
export { OutOfMemoryError, type TrainingRow } from "./engines/contract.js";
export { type ScoreOptions, type Scores, score } from "./evaluate/score-text.js";
export type { Cell } from "./gain/cells.js";
export type { Comparison } from "./gain/compare.js";
export type { Prediction } from "./gain/prediction.js";
export type { Verdict } from "./gain/verdict.js";
export { targeting, weighted } from "./methods/likelihood.js";
export type { Attempt, Example, Outcome, Step, Turn } from "./methods/method.js";
export type { OwnMethod, OwnSettings } from "./methods/own.js";
export { EndpointError } from "./methods/reflector.js";
export { NotFiniteError } from "./methods/train.js";
export type { Plan } from "./recipe/plan.js";
export { type Problem, RecipeError } from "./recipe/problems.js";
export type { RecipeSource } from "./recipe/read.js";
export { type Recipe, type RecipeInput, recipeJsonSchema } from "./recipe/schema.js";
export type { RunComparison } from "./report/comparison.js";
export type { Gain, PhaseGain } from "./report/gain.js";
export { type Report, type ReportOptions, report } from "./report/report.js";
export { DiskFullError, GainchainError, InputError, StoppedError } from "./support/errors.js";
export { type Events, type JobEvent, type JobOptions, type ProgressEvent, resultOf } from "./support/job.js";
export type { Memory } from "./tasks/memory.js";
export type { ChatLine } from "./tasks/rows.js";
export type { Scorer } from "./tasks/scorer.js";
export type { Task, TaskRow } from "./tasks/stages/read.js";
export type { Message } from "./tasks/tokenizer.js";
