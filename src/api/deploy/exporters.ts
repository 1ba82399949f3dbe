// Writes a state as a merged checkpoint, as an adapter or for ONNX Runtime.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { uniq } from "es-toolkit";
import { readTemplates } from "../../core/chat/tokenizer-files.js";
import { BASE_FILE, copyCompanions, TEMPLATE_FILE } from "../../engines/checkpoint/files.js";
import { checkIsLlamaShaped, readModelConfig } from "../../engines/checkpoint/model-config.js";
import { peftConfig } from "../../engines/checkpoint/peft-config.js";
import { FOUR_BIT_BASE, mergeReason, readChanges, writePortable } from "../../engines/checkpoint/portable-adapter.js";
import { KEPT_STATE_FILES } from "../../engines/checkpoint/state-files.js";
import { type Dtype, trainable } from "../../engines/contract.js";
import { findOptional } from "../../engines/in-process/common.js";
import { type EngineOptions, openInferenceEngine, withModel } from "../../engines/open.js";
import { engineSettings } from "../../engines/settings.js";
import { NATIVE } from "../../engines/tfjs/library.js";
import { readBaseReference } from "../../hub/bases.js";
import { withoutRevision } from "../../hub/locate.js";
import { completeHandOver, untieOwnHead, withRoomBeside, writeBaseReference } from "../../store/exports.js";
import { InputError } from "../../support/errors.js";
import type { Job } from "../../support/job.js";
import { percent } from "../../support/words.js";
import { compare, type ExportCheck, logprobsOf, textToCheck } from "./check.js";
import type { Source } from "./source.js";

/** The share of the change in the weights that should survive rounding. */
const MIN_UPDATE_KEPT = 0.9;

/** The engine computes the source's side of the check. It is torch by default, or for onnx tfjs if only that is set up. */
export interface MergeOptions extends EngineOptions {
  /** Of a merged checkpoint. By default the source's. */
  dtype?: Dtype | undefined;
  /** False leaves the TTT modules out of a merged checkpoint, for tools that refuse tensors that they don't know. */
  fastWeights?: boolean | undefined;
}

/** For the formats that only torch can check. An exact check computes in float32. */
function onTorch(options: MergeOptions, work: string, isExact: boolean): EngineOptions {
  const { kind = "torch" } = options.engine ?? {};
  if (kind !== "torch") throw new InputError(`${work} needs the torch engine, and not ${kind}. Leave --engine out.`);
  return { ...options, engine: { ...options.engine, ...(isExact && { precision: "float32" }) } };
}

export async function exportMerged(
  source: Source,
  folder: string,
  options: MergeOptions,
  job: Job,
): Promise<ExportCheck> {
  const model = await readModelConfig(source.folder, source.folder, job);
  const { dtype = model.dtype, fastWeights = true } = options;
  const tokens = await textToCheck(source.folder);
  const isExact = dtype === "float32";

  return withModel(source, onTorch(options, "Merging", isExact), job, async (loaded) => {
    const expected = await logprobsOf(loaded, tokens, "source", job, fastWeights);
    job.emit({ type: "info", message: `Writing a ${dtype} checkpoint` });
    const { updateKept } = await trainable(loaded).exportCheckpoint({ folder, dtype, link: false, fastWeights }, job);
    await completeHandOver(folder, source.template);
    if (model.tied) await untieOwnHead(folder);
    await loaded.load(folder, job);
    const check = compare(await logprobsOf(loaded, tokens, "export", job), expected, tokens, isExact);
    if (updateKept !== null && updateKept < MIN_UPDATE_KEPT) {
      const message = `Only ${percent(updateKept)} of the change in weights survived rounding to ${dtype}. To keep it all, add --dtype float32.`;
      job.emit({ type: "warning", message });
    }
    if (model.ttt && fastWeights) {
      const message = "It has TTT modules, which llama.cpp's converter refuses. --fast-weights off leaves them out.";
      job.emit({ type: "info", message });
    }
    return check;
  });
}

