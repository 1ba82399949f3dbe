import { sumBy } from "es-toolkit";

/** For each process. */
const BLOCK = { rows: 64, tokens: 16_384 };

/** Rows that share a pass affect each other's rounding, so blocks end at the same rows however often a run stops. */
export async function* blocks<Row extends { tokens: number }>(
  rows: AsyncIterable<Row>,
  processes: number,
): AsyncGenerator<Row[]> {
  let block: Row[] = [];
  for await (const row of rows) {
    block.push(row);
    const isFull =
      block.length >= processes * BLOCK.rows || sumBy(block, ({ tokens }) => tokens) >= processes * BLOCK.tokens;
    // A block is a multiple of the processes, so that none waits while another reads one more long row.
    if (!isFull || block.length % processes !== 0) continue;
    yield block;
    block = [];
  }
  if (block.length > 0) yield block;
}
