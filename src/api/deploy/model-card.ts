// The README.md of an uploaded checkpoint.

import { stringify } from "yaml";
import type { TttConfig } from "../../engines/contract.js";
import type { BaseReference } from "../../hub/bases.js";
import { publicName } from "../../hub/models.js";
import { marked } from "../../report/cell-table.js";
import type { Gain } from "../../report/gain.js";
import { measuresIn, wordingOf } from "../../report/measures.js";
import { count, listed } from "../../support/words.js";
import { targetOf } from "../../tasks/filings/targets.js";
import { textInMemory, type Usage } from "./usage.js";

/** Escapes Markdown, since names come from users. */
function escaped(text: string): string {
  return text.replace(/[\\`*_[\]<>|&]/g, "\\$&").replace(/\s+/g, " ");
}

function markdownTable([header = [], ...rows]: string[][]): string {
  return [header.map(escaped), header.map(() => "---"), ...rows.map((row) => row.map(escaped))]
    .map((row) => `| ${row.join(" | ")} |`)
    .join("\n");
}

function lineageSection({ model, revision, phases }: Usage["lineage"]): string[] {
  const rows = phases.map(({ name, method, period, rows, steps }) => [name, method, period, count(rows), count(steps)]);
  return [
    `gainchain trained it from ${escaped(model)}${revision ? ` at commit ${escaped(revision)}` : ""}, whose licence applies, through these phases.`,
    markdownTable([["Phase", "Method", "Learned from", "Rows", "Steps"], ...rows]),
  ];
}

function gainSection(gain: Gain): string[] {
  const { phases, verdict } = gain;
  const { period, caveat } = wordingOf(gain);
  const measures = measuresIn(gain).toReversed();
  const rows = phases.flatMap(({ name, cells }) =>
    cells
      .filter(({ control }) => control === "stateless")
      .map((cell) => [name, cell.evalSet, cell.relation, count(cell.n), ...measures.map(({ of }) => marked(of(cell)))]),
  );
  return [
    "## Gain",
    `**${escaped(verdict.headline)}**`,
    verdict.notes.map((note) => `- ${escaped(note)}`).join("\n"),
    "On held-out rows, against the same model with no memory. Brackets are paired 95% intervals, and a star marks one " +
      `that excludes zero.${caveat && ` Gain on a current period is ${caveat}.`}`,
    markdownTable([["After", period, "Is", "Rows", ...measures.map(({ measure }) => measure)], ...rows]),
  ];
}

interface Uploaded {
  ttt: TttConfig | null;
  base: BaseReference | undefined;
  /** Why it can't be used as an ordinary LoRA adapter. */
  whyMerge: string | undefined;
  /** The parts of its memory that were left out. */
  withheld: string[];
  /** Its tensors that aren't weights. */
  beside: string[];
}

export function modelCard(
  repository: string,
  usage: Usage | null,
  { ttt, base, whyMerge, withheld, beside }: Uploaded,
  gain: Gain | undefined,
): string {
  const metadata = {
    library_name: base ? "peft" : "transformers",
    pipeline_tag: "text-generation",
    ...(usage?.lineage.revision && { base_model: usage.lineage.model }),
    ...(base?.revision && { base_model: publicName(base) }),
    tags: ["gainchain", "continual-learning", ...(ttt ? ["in-place-ttt"] : [])],
  };
  const parts = [
    `---\n${stringify(metadata)}---`,
    `# ${escaped(repository)}`,
    "## Lineage",
    ...(usage ? lineageSection(usage.lineage) : ["It was uploaded apart from its run, so its lineage isn't known."]),
    withheld.length > 0 &&
      `**Its memory (${listed(withheld)}) wasn't uploaded**, so it lacks those lessons, and any gain below was measured with them.`,
    ...(gain ? gainSection(gain) : []),
    "## Use",
    usage?.settings &&
      targetOf(usage.settings.data).question &&
      `\`gainchain predict ${repository} FILINGS\` asks it with the prompt that it was trained with.`,
    base &&
      `It is a PEFT adapter for ${escaped(publicName(base))}${base.revision ? ` at commit ${escaped(base.revision)}` : ""}. ` +
        `\`gainchain export ${repository} --format merged --out FOLDER\` makes a whole checkpoint of it.`,
    whyMerge && `**${escaped(whyMerge)}**`,
    base &&
      !whyMerge &&
      "llama.cpp and vLLM take it as an ordinary LoRA adapter. Give them its chat template, since they would use the base's.",
    (base?.quantization ?? usage?.quantization) &&
      'It was trained and measured on a 4-bit base: `BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")`.',
    ttt
      ? `Layers ${ttt.layers.join(", ")} have In-Place TTT fast weights. **Stock transformers opens this checkpoint, but leaves TTT fast weights off**, so its answers can differ from gainchain's.`
      : `It has no TTT fast weights, which stock transformers would leave off, and so loads ${base ? "in PEFT" : "there"} as it is.`,
    beside.length > 0 && `Part of what it learned is in \`state/\` (${listed(beside)}), which only gainchain reads.`,
    textInMemory(usage?.memory).length > 0 &&
      "Part of what it learned is a memory in `gainchain.json`, which gainchain puts in the prompt and other tools don't.",
  ];
  return `${parts.filter(Boolean).join("\n\n")}\n`;
}
