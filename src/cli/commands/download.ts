import type { Command } from "commander";
import { type Downloaded, type DownloadOptions, download } from "../../api/download.js";
import { count, counted, shellWord } from "../../support/words.js";
import { type JsonFlag, jsonOption, repeatable } from "../options.js";
import { nearPath, type Shell } from "../shell.js";

function downloadedText({ folder, fetched, present, missing }: Downloaded): string {
  const sentences = [
    `Downloaded ${counted(fetched, "filing")} to ${nearPath(folder)}.`,
    ...(present > 0 ? [`It already had ${count(present)}.`] : []),
    ...(missing.length > 0 ? [`${count(missing.length)} couldn't be had.`] : []),
  ];
  return `${sentences.join(" ")} To write a recipe for them:\n  gainchain init --filings ${shellWord(nearPath(folder))}`;
}

export function defineDownload(command: Command, shell: Shell): void {
  command
    .description("download filings from EDGAR; run again, it fetches only what is new")
    .argument("<company...>", "tickers or CIKs; TICKER=CIK for a company's earlier CIK")
    .option("--contact <name and email>", "which the SEC requires (default: GAINCHAIN_EDGAR_CONTACT)")
    .option("--years <range>", "of filing, as 2020, 2015-2020 or 2015- (default: all)")
    .addOption(repeatable("--forms <list>", "such as 10-K,10-Q; by default the 10-K and its variants"))
    .option("--out <dir>", "where they go (default: edgar)")
    .addOption(jsonOption())
    .action(async (companies: string[], options: DownloadOptions & JsonFlag) => {
      const result = await shell.follow(download(companies, options));
      shell.printResult(result, options, downloadedText);
    });
}
