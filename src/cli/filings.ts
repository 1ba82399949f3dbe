import type { Command } from "commander";
import { group } from "d3-array";
import { uniq } from "es-toolkit";
import { type Filing, type FilingsOptions, type FilingsResult, filings } from "../api/filings.js";
import { countsByLabel, sharesText } from "../gain/labels.js";
import { throwIfStopped } from "../support/job.js";
import { cell, count, counted, table } from "../support/words.js";
import { itemNumberOf } from "../tasks/filings/items/item-numbers.js";
import { jsonOption, repeatable, setOption } from "./options.js";
import { nearPath, type Shell } from "./shell.js";

const MOST_LISTED = 30;
const MAIN_ITEMS = ["1", "1A", "7"];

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

function yearTable(all: Filing<string>[]): string {
  const classes = uniq(all.flatMap(({ label }) => label ?? [])).sort();
  const rows = [...group(all, ({ filingDate }) => filingDate?.slice(0, 4) ?? "no date")].map(([year, some]) => {
    const usable = some.filter(({ dropped }) => !dropped);
    const labels = usable.flatMap(({ label }) => label ?? []);
    const shares = labels.length > 0 ? sharesText(countsByLabel(classes, labels)) : "";
    const having = MAIN_ITEMS.map((item) =>
      count(some.filter(({ items, form }) => items.includes(itemNumberOf(item, form) ?? "")).length),
    );
    return [year, count(some.length), ...having, count(usable.length), shares];
  });
  return table([
    ["year", "filings", ...MAIN_ITEMS.map((item) => `with Item ${item}`), "usable", "labels"],
    ...rows.sort(),
  ]);
}

function filingsText({ filings: all, duplicates, skipped }: FilingsResult<string>): string {
  const [usable, unusable] = [all.filter(({ dropped }) => !dropped), all.filter(({ dropped }) => dropped)];
  const listed = all.length > MOST_LISTED ? [...unusable, ...usable].slice(0, MOST_LISTED) : all;
  const rest =
    all.length > listed.length ? `\nand ${count(all.length - listed.length)} more. --json prints them all.` : "";
  const missing = Object.entries({
    date: "filingDate",
    ticker: "ticker",
    CIK: "cik",
    company: "company",
    label: "label",
  } as const)
    .map(
      ([name, key]) =>
        [name, all.filter((filing) => filing[key] === null && (key !== "label" || filing.dropped)).length] as const,
    )
    .filter(([, without]) => without > 0)
    .map(([name, without]) => `${name} in ${count(without)}`);
  const summary = [
    `${counted(all.length, "filing")} read, ${count(usable.length)} usable.`,
    ...(duplicates > 0 ? [`${counted(duplicates, "duplicate")} dropped.`] : []),
    ...(skipped.length > 0 ? [`${count(skipped.length)} skipped as unreadable.`] : []),
    ...(missing.length > 0 ? [`Missing: ${missing.join(", ")}.`] : []),
  ];
  return [listTable(listed) + rest, yearTable(all), summary.join(" ")].join("\n\n");
}

export function addFilings(program: Command, shell: Shell): void {
  program
    .command("filings")
    .description("show what is read from filings and prices, and what is missing")
    .argument("[path...]", "files, folders, globs or hf://datasets/OWNER/NAME/PATH")
    .addOption(repeatable("--prices <[ticker=]path>", "prices to label them from"))
    .addOption(repeatable("--index <path>", "a table of dates and tickers by file name, id or CIK"))
    .option("--recipe <file>", "take the rest of the data settings from a recipe")
    .addOption(setOption())
    .addOption(jsonOption())
    .action(async (paths: string[], options: FilingsOptions & { json?: boolean }) => {
      const result = await shell.follow(filings(paths, { ...options, signal: shell.signal }));
      if (!options.json) return shell.print(filingsText(result));
      for (const { content, items: _items, chars: _chars, ...filing } of result.filings) {
        throwIfStopped(shell);
        if (!(await shell.printLine(JSON.stringify({ ...filing, ...(await content()) })))) return;
      }
    });
}
