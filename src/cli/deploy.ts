import { type Command, Option } from "commander";
import { type ExportOptions, exportModel } from "../api/export.js";
import { type PushOptions, push } from "../api/push.js";
import { counted } from "../support/words.js";
import { type EngineFlag, engineOption, phaseOption } from "./options.js";
import { nearPath, type Shell } from "./shell.js";

const SOURCE = "a run, a checkpoint or a Hub id";

export function addExportAndPush(program: Command, shell: Shell): void {
  const { signal } = shell;
  program
    .command("export")
    .description("convert a checkpoint for deployment, and check the result against it")
    .argument("<checkpoint>", SOURCE)
    .addOption(new Option("--format <format>", "what to convert it to").choices(["onnx"]).default("onnx"))
    .requiredOption("--out <dir>", "where to write it")
    .addOption(phaseOption())
    .addOption(
      engineOption("what computes the source's side of the check (default: torch, or tfjs if only that is set up)", [
        "torch",
        "tfjs",
      ]),
    )
    .action(async (source: string, { engine, ...flags }: Omit<ExportOptions, "engine"> & EngineFlag) => {
      const { folder, check } = await shell.follow(exportModel(source, { ...flags, engine: { kind: engine }, signal }));
      shell.print(
        `Wrote ${nearPath(folder)}. Over ${counted(check.tokens, "token")}, its log-probabilities are within ${check.difference.toExponential(1)} of the source's.`,
      );
    });

  program
    .command("push")
    .description("upload a checkpoint to the Hugging Face Hub, with a model card")
    .argument("<checkpoint>", SOURCE)
    .argument("<repository>", "as OWNER/NAME")
    .addOption(phaseOption())
    .option("--public", "make a public repository, or upload to one (default: private)")
    .action(async (source: string, repository: string, flags: PushOptions) => {
      const { url, isPrivate, files } = await shell.follow(push(source, repository, { ...flags, signal }));
      shell.print(`Uploaded ${counted(files.length, "file")} to ${url}, which is ${isPrivate ? "private" : "public"}.`);
    });
}