export async function exportAdapter(
  source: Source,
  folder: string,
  options: MergeOptions & { out: string },
  job: Job,
): Promise<ExportCheck> {
  const { base, quantization } = source;
  const refusal = (reason: string): InputError =>
    new InputError(`${source.folder} can't be exported as an adapter. ${reason} Use --format merged.`);
  const pinning = source.changes ?? source.folder;
  if (!base || !existsSync(join(pinning, BASE_FILE)))
    throw refusal("It is a whole checkpoint, or goes on from one that its run has merged.");
  const changes = await readChanges(source);
  const reason = changes.terms.length > 0 ? mergeReason(changes) : "It has no LoRA factors, so it must be merged.";
  if (reason) throw refusal(reason);
  const isExact = (await readModelConfig(source.folder, source.folder, job)).dtype === "float32";
  const engineOptions = onTorch(options, "Checking an adapter", isExact);

  const recorded = await readBaseReference(pinning);
  // A base in a folder may have moved since the run recorded it.
  const pinned = recorded.revision ? recorded : { ...recorded, source: base };
  const config = peftConfig(withoutRevision(pinned.source), {
    revision: pinned.revision,
    target_modules: uniq(changes.terms.map(({ module }) => module)),
  });
  const rank = await writePortable(changes, config, folder);
  await writeBaseReference(folder, { ...pinned, quantization });
  await copyCompanions(source.folder, folder, ["config.json", ...KEPT_STATE_FILES]);
  await completeHandOver(folder, source.template);
  job.emit({ type: "info", message: `It is an adapter of rank ${rank} for ${pinned.source}` });
  if ((await readTemplates(folder)).get("default") !== (await readTemplates(base)).get("default")) {
    const message = `Its chat template isn't its base's, which llama.cpp and vLLM would take. Give them ${join(options.out, TEMPLATE_FILE)}.`;
    job.emit({ type: "warning", message });
  }
  if (quantization) job.emit({ type: "warning", message: FOUR_BIT_BASE });

  const tokens = await textToCheck(folder);
  return withModel(source, engineOptions, job, async (loaded) => {
    const expected = await logprobsOf(loaded, tokens, "source", job);
    await loaded.load(folder, { ...job, base, quantization });
    return compare(await logprobsOf(loaded, tokens, "export", job), expected, tokens, isExact);
  });
}

async function exportOnnx(exact: Source, folder: string, options: MergeOptions, job: Job): Promise<ExportCheck> {
  const [{ writeOnnx }, { locatePython }] = await Promise.all([
    import("../../engines/onnx/write.js"),
    import("../../engines/torch/python.js"),
  ]);
  const needsTorch = !exact.whole && Boolean(exact.base || exact.quantization);
  const hasOnlyTfjs = !needsTorch && !(await locatePython(job)).ready && findOptional(NATIVE);
  const kind = options.engine?.kind ?? (hasOnlyTfjs ? "tfjs" : "torch");
  const source = kind === "torch" ? exact : ((await exact.whole?.()) ?? exact);
  const isWhole = !source.base && !source.quantization;
  const tokens = await textToCheck(source.folder);
  if (isWhole) await writeOnnx(source.folder, folder, job);
  const reference = { ...options, engine: { ...options.engine, kind, precision: "float32" as const } };
  const expected = await withModel(source, reference, job, async (engine) => {
    if (!isWhole) {
      await withRoomBeside(folder, async (merged) => {
        await trainable(engine).exportCheckpoint({ folder: merged, dtype: "float32", link: false }, job);
        await writeOnnx(merged, folder, job);
      });
    }
    return logprobsOf(engine, tokens, "source", job);
  });
  await completeHandOver(folder, source.template);
  const actual = await withModel(folder, {}, job, (engine) => logprobsOf(engine, tokens, "export", job));
  return compare(actual, expected, tokens, true);
}

/** Opens the runtime first, so that its absence is told before the long part. */
export async function onnxExporter(folder: string, name: string, job: Job): Promise<typeof exportOnnx> {
  await checkIsLlamaShaped(folder, "an ONNX export", name);
  await (await openInferenceEngine(engineSettings.parse({ kind: "onnx" }), job)).close();
  return exportOnnx;
}
