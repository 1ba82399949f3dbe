// Any method as a phase's learner: it starts from a state, takes steps and hands a state over.

import { difference } from "es-toolkit";
import { countsOf, type HandOver, type Learner, type Step } from "../core/learner.js";
import { tidied } from "../core/memory.js";
import { type Training, trainsWeights } from "../core/plan.js";
import { readModelConfig } from "../engines/checkpoint/model-config.js";
import { stopwatch } from "../engines/stopwatch.js";
import { answerSettingsOf } from "../evaluate/answer.js";
import type { EvaluationContext } from "../evaluate/context.js";
import { TrainingFolder } from "../store/run/run-folder.js";
import { at } from "../support/lists.js";
import { anchorsOf } from "./data/anchors.js";
import { withDemonstrations } from "./data/demonstrations.js";
import { examplesOf, unreadExamplesOf } from "./data/examples.js";
import { withWrittenMaterial, writtenMaterialOf } from "./data/written-material.js";
import { type Method, setupOf } from "./method.js";
import { type MethodSettings, methodOf } from "./registry.js";
import { type LearnerSpec, SteppingLearner } from "./stepping.js";
import { attachWeights, convertWeights, endsExact, type TrainingJob, type WeightsProbe } from "./weights.js";

/** After a phase that chose or was refused, the checkpoint's TTT layers needn't be those that the plan expected. */
async function withRealSetup(
  training: Training,
  method: Method<MethodSettings>,
  checkpoint: string,
): Promise<Training> {
  if (!training.followsSelection) return training;
  const { identity, settings } = training;
  const model = await readModelConfig(checkpoint);
  const setup = setupOf(method, settings as MethodSettings, { model, inherited: model.ttt, problem: () => {} });
  return { ...training, identity: { ...identity, setup: { ...setup, seed: identity.setup.seed } } };
}

export class MethodLearner extends SteppingLearner implements Learner {
  /** Undefined for a method that changes only the memory. */
  private probe?: WeightsProbe;

  private constructor(
    private readonly work: TrainingJob,
    private readonly context: EvaluationContext,
    spec: LearnerSpec,
  ) {
    super(spec);
  }

  /** Loads the parent's weights, and attaches what the training changes. */
  static async start(planned: TrainingJob, context: EvaluationContext): Promise<MethodLearner> {
    const { label, parent, unlearned = [] } = planned;
    const { task, recipe, session, job } = context;
    const settings = planned.training.settings as MethodSettings;
    const method = await methodOf(settings, planned.training.module, job);
    const anchoring = await anchorsOf(planned.training, parent, context);
    const allowed = { ...planned.training, replayed: difference(planned.training.replayed, unlearned) };
    const written = await writtenMaterialOf(allowed, context);
    const loaded = await session.load(parent);
    const training = await withRealSetup(allowed, method, loaded.folder);
    const prepared = method.onlyIndexes
      ? await unreadExamplesOf(training, task)
      : await examplesOf({ ...training, unlearned }, task, { tokenizer: loaded.tokenizer, memory: parent.memory }, job);
    const { examples, used: demonstrated } =
      method.episodes === "demonstrations"
        ? await withDemonstrations(prepared, settings, { parent, loaded }, context)
        : { examples: prepared, used: [] };
    const used = [...demonstrated, ...(written?.used ?? [])];
    const answerLengths = [training.period, ...training.replayed].map(
      (period) => answerSettingsOf(recipe.evaluate, recipe.seed, task.scoring({ period, kind: "train" })).maxNewTokens,
    );
    const { setup, schedule } = training.identity;
    const work = { ...planned, training };
    const learner = new MethodLearner(work, context, {
      method,
      config: { label, settings, setup, schedule, budget: training.budget, anchoring, used },
      loaded,
      task,
      examples: withWrittenMaterial(examples, written),
      maxNewTokens: Math.max(...answerLengths),
      snapshot: { steps: [], memory: parent.memory },
      job,
    });
    if (trainsWeights(setup)) learner.probe = await attachWeights(loaded, learner.examples, work, context);
    return learner;
  }

  /** Whether handing over writes less than a saved state does, and reads no corpus first. */
  get handsOverQuickly(): boolean {
    const isExact = this.probe !== undefined && endsExact(this.loaded.engine, this.work);
    return isExact && Reflect.get(this.spec.config.settings, "carry") !== "period";
  }

  note({ used = [], ...measured }: Partial<Step>): void {
    const { steps } = this.snapshot;
    const last = at(steps, steps.length - 1);
    const noted = { ...last, ...measured, used: [...(last.used ?? []), ...used] };
    this.snapshot = { ...this.snapshot, steps: steps.with(-1, noted) };
  }

  async blend(share: number): Promise<void> {
    if (this.probe && share < 1) await this.loaded.engine.blend(share);
  }

  async handOver(folder: string): Promise<HandOver> {
    const { snapshot, examples } = this;
    const { steps } = snapshot;
    const { method, job } = this.spec;
    const { settings } = this.spec.config;
    const { engine, tokenizer } = this.loaded;
    const seconds = stopwatch(engine);
    const finished = await method.finish?.({ settings, examples, memory: snapshot.memory, tokenizer, engine, job });
    const memory = tidied({ ...snapshot.memory, ...finished?.memory });
    const finishing = finished?.tokens ? { finishing: { tokens: finished.tokens, deviceSeconds: seconds() } } : {};
    const work = { ...this.work, folder: new TrainingFolder(folder, this.work.folder.ledger) };
    const converted = this.probe && (await convertWeights(engine, this.probe, work, this.context));
    const reason = method.shortfall?.(countsOf(steps), steps);
    const shortfall = reason ? `${this.work.label} had nothing to learn from: ${reason}.` : null;
    return { digest: null, sha256: {}, conversion: null, ...converted, memory, shortfall, ...finishing };
  }
}
