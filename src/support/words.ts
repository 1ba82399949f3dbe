// Numbers and lists as they appear in messages.

export function count(value: number): string {
  return Math.round(value).toLocaleString("en-US");
}

export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function bytes(value: number): string {
  if (value >= 1e9) return `${(value / 1e9).toFixed(1)} GB`;
  return value >= 1e6 ? `${count(value / 1e6)} MB` : `${count(Math.ceil(value / 1e3))} kB`;
}

export function duration(seconds: number): string {
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole}s`;
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes}m ${whole % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export function signed(value: number, decimals = 2): string {
  const size = Math.abs(value).toFixed(decimals);
  return `${value < 0 && Number(size) !== 0 ? "-" : "+"}${size}`;
}

export function withInterval(
  value: number,
  [low, high]: readonly [number, number],
  text: (value: number) => string = signed,
): string {
  return `${text(value)} (${text(low)} to ${text(high)})`;
}

export function percent(share: number): string {
  return `${Math.round(100 * share)}%`;
}

/** As "a, b and c". */
export function listed(items: readonly string[]): string {
  return new Intl.ListFormat("en-GB").format(items);
}

/** A user's value, quoted and cut short. */
export function shown(value: unknown): string {
  const text =
    (typeof value === "number" || typeof value === "bigint"
      ? String(value)
      : JSON.stringify(value, (_, part) => (typeof part === "bigint" ? Number(part) : part))) ?? "nothing";
  return text.length > 80 ? `${text.slice(0, 77)}...` : text;
}

/** As "rank 8 and learningRate 0.001". */
export function settingsText(settings: Record<string, unknown>): string {
  return listed(Object.entries(settings).map(([key, value]) => `${key} ${shown(value)}`));
}

/** Cuts text to `width`, and removes control characters, which would act on the terminal. */
export function cell(text: string | null, width: number, keep: "start" | "end" = "start"): string {
  const plain = (text ?? "?").replace(/\p{Cc}+/gu, " ");
  if (plain.length <= width) return plain;
  return keep === "start" ? `${plain.slice(0, width - 1)}…` : `…${plain.slice(1 - width)}`;
}

/** Columns padded to their widest cell. */
export function table(rows: readonly (readonly string[])[]): string {
  const widths: number[] = [];
  for (const row of rows) {
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  }
  const padded = rows.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)));
  return padded.map((row) => row.join("  ").trimEnd()).join("\n");
}

/** Quotes a word for a POSIX shell, where it needs quoting. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** Drops the columns that are empty or "n/a" in every row. The first row is the header. */
export function informative([header = [], ...rows]: string[][]): string[][] {
  const kept = header.map((_, column) => rows.some((row) => !["", "n/a"].includes(row[column] ?? "")));
  return [header, ...rows].map((row) => row.filter((_, column) => kept[column]));
}

/** As `listed`, but a long list ends in "and 7 more". */
export function briefly(items: readonly string[], most = 5): string {
  return listed(items.length > most ? [...items.slice(0, most - 1), `${count(items.length - most + 1)} more`] : items);
}
