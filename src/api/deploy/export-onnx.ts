// A state for ONNX Runtime, which is kept only if it computes what the source does.

import { checkIsLlamaShaped } from "../../engines/checkpoint/model-config.js";
import { trainable } from "../../engines/contract.js";
import { findOptional } from "../../engines/in-process/common.js";
import { openInferenceEngine, withModel } from "../../engines/open.js";
import { engineSettings } from "../../engines/settings.js";
import { NATIVE } from "../../engines/tfjs/library.js";
import { completeHandOver, withRoomBeside } from "../../store/exports.js";
import type { Job } from "../../support/job.js";
import { type ExportCheck, largestDifference, measure, requireSame, textToCheck } from "./export-check.js";
import type { MergeOptions } from "./export-merged.js";
import type { Source } from "./source.js";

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
    return measure(engine, tokens, "source", job);
  });
  await completeHandOver(folder, source.template);
  const actual = await withModel(folder, {}, job, (engine) => measure(engine, tokens, "export", job));
  const difference = largestDifference(actual, expected);
  requireSame(difference);
  return { difference, tokens: tokens.length };
}

/** Opens the runtime first, so that its absence is told before the long part. */
export async function onnxExporter(folder: string, name: string, job: Job): Promise<typeof exportOnnx> {
  await checkIsLlamaShaped(folder, "an ONNX export", name);
  await (await openInferenceEngine(engineSettings.parse({ kind: "onnx" }), job)).close();
  return exportOnnx;
}
