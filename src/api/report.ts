import { existsSync } from "node:fs";
import { join } from "node:path";
import { uniq } from "es-toolkit";
import { isOnlineFolder, publishOnline } from "../report/online/write.js";
import { findAll, publish, type Report } from "../report/report.js";
import { type ReportSettings, reportSettings } from "../report/settings.js";
import { requireRunRecord } from "../store/run/records.js";
import { RunFolder } from "../store/run/run-folder.js";
import { reportFolderOf, SweepFolder, sweepAt } from "../store/run/sweep.js";
import { InputError } from "../support/errors.js";
import { type Events, eventsOf, type JobOptions } from "../support/job.js";
import { at } from "../support/lists.js";
import { shown } from "../support/words.js";

export interface ReportOptions extends JobOptions, Partial<ReportSettings> {
  /** By default a run's or sweep's own folder, and for several, `checkpoints/comparison`. */
  out?: string;
}

/** Rebuilds the report of a run, a sweep or a served learner, or compares several runs. It needs no weights, and works during a run. */
export function report(folders: string[], { out, signal, ...options }: ReportOptions = {}): Events<Report> {
  return eventsOf<Report>({ signal }, async (job) => {
    const settings = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
    const [issue] = reportSettings.safeParse(settings).error?.issues ?? [];
    if (issue)
      throw new InputError(`${issue.path.join(".")} is ${shown(settings[String(issue.path[0])])}. ${issue.message}.`);
    const roots = uniq(folders.map((path) => new RunFolder(path).root));
    if (roots.length === 0) throw new InputError("Name at least one run folder.");
    const target = new RunFolder(out ?? (roots.length > 1 ? join("checkpoints", "comparison") : at(roots, 0)));
    const isInPlace = roots.length === 1 && roots[0] === target.root;
    const sweep = isInPlace ? await sweepAt(target.root) : undefined;
    const folder = sweep ? reportFolderOf(sweep) : target.report;
    const { record: sweepRecord, ledger: sweepLedger } = new SweepFolder(target.root);
    const isRun = (await target.ledger.owns(target.record)) || (await sweepLedger.owns(sweepRecord));
    const isReport = (await folder.ledger.files()).length > 0;
    const clash = !isReport && [folder.charts, ...Object.values(folder.files)].find((path) => existsSync(path));
    if (!isInPlace && (isRun || clash)) {
      throw new InputError(
        `This would overwrite ${clash || `the report of ${target.root}`}. Choose another folder with --out.`,
      );
    }
    const online = roots.find(isOnlineFolder);
    if (online && roots.length > 1)
      throw new InputError(`${online} has no phases, so it can't be compared with others. Report on it alone.`);
    if (online) return publishOnline(online, folder, options.pricePerHour, job);
    // Checked before taking the lock, which would create the folder, or write in one that gainchain didn't make.
    if (!isInPlace) await findAll(roots);
    else if (!sweep) await requireRunRecord(target);
    return publish(folder, () => findAll(roots), job, settings);
  });
}
