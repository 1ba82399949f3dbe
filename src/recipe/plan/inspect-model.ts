import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { isAbsolute, join, sep } from "node:path";
import { pick } from "es-toolkit";
import { ChatTokenizer, templateForTextBos } from "../../core/chat/tokenizer.js";
import type { Memory } from "../../core/memory.js";
import type { PlannedModel } from "../../core/plan.js";
import { isExactState } from "../../engines/checkpoint/exact-state.js";
import { ADAPTER_WEIGHTS_FILE, isAdapter } from "../../engines/checkpoint/files.js";
import { checkIsLlamaShaped, type ModelConfig, readModelConfig } from "../../engines/checkpoint/model-config.js";
import { readPeftConfig } from "../../engines/checkpoint/peft-config.js";
import { locateModel } from "../../hub/models.js";
import { LearnerFolder } from "../../store/learners/folder.js";
import { asKept } from "../../store/ownership/kept-models.js";
import { InputError } from "../../support/errors.js";
import type { Job } from "../../support/job.js";
import type { Recipe } from "../schema.js";
import { checkUserTemplate } from "../user-template.js";

export interface InspectedModel {
  planned: PlannedModel;
  config: ModelConfig;
  tokenizer: ChatTokenizer;
  /** Set if the model is an adapter. */
  adapter?: { rank: number; bytes: number };
}

/** A relative path looks like a Hub id once its folders are deleted, but the run still knows what it was. */
function formerPathOf(source: string, pinned: PlannedModel[]): string | undefined {
  const paths = pinned.map((model) => model.learner?.folder ?? model.keptFrom ?? model.source).filter(isAbsolute);
  return paths.find((path) => path.endsWith(sep + source) && !existsSync(path));
}

/** Reads all but the weights. A Hub model in `pinned` stays at that commit, and a learner at that feedback. */
export async function inspectModel(
  name: string,
  { quantization, engine, prompt, data }: Pick<Recipe, "quantization" | "engine" | "prompt" | "data">,
  pinned: PlannedModel[],
  job: Job,
): Promise<InspectedModel> {
  const source = formerPathOf(name, pinned) ?? name;
  const learner = new LearnerFolder(source);
  const served =
    pinned.find((model) => model.learner?.folder === source || (model.keptFrom === source && !existsSync(source))) ??
    (isAbsolute(source) && learner.exists ? await modelOfLearner(learner, job) : undefined);
  const known = served ?? pinned.find((model) => model.source === source);
  const userTemplate = prompt.template ?? (served?.learner && served.template);
  const { folder, ...located } = await locateModel(served?.source ?? source, job, { pinned: known, quantization });
  if (located.quantization !== quantization) {
    throw new InputError(
      `${source} was trained on a 4-bit base. Add quantization: ${located.quantization}, so that its controls are quantised alike.`,
    );
  }
  if (engine.kind !== "torch") await checkIsLlamaShaped(folder, `the ${engine.kind} engine`, source);
  const config = await readModelConfig(folder, source, job);
  // A learner keeps the template that it was taught with.
  const template = userTemplate ?? (data.textBos && !served?.learner ? await templateForTextBos(folder) : undefined);
  const tokenizer = await ChatTokenizer.open(folder, source, template);
  if (userTemplate !== undefined) await checkUserTemplate(tokenizer);
  const model = {
    planned: {
      ...(served && pick(served, ["memory", "learner", "keptFrom"])),
      ...located,
      ttt: config.ttt,
      ...(template !== undefined && { template }),
    },
    config,
    tokenizer,
  };
  if (engine.kind !== "torch" && (isAdapter(folder) || isExactState(folder))) {
    throw new InputError(
      `${source} is ${isAdapter(folder) ? "an adapter" : "an exact state"}, which the ${engine.kind} engine can't read. Use the torch engine, or name what "gainchain export --format merged" makes of it.`,
    );
  }
  if (!isAdapter(folder)) return model;
  const { rank } = await readPeftConfig(folder, source);
  const { size } = await stat(join(folder, ADAPTER_WEIGHTS_FILE));
  return { ...model, adapter: { rank, bytes: size } };
}

/** A served learner as it now is. Feedback that it gets later doesn't change this model. */
export async function modelOfLearner(
  folder: LearnerFolder,
  job: Job,
): Promise<PlannedModel & Required<Pick<PlannedModel, "learner">>> {
  const { model: initial } = await folder.readRecord();
  const { t, snapshot, checkpoint } = await folder.freeze<{ memory: Memory }>(job);
  const memory = snapshot && Object.keys(snapshot.memory).length > 0 && { memory: snapshot.memory };
  const learned = { ...memory, learner: { folder: folder.root, t } };
  if (!checkpoint) return { ...asKept(folder.root, initial), ...learned };
  const { folder: _, ...located } = await locateModel(checkpoint, job, { quantization: initial.quantization });
  return { ...located, ttt: initial.ttt, ...learned };
}
