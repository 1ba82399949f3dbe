import { range } from "es-toolkit";
import { expect, test } from "vitest";
import { blocks } from "../../src/evaluate/answer.js";

async function sizes(shared: number, own: number, count: number, processes = 1): Promise<number[]> {
  async function* rows() {
    for (const row of range(count)) {
      yield { tokens: shared + own, opening: new Int32Array(shared + own).fill(1 + row, shared) };
    }
  }
  const found = [];
  for await (const block of blocks(rows(), processes)) found.push(block.length);
  return found;
}

test("a block ends by its tokens or its rows, at a multiple of the processes", async () => {
  expect(await sizes(0, 6000, 7)).toEqual([3, 3, 1]);
  expect(await sizes(0, 7000, 7, 2)).toEqual([6, 1]);
  expect(await sizes(0, 10, 70)).toEqual([64, 6]);
});

test("a long memory doesn't shorten blocks, and a run that resumes after one cuts the rest alike", async () => {
  expect(await sizes(16_000, 100, 10)).toEqual([10]);
  expect(await sizes(20_000, 1000, 40)).toEqual([17, 17, 6]);
  expect(await sizes(20_000, 1000, 40 - 17)).toEqual([17, 6]);
});
