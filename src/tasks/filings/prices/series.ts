import { range } from "es-toolkit";
import { at } from "../../../support/lists.js";
import { addDays, dateOfDay, dayNumber } from "../dates.js";

/** The longest that US markets have been shut since 1933 is six days, in September 2001. */
const LONGEST_GAP_DAYS = 6;

export interface Close {
  date: string;
  close: number;
}

/** One ticker's closes, in two arrays of numbers, since a market's history has tens of millions. */
export class Series {
  private days: number[] = [];
  private closes: number[] = [];
  /** Made only once closes arrive in no order. */
  private known?: Map<number, number> | undefined;
  /** Whether every close came from a column that says it is adjusted. */
  adjusted = true;

  /** Returns the day's earlier close, if it has a different one, and then keeps that. */
  add(date: string, close: number): number | undefined {
    const day = dayNumber(date);
    const [first = day, last = day] = [this.days[0], this.days.at(-1)];
    const continues = this.days.length === 0 || (first <= last && day > last) || (first >= last && day < last);
    if (!continues) this.known ??= new Map(this.days.map((known, index) => [known, at(this.closes, index)]));
    const earlier = this.known?.get(day);
    if (earlier !== undefined) return earlier === close ? undefined : earlier;
    this.known?.set(day, close);
    this.days.push(day);
    this.closes.push(close);
    return undefined;
  }

  /** Call once all are added. */
  sort(): void {
    const order = range(this.days.length).sort((a, b) => at(this.days, a) - at(this.days, b));
    [this.days, this.closes] = [
      order.map((index) => at(this.days, index)),
      order.map((index) => at(this.closes, index)),
    ];
    this.known = undefined;
  }

  private closeAt(index: number): Close {
    return { date: dateOfDay(at(this.days, index)), close: at(this.closes, index) };
  }

  /** Undefined if the next close is further off than a closed market explains. */
  onOrAfter(date: string): Close | undefined {
    const day = dayNumber(date);
    let [low, high] = [0, this.days.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (at(this.days, middle) < day) low = middle + 1;
      else high = middle;
    }
    return (this.days[low] ?? Infinity) - day <= LONGEST_GAP_DAYS ? this.closeAt(low) : undefined;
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

  /** Consecutive closes that differ as a split of three for two, or any larger one either way, would make them. */
  splitLikeJumps(): [Close, Close][] {
    const jumps: [Close, Close][] = [];
    for (let index = 1; index < this.days.length && !this.adjusted; index++) {
      if (at(this.days, index) - at(this.days, index - 1) > LONGEST_GAP_DAYS + 1) continue;
      const fall = at(this.closes, index - 1) / at(this.closes, index);
      if (fall > 1.85 || fall < 1 / 1.85 || Math.abs(fall - 1.5) < 0.06)
        jumps.push([this.closeAt(index - 1), this.closeAt(index)]);
    }
    return jumps;
  }
}

/** By `tickerKey`. */
export type Prices = Map<string, Series>;
