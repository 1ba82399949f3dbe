// Calendar days as YYYY-MM-DD, which sorts as text and has no time zone.

const DAY_MS = 86_400_000;

export function addDays(date: string, days: number): string {
  return new Date(Date.parse(date) + days * DAY_MS).toISOString().slice(0, 10);
}

export function daysBetween(from: string, to: string): number {
  return (Date.parse(to) - Date.parse(from)) / DAY_MS;
}

export function weekdayOnOrAfter(date: string): string {
  const day = new Date(date).getUTCDay();
  return addDays(date, day === 6 ? 2 : Number(day === 0));
}

/** The day of an ISO date or time stamp, or undefined if there is no such day. */
export function parseIsoDate(text: string): string | undefined {
  const date = text.trim().match(/^(\d{4}-\d\d-\d\d)(?:$|[T ])/)?.[1];
  return date && !Number.isNaN(Date.parse(date)) && addDays(date, 0) === date ? date : undefined;
}
