import type { Command } from "commander";
import { type Diagnosis, doctor } from "../../api/doctor.js";
import { bytes, table } from "../../support/words.js";
import { type JsonFlag, jsonOption } from "../options.js";
import type { Shell } from "../shell.js";

function diagnosisText({ versions, python, engine, optional, hub, problems }: Diagnosis): string {
  const origin = python.managed ? "managed by gainchain" : "from GAINCHAIN_PYTHON";
  const rows = [
    ...Object.entries({ ...versions, ...engine?.versions }),
    ["interpreter", `${python.path} (${python.installed ? origin : 'to be set up by "run" or "prepare --fetch"'})`],
    ...(engine
      ? [
          ["GPUs", engine.gpus.map((gpu) => `${gpu.name}, ${bytes(gpu.bytes)}`).join("; ") || "none"],
          ["a run uses", `${engine.device} in ${engine.precision}, ${engine.threads} threads`],
        ]
      : []),
    ...Object.entries(optional).map(([kind, isInstalled]) => [
      `${kind} engine`,
      isInstalled ? "installed" : "not installed (optional)",
    ]),
    ["Hub cache", `${hub.cache}${hub.offline ? " (HF_HUB_OFFLINE is set)" : ""}`],
  ];
  return `${table(rows)}\n\n${problems.map((problem) => `problem: ${problem}`).join("\n") || "No problems found."}`;
}

export function defineDoctor(command: Command, shell: Shell): void {
  command
    .description("show the Python, torch and GPUs that a run would use, and what is wrong")
    .addOption(jsonOption())
    .action(async (flags: JsonFlag) => {
      const diagnosis = await shell.follow(doctor({ signal: shell.signal }));
      shell.printResult(diagnosis, flags, diagnosisText);
      shell.exitCode = diagnosis.problems.length > 0 ? 1 : 0;
    });
}
