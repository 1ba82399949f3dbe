import { bisectLeft, bisectRight } from "d3-array";
import { range } from "es-toolkit";
import { at } from "../../../support/lists.js";
import { addDays, dateOfDay, dayNumber } from "../dates.js";
import { type AdjustmentLists, type Adjustments, adjustCloses } from "./adjust.js";
import { daysOff } from "./timestamps.js";

/** The longest that US markets have been shut since 1933 is six days, in September 2001. */
export const LONGEST_GAP_DAYS = 6;
const ADJUSTMENTS = ["return", "reinvested", "split"] as const;

export interface Close {
  date: string;
  close: number;
}

export interface Quote extends Partial<Adjustments> {
  /** NaN where the row has only a return. */
  close: number;
  /** Whether the close is adjusted for splits, or comes with the factors to adjust it. */
  adjusted: boolean;
}

interface Conflict {
  field: "close" | keyof Adjustments;
  earlier: number;
}

/** One security's closes, in arrays of numbers, since a market's history has tens of millions. */
export class Series {
  private days: number[] = [];
  private closes: number[] = [];
  private lists: AdjustmentLists = {};
  private breaks: number[] = [];
  /** Each day's index. Made only once closes arrive in no order. */
  private known?: Map<number, number> | undefined;
  private adjusted = true;
  /** Whether closes were stamped with a time of day, in a zone that the user hasn't named. */
  hasTimes = false;
  /** By how many days the dates looked shifted. They were corrected if `hasTimes`. */
  daysOff = 0;

  private conflictAt(index: number, quote: Quote): Conflict | undefined {
    const close = at(this.closes, index);
    if (!Object.is(close, quote.close)) return { field: "close", earlier: close };
    for (const field of ADJUSTMENTS) {
      const earlier = this.lists[field]?.[index] ?? Number.NaN;
      if (!Number.isNaN(earlier) && (quote[field] ?? earlier) !== earlier) return { field, earlier };
    }
    return undefined;
  }

  /** A day that is already known keeps its first quote. Returns the conflict if the new quote differs. */
  add(day: number, quote: Quote): Conflict | undefined {
    const first = this.days[0] ?? day;
    const last = this.days.at(-1) ?? day;
    // CRSP repeats a day's row for each of its distributions.
    if (day === this.days.at(-1)) return this.conflictAt(this.days.length - 1, quote);
    const continues = this.days.length === 0 || (first <= last && day > last) || (first >= last && day < last);
    if (!continues) this.known ??= new Map(this.days.map((known, index) => [known, index]));
    const earlier = this.known?.get(day);
    if (earlier !== undefined) return this.conflictAt(earlier, quote);
    this.known?.set(day, this.days.length);
    for (const name of ADJUSTMENTS) {
      if (quote[name] !== undefined) this.lists[name] ??= this.days.map(() => Number.NaN);
      this.lists[name]?.push(quote[name] ?? Number.NaN);
    }
    this.days.push(day);
    this.closes.push(quote.close);
    this.adjusted &&= quote.adjusted;
    return undefined;
  }

  /** Sorts and adjusts the closes. Call it once, after the last `add`. */
  finish(): void {
    const order = range(this.days.length).sort((a, b) => at(this.days, a) - at(this.days, b));
    const sorted = (list: number[]): number[] => order.map((index) => at(list, index));
    this.daysOff = daysOff(this.days);
    this.days = sorted(this.days).map((day) => day - (this.hasTimes ? this.daysOff : 0));
    const lists = Object.fromEntries(Object.entries(this.lists).map(([name, list]) => [name, sorted(list)]));
    ({ closes: this.closes, breaks: this.breaks } = adjustCloses(this.days, sorted(this.closes), lists));
    this.known = undefined;
    this.lists = {};
  }

  /** False if the closes were compounded from returns, and a return between the two days is missing. */
  isUnbroken(first: string, last: string): boolean {
    return bisectRight(this.breaks, dayNumber(first)) === bisectRight(this.breaks, dayNumber(last));
  }

  private closeAt(index: number): Close {
    return { date: dateOfDay(at(this.days, index)), close: at(this.closes, index) };
  }

  /** Undefined if the next close is further off than a closed market explains. */
  onOrAfter(date: string): Close | undefined {
    const day = dayNumber(date);
    const index = bisectLeft(this.days, day);
    return (this.days[index] ?? Infinity) - day <= LONGEST_GAP_DAYS ? this.closeAt(index) : undefined;
  }

  /** Both ends included. Undefined if two are further apart than a closed market explains. */
  between(first: string, last: string): Close[] | undefined {
    const closes: Close[] = [];
    for (let next = first; next <= last; ) {
      const close = this.onOrAfter(next);
      if (!close) return undefined;
      closes.push(close);
      next = addDays(close.date, 1);
    }
    return closes;
  }

  /** Whether unadjusted closes jump as they would at a 3-for-2 split, or at any larger split or reverse split. */
  seemsSplit(first: string, last: string): boolean {
    if (this.adjusted) return false;
    return range(bisectRight(this.days, dayNumber(first)), bisectRight(this.days, dayNumber(last))).some((index) => {
      const fall = at(this.closes, index - 1) / at(this.closes, index);
      const isNextDay = at(this.days, index) - at(this.days, index - 1) <= LONGEST_GAP_DAYS + 1;
      return fall > 1.85 || fall < 1 / 1.85 || (isNextDay && Math.abs(fall - 1.5) < 0.06);
    });
  }
}
