// Converts a state for other tools, and checks that the result computes what the source does.

import { resolve } from "node:path";
import { omit } from "es-toolkit";
import { checkpointFiles } from "../engines/checkpoint/files.js";
import { filesOfModels } from "../recipe/inputs.js";
import { exportFolder, writeExport } from "../store/exports.js";
import { foldersOf } from "../store/ownership/kept-models.js";
import { InputError } from "../support/errors.js";
import { type Events, eventsOf, type JobOptions } from "../support/job.js";
import { listed } from "../support/words.js";
import type { ExportCheck } from "./deploy/check.js";
import { exportAdapter, exportMerged, type MergeOptions, onnxExporter } from "./deploy/exporters.js";
import { checkHarmless, type HarmOptions } from "./deploy/harm.js";
import { openSource, type SourceOptions } from "./deploy/source.js";
import { tensorsBesideWeights, textInMemory } from "./deploy/usage.js";

export const EXPORT_FORMATS = ["onnx", "merged", "adapter"] as const;

export interface ExportOptions extends JobOptions, SourceOptions, MergeOptions, HarmOptions {
  /** `merged` is a whole Hugging Face checkpoint, and `adapter` is one LoRA adapter on the base. */
  format: (typeof EXPORT_FORMATS)[number];
  out: string;
}

export interface Exported {
  folder: string;
  /** Of the weights, with no memory in the prompt. */
  check: ExportCheck;
  /** What the state learned that lies beside the weights, such as `examples`. Only gainchain reads it there. */
  notInWeights: string[];
}

function checkOptions({ format, dtype, fastWeights }: ExportOptions): void {
  if (!EXPORT_FORMATS.includes(format))
    throw new InputError(`The format is ${format}, but it must be one of ${EXPORT_FORMATS.join(", ")}.`);
  if (format !== "merged" && ((dtype && dtype !== "float32") || fastWeights === false))
    throw new InputError(
      "--dtype and --fast-weights are for --format merged. The others are float32, and an ONNX export has a switch for fast weights.",
    );
}

export function exportModel(source: string, options: ExportOptions): Events<Exported> {
  return eventsOf(options, async (job) => {
    checkOptions(options);
    const out = resolve(options.out);
    const target = await exportFolder(out);
    const state = await openSource(source, options, job);
    await checkHarmless(state, options);
    await checkpointFiles(state.folder);
    target.reads = await filesOfModels(foldersOf(state));
    await target.checkUnread(out).catch(() => {
      throw new InputError(`${out} holds the model that is to be exported. Choose another folder with --out.`);
    });
    const write =
      options.format === "onnx"
        ? await onnxExporter(state.folder, source, job)
        : { merged: exportMerged, adapter: exportAdapter }[options.format];
    // Whole weights are already dequantised from 4 bits, and quantising them again would round the adapter away.
    const usage = options.format === "adapter" ? state.usage : state.usage && omit(state.usage, ["quantization"]);
    const check = await writeExport(target, usage, (aside) => write(state, aside, options, job));
    const notInWeights = [...textInMemory(usage?.memory), ...tensorsBesideWeights(out)];
    if (notInWeights.length > 0) {
      const message =
        `The lessons in its ${listed(notInWeights)} aren't in the exported weights. gainchain reads them from ` +
        `${out} too, but any other tool answers without them. To have them in the weights, learn by ${usage?.memory.retrieval ? "study" : "lora or ridge"}.`;
      job.emit({ type: "warning", message });
    }
    return { folder: out, check, notInWeights };
  });
}
