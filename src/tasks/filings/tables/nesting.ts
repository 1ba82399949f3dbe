import { LIMITS } from "../../../support/limits.js";

/** Judged on the text, since parsing a file of nothing but brackets takes a hundred times its size in memory. */
export function nestsTooDeeply(json: string): boolean {
  const outside = /["[\]{}]/g;
  const inside = /"|\\./gs;
  let depth = 0;
  for (let mark = outside.exec(json); mark; mark = outside.exec(json)) {
    if (mark[0] !== '"') {
      depth += mark[0] === "[" || mark[0] === "{" ? 1 : -1;
      if (depth > LIMITS.nesting) return true;
      continue;
    }
    inside.lastIndex = outside.lastIndex;
    let end = inside.exec(json);
    while (end && end[0] !== '"') end = inside.exec(json);
    if (!end) return false;
    outside.lastIndex = inside.lastIndex;
  }
  return false;
}
