// Randomness by hashing, so that nothing has a state to save and no draw depends on another.
import { digest } from "./files/hash.js";

/** Uniform on [0, 1), fixed by its arguments. */
export function draw(...key: (string | number)[]): number {
  return Number.parseInt(digest(key).slice(0, 12), 16) / 2 ** 48;
}

export function seedFrom(...key: (string | number)[]): number {
  return Math.floor(draw(...key) * 2 ** 31);
}

export function shuffled<Item>(items: readonly Item[], ...key: (string | number)[]): Item[] {
  return items
    .map((item, index) => ({ item, rank: draw(...key, index) }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}

/** Undefined if there are no items. */
export function oneOf<Item>(items: readonly Item[], ...key: (string | number)[]): Item | undefined {
  return items[Math.floor(draw(...key) * items.length)];
}
