import { type Command, InvalidArgumentError, Option } from "commander";
import { type PlanOptions, plan } from "../../api/plan.js";
import { type PrepareOptions, prepare } from "../../api/prepare.js";
import { type JsonFlag, jsonOption, recipeArgument, setOption } from "../options.js";
import { filesTable, planText } from "../plan-text.js";
import { nearPath, type Shell } from "../shell.js";

function rowNumber(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number. Name the recipe before --row.");
}

export function definePlan(command: Command, shell: Shell): void {
  command
    .summary("check a recipe and show what it would do")
    .description(
      "check a recipe without loading weights; show its phases, rows, tokens, steps, memory and disk, the smallest " +
        "gain that its rows could show, and the finished phases that a run would replace",
    )
    .addArgument(recipeArgument())
    .option("--out <dir>", "the run folder to check it against (default: checkpoints/<name>)")
    .addOption(
      new Option("--row [number]", "also show a training row as the model gets it").preset("1").argParser(rowNumber),
    )
    .option("--phase <name>", "whose row that is (default: the first)")
    .option("--time", "also load the model, and time a few steps to say how long the run would take")
    .addOption(setOption())
    .addOption(jsonOption())
    .action(async (recipe: string, options: PlanOptions & JsonFlag) => {
      const preview = await shell.follow(plan(recipe, options));
      shell.printResult(preview, options, planText);
    });
}

export function definePrepare(command: Command, shell: Shell): void {
  command
    .description("write a recipe's JSONL only")
    .addArgument(recipeArgument())
    .option("--out <dir>", "where to write it (default: jsonl/<name>)")
    .option(
      "--fetch",
      "also get the weights and Python, with CUDA unless engine.device is cpu, for nodes with no network",
    )
    .addOption(setOption())
    .action(async (recipe: string, options: PrepareOptions) => {
      const { folder, plan: planned } = await shell.follow(prepare(recipe, options));
      shell.print(`${filesTable(planned.data, Object.keys(planned.data.files).sort())}\n\nWrote ${nearPath(folder)}`);
    });
}
