// Until a phase has results, report.html says where the run is.

import { existsSync } from "node:fs";
import { interimPage } from "../../report/progress/pages.js";
import { holdingReport } from "../../store/report-files.js";
import type { RunFolder } from "../../store/run/run-folder.js";
import type { Job } from "../../support/job.js";
import { repeatingDuring } from "../../support/polling.js";
import { StatusReader } from "../status.js";
import { progressReader } from "./progress-reader.js";

const INTERVAL_SECONDS = 20;

export class InterimReport {
  private readonly read: ReturnType<typeof progressReader>;

  constructor(
    private readonly folder: RunFolder,
    private readonly job: Job,
  ) {
    this.read = progressReader(new StatusReader(folder.root, job));
  }

  /** Never fails the run. If a user's file is in the way or the disk is full, the first real report says so. */
  async write(): Promise<void> {
    const { report } = this.folder;
    const hasResults = (): boolean => existsSync(report.files.json);
    if (hasResults()) return;
    try {
      const page = interimPage(await this.read(), new Date());
      await holdingReport(report, this.job, async () => hasResults() || report.ledger.write(report.files.page, page));
    } catch {
      // The page stays as it was.
    }
  }

  async during<Result>(work: () => Promise<Result>): Promise<Result> {
    await this.write();
    return repeatingDuring(work, INTERVAL_SECONDS, () => this.write());
  }
}
