import type { Command } from "commander";
import { group } from "d3-array";
import { partition, uniq } from "es-toolkit";
import { type Filing, type FilingsOptions, type FilingsResult, filings as readFilings } from "../../api/filings.js";
import { countsByLabel, sharesText } from "../../gain/labels.js";
import { throwIfStopped } from "../../support/job.js";
import { jsonLinesText } from "../../support/json.js";
import { cell, count, counted, table } from "../../support/words.js";
import { itemNumberOf } from "../../tasks/filings/items/item-numbers.js";
import { indexOption, type JsonFlag, jsonOption, pricesOption, setOption } from "../options.js";
import { nearPath, type Shell } from "../shell.js";

const MAX_LISTED = 30;
const MAIN_ITEMS = ["1", "1A", "7"];
const REPORTED_IF_MISSING = {
  date: "filingDate",
  ticker: "ticker",
  CIK: "cik",
  company: "company",
  label: "label",
} as const;

function listTable(listed: Filing<string>[]): string {
  const rows = listed.map((filing) => [
    cell([nearPath(filing.file), filing.place?.replace(/^(line|row|entry) /, "")].filter(Boolean).join(":"), 30, "end"),
    cell(filing.company ?? filing.cik, 22),
    cell(filing.ticker, 8),
    cell(filing.form, 10),
    filing.filingDate ?? "?",
    count(filing.chars),
    String(filing.items.length),
    filing.return === null ? "" : `${filing.return > 0 ? "+" : ""}${(100 * filing.return).toFixed(2)}%`,
    filing.dropped ? `(${cell(filing.dropped, 60)})` : cell(filing.label ?? "", 30),
  ]);
  return table([["file", "company", "ticker", "form", "filed", "chars", "items", "return", "label"], ...rows]);
}

function yearTable(filings: Filing<string>[]): string {
  const classes = uniq(filings.flatMap(({ label }) => label ?? [])).sort();
  const rows = [...group(filings, ({ filingDate }) => filingDate?.slice(0, 4) ?? "no date")].map(([year, ofYear]) => {
    const usable = ofYear.filter(({ dropped }) => !dropped);
    const labels = usable.flatMap(({ label }) => label ?? []);
    const shares = labels.length > 0 ? sharesText(countsByLabel(classes, labels)) : "";
    const having = MAIN_ITEMS.map((item) =>
      count(ofYear.filter(({ items, form }) => items.includes(itemNumberOf(item, form) ?? "")).length),
    );
    return [year, count(ofYear.length), ...having, count(usable.length), shares];
  });
  return table([
    ["year", "filings", ...MAIN_ITEMS.map((item) => `with Item ${item}`), "usable", "labels"],
    ...rows.sort(),
  ]);
}

function filingsText({ filings, duplicates, skipped }: FilingsResult<string>): string {
  const [usable, unusable] = partition(filings, ({ dropped }) => !dropped);
  const listed = filings.length > MAX_LISTED ? [...unusable, ...usable].slice(0, MAX_LISTED) : filings;
  const rest =
    filings.length > listed.length
      ? `\nand ${count(filings.length - listed.length)} more. --json prints them all.`
      : "";
  const missing = Object.entries(REPORTED_IF_MISSING).flatMap(([name, key]) => {
    const lacking = filings.filter((filing) => filing[key] === null && (key !== "label" || filing.dropped));
    return lacking.length > 0 ? `${name} in ${count(lacking.length)}` : [];
  });
  const summary = [
    `${counted(filings.length, "filing")} read, ${count(usable.length)} usable.`,
    ...(duplicates > 0 ? [`${counted(duplicates, "duplicate")} dropped.`] : []),
    ...(skipped.length > 0 ? [`${count(skipped.length)} skipped as unreadable.`] : []),
    ...(missing.length > 0 ? [`Missing: ${missing.join(", ")}.`] : []),
  ];
  return [listTable(listed) + rest, yearTable(filings), summary.join(" ")].join("\n\n");
}

export function defineFilings(command: Command, shell: Shell): void {
  command
    .description("show what is read from filings and prices, and what is missing")
    .argument("[path...]", "files, folders, globs or hf://datasets/OWNER/NAME/PATH")
    .addOption(pricesOption())
    .addOption(indexOption())
    .option("--recipe <file>", "take the rest of the data settings from a recipe")
    .addOption(setOption())
    .addOption(jsonOption())
    .action(async (paths: string[], options: FilingsOptions & JsonFlag) => {
      const result = await shell.follow(readFilings(paths, options));
      if (!options.json) return shell.print(filingsText(result));
      for (const { content, items: _items, chars: _chars, ...filing } of result.filings) {
        throwIfStopped(shell);
        if (!(await shell.output.write(jsonLinesText([{ ...filing, ...(await content()) }])))) return;
      }
    });
}
