export { type Diagnosis, doctor } from "./api/doctor.js";
export { type Downloaded, type DownloadOptions, download } from "./api/download.js";
export { type Exported, type ExportOptions, exportModel } from "./api/export.js";
export { type Filing, type FilingsOptions, type FilingsResult, filings } from "./api/filings.js";
export { type ForkOptions, fork } from "./api/fork.js";
export { type LiveEvent, type LiveOptions, liveReport } from "./api/live/live-report.js";
export { type PlanOptions, type Preview, plan } from "./api/plan.js";
export { type Forecast, type PredictEvent, type PredictOptions, predict } from "./api/predict.js";
export { type PrepareOptions, prepare } from "./api/prepare.js";
export { type Pushed, type PushOptions, push } from "./api/push.js";
export { type ReportOptions, report } from "./api/report.js";
export { type RollbackOptions, type RolledBack, rollback } from "./api/rollback.js";
export {
  AlreadyExtendingError,
  evaluate,
  type RunEvents,
  type RunOptions,
  type RunResult,
  resume,
  run,
} from "./api/run.js";
export type { ResumeOptions } from "./api/runs/one-run.js";
export { type ScoreOptions, type Scores, score } from "./api/score.js";
export { type ServeEvent, type ServeOptions, serve } from "./api/serve.js";
export { followStatus, status } from "./api/status.js";
export { type Submission, type SubmitOptions, submit } from "./api/submit.js";
export { type Taught, type TeachOptions, teach } from "./api/teach.js";
export { type WatchEvent, watch } from "./api/watch.js";
export type { RunOutcome } from "./chain/acceptances.js";
export type { ChainEvent } from "./chain/context.js";
export type { Message } from "./core/chat/messages.js";
export { EndpointError } from "./core/generate/endpoint.js";
export type { Example, Step } from "./core/learner.js";
export type { Memory } from "./core/memory.js";
export type { ChatLine } from "./core/rows.js";
export type { Cell, PredictionLine as Prediction } from "./core/up-fields.js";
export { NotFiniteError, OutOfMemoryError, type TrainingRow } from "./engines/contract.js";
export type { Comparison } from "./gain/stats/compare.js";
export type { Verdict } from "./gain/verdict/verdict.js";
export { targeting, weighted } from "./learn/losses/likelihood.js";
export type { Outcome } from "./learn/method.js";
export type { Attempt, OwnMethod, OwnSettings, Turn } from "./learn/methods/user/method.js";
export type { RecipeSource } from "./recipe/read.js";
export { ReplaceError, type Replacement } from "./recipe/replacements.js";
export type { Plan } from "./recipe/schema.js";
export { type Recipe, type RecipeInput, recipeJsonSchema } from "./recipe/schema.js";
export type { RunComparison } from "./report/comparison.js";
export type { Gain, PhaseGain } from "./report/gain.js";
export type { LearnerStatus } from "./report/online/learner.js";
export type { PhaseStatus, Status } from "./report/progress/status.js";
export type { Report } from "./report/report.js";
export type { Summary } from "./report/summary/summary.js";
export { RunBusyError } from "./store/run/run-lock.js";
export { DiskFullError, GainchainError, InputError, StoppedError } from "./support/errors.js";
export { type Events, type JobEvent, type JobOptions, type ProgressEvent, resultOf } from "./support/job.js";
export { type Problem, RecipeError } from "./support/problems.js";
export type { Environment } from "./tasks/environments/module.js";
export type { Scorer } from "./tasks/scoring/scorer.js";
export type { Task, TaskRow } from "./tasks/stages/read.js";
