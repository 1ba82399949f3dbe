// sums.mjs
function* sums(from, to) {
  for (let a = from; a < to; a++) {
    for (let b = 1; b < 9; b++) yield { prompt: `What is ${a} + ${b}?`, completion: a + b };
  }
}

/** @type {import("gainchain").Task} */
export default {
  train: () => sums(1, 7),
  eval: () => sums(7, 10),
  score: (output, row) => output.match(/\d+/g)?.at(-1) === row.label,
};
