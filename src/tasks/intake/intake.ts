// Decides what each period of a growing chain takes. What a period has taken never changes, and what comes for it
// later goes into the next.

import { ascending } from "d3-array";
import { compact, intersection, uniq } from "es-toolkit";
import type { Batch, Item } from "../../store/run/intake.js";
import { InputError } from "../../support/errors.js";
import { digest } from "../../support/files/hash.js";
import { briefly, counted } from "../../support/words.js";
import { type PeriodKind, periodKindOf, periodOf } from "../filings/dates.js";
import type { SeenFile } from "./snapshot.js";

/** The data so far makes no phase, and more is needed. */
export class NothingCompleteError extends InputError {}

export interface IntakeOptions {
  /** What earlier runs took, in order. */
  recorded: Batch[];
  /** The last period that the chain has reached. It counts as complete. */
  reached: string | undefined;
  /** The periods whose phases have all been refused. */
  refused: string[];
  /** Files that are still being written. They aren't read. */
  changing: Pick<SeenFile, "path" | "date">[];
  takesOpen: boolean;
  /** Whether a bad file is passed over, whatever `data.skipBad` says. Once mended, it is a late one. */
  skipsBad: boolean;
  /** YYYY-MM-DD. */
  today: string;
}

export interface Offer<Facts> {
  /** What the sources hold now. */
  items: Item<Facts>[];
  periodKind: PeriodKind;
  /** The settings that the items were read with. Under other settings, the periods take them anew. */
  settings: unknown;
  noun: string;
  /** Why a period can't make a phase, if it can't. Its items then go into the next. */
  lack?(batch: Batch<Facts>, earlier: Batch<Facts>[]): string | undefined;
}

/** Whether a period must wait for a file. A file with no date in its path may belong to any. */
export function holdsBack({ date }: Pick<SeenFile, "date">, period: string): boolean {
  return date === undefined || periodOf(date, periodKindOf(period)) <= period;
}

export class Intake {
  /** Set by `take`: the recorded batches, and then the new ones. */
  batches: Batch[] = [];

  constructor(readonly options: IntakeOptions) {}

  get unreadPaths(): string[] {
    return this.options.changing.map(({ path }) => path);
  }

  /** With this, the chain can go on though every source is gone. */
  get hasHistory(): boolean {
    return this.options.recorded.length > 0;
  }

  private isOver(period: string): boolean {
    const { today, reached } = this.options;
    const kind = periodKindOf(period);
    const wasReached = reached !== undefined && periodKindOf(reached) === kind && period <= reached;
    return wasReached || period < periodOf(today, kind);
  }

  /** Why a period can't be taken yet, if it can't. */
  private whyWaiting(period: string): string | undefined {
    const { changing, takesOpen } = this.options;
    const unfinished = changing.filter((file) => holdsBack(file, period)).map(({ path }) => path);
    if (unfinished.length > 0) return `${period} waits for what is still being written: ${briefly(unfinished)}.`;
    if (takesOpen || this.isOver(period)) return undefined;
    return `${period} isn't over, so it waits. To train on it as it is, add --set watch.takeOpen=true.`;
  }

  /** Throws if no period has been taken, and none can be. */
  take<Facts>({ items, periodKind, settings: readWith, noun, lack }: Offer<Facts>) {
    const settings = digest([periodKind, readWith]);
    const recorded = this.options.recorded as Batch<Facts>[];
    const batches = recorded.every((batch) => batch.settings === settings) ? [...recorded] : [];
    const versions = new Map(batches.flatMap((batch) => batch.items.map(({ id, version }) => [id, version])));
    const ownPeriodOf = ({ date }: Item): string => periodOf(date, periodKind);
    let waiting = items
      .filter(({ id, version }) => versions.get(id) !== version)
      .sort((a, b) => ascending(a.date, b.date) || ascending(a.id, b.id));
    const lastRecorded = batches.at(-1)?.period ?? "";
    const periods = uniq(waiting.map(ownPeriodOf)).filter((period) => period > lastRecorded);
    // A period that takes its files anew is judged anew.
    const keptPeriods = batches.map(({ period }) => period);
    const refused = intersection(this.options.refused, keptPeriods);

    const warnings: string[] = [];
    for (const period of periods) {
      const why = this.whyWaiting(period);
      if (why) {
        warnings.push(why);
        break;
      }
      const batch = { period, settings, items: waiting.filter((item) => ownPeriodOf(item) <= period) };
      const lacking = lack?.(batch, batches);
      if (lacking) {
        warnings.push(`${period} ${lacking}, so its ${noun}s go into the next phase.`);
        continue;
      }
      batches.push({ ...batch, ...(refused.length > 0 && { refused }) });
      waiting = waiting.slice(batch.items.length);
    }
    if (batches.length === 0 && warnings.length > 0)
      throw new NothingCompleteError(["No period is ready to train on.", ...warnings].join(" "));

    const late = waiting.filter((item) => ownPeriodOf(item) <= lastRecorded).map(({ id }) => id);
    const lateWarning =
      late.length > 0 &&
      `The next phase will take ${counted(late.length, `late or corrected ${noun}`)}: ${briefly(late)}. ` +
        "To train the earlier periods again instead, add --replace.";
    this.batches = batches;
    return { batches, waiting, warnings: compact([...warnings, lateWarning]) };
  }
}
