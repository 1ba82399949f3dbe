import { type Command, Option } from "commander";
import { EXPORT_FORMATS, type ExportOptions, exportModel } from "../../api/export.js";
import { type PushOptions, push } from "../../api/push.js";
import { counted, listed } from "../../support/words.js";
import { type EngineFlag, engineOption, phaseOption } from "../options.js";
import { nearPath, type Shell } from "../shell.js";

type ExportFlags = Omit<ExportOptions, "engine" | "fastWeights"> & EngineFlag & { fastWeights: "on" | "off" };

const SOURCE = "a run, a checkpoint or a Hub id";
const DTYPES = ["float32", "bfloat16", "float16"];

export function defineExport(command: Command, shell: Shell): void {
  command
    .description("convert a checkpoint for deployment, and check the result against it")
    .argument("<checkpoint>", SOURCE)
    .addOption(
      new Option("--format <format>", "merged is a whole Hugging Face checkpoint")
        .choices(EXPORT_FORMATS)
        .default("onnx"),
    )
    .requiredOption("--out <dir>", "where to write it")
    .addOption(new Option("--dtype <dtype>", "of a merged checkpoint (default: the source's)").choices(DTYPES))
    .addOption(
      new Option("--fast-weights <state>", "off leaves the TTT modules out of a merged checkpoint, as llama.cpp needs")
        .choices(["on", "off"])
        .default("on"),
    )
    .addOption(phaseOption())
    .addOption(
      engineOption("what computes the source's side of the check (default: torch, or tfjs if only that is set up)", [
        "torch",
        "tfjs",
      ]),
    )
    .action(async (source: string, { engine, fastWeights, ...flags }: ExportFlags) => {
      const options = { ...flags, fastWeights: fastWeights === "on", engine: { kind: engine }, signal: shell.signal };
      const { folder, check, notInWeights } = await shell.follow(exportModel(source, options));
      const within = `its log-probabilities are within ${check.difference.toExponential(1)} of the source's`;
      const lacking = ` weights alone. The lessons in its ${listed(notInWeights)} aren't in those`;
      shell.print(
        `Wrote ${nearPath(folder)}. Over ${counted(check.tokens, "token")}, ${within}${notInWeights.length > 0 ? lacking : ""}.`,
      );
    });
}

export function definePush(command: Command, shell: Shell): void {
  command
    .description("upload a checkpoint to the Hugging Face Hub, with a model card")
    .argument("<checkpoint>", SOURCE)
    .argument("<repository>", "as OWNER/NAME")
    .addOption(phaseOption())
    .option("--public", "make a public repository, or upload to one (default: private)")
    .option("--with-memory", "upload the memory too, which holds training rows or text written from them")
    .action(async (source: string, repository: string, flags: PushOptions) => {
      const { url, isPrivate, files } = await shell.follow(
        push(source, repository, { ...flags, signal: shell.signal }),
      );
      shell.print(`Uploaded ${counted(files.length, "file")} to ${url}, which is ${isPrivate ? "private" : "public"}.`);
    });
}
