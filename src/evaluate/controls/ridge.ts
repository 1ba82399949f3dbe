// A linear classifier, as scikit-learn's RidgeClassifier(class_weight="balanced") fits it.

import { group } from "d3-array";
import { sum } from "es-toolkit";
import { at } from "../../support/lists.js";
import type { SparseVector } from "./tf-idf.js";

const PENALTY = 1;
const TOLERANCE = 1e-8;
const MOST_ITERATIONS = 500;

/** The last coefficient is the intercept. */
function estimate({ columns, values }: SparseVector, coefficients: Float64Array): number {
  return values.reduce(
    (total, value, place) => total + value * (coefficients[columns[place] ?? 0] ?? 0),
    coefficients.at(-1) ?? 0,
  );
}

function dot(a: Float64Array, b: Float64Array): number {
  return a.reduce((total, value, place) => total + value * (b[place] ?? 0), 0);
}

/** Σ amount · row, with a 1 after each row for the intercept. */
function combined(rows: SparseVector[], amounts: number[], width: number): Float64Array {
  const total = new Float64Array(width + 1);
  for (const [row, { columns, values }] of rows.entries()) {
    const amount = at(amounts, row);
    columns.forEach((column, place) => {
      total[column] = (total[column] ?? 0) + amount * (values[place] ?? 0);
    });
  }
  total[width] = sum(amounts);
  return total;
}

/** Minimises Σ weight · (target − estimate)² plus the penalty, by conjugate gradients. The intercept isn't penalised. */
function fit(rows: SparseVector[], targets: number[], weights: number[], width: number): Float64Array {
  const plus = (a: Float64Array, scale: number, b: Float64Array) =>
    a.map((value, place) => value + scale * (b[place] ?? 0));
  let coefficients: Float64Array = new Float64Array(width + 1);
  let residual = combined(
    rows,
    targets.map((target, row) => target * at(weights, row)),
    width,
  );
  let direction = residual;
  const enough = TOLERANCE ** 2 * dot(residual, residual);
  for (let iteration = 0; iteration < MOST_ITERATIONS && dot(residual, residual) > enough; iteration++) {
    const fitted = combined(
      rows,
      rows.map((own, row) => at(weights, row) * estimate(own, direction)),
      width,
    );
    const curved = plus(fitted, PENALTY, direction.with(width, 0));
    const before = dot(residual, residual);
    const step = before / dot(direction, curved);
    [coefficients, residual] = [plus(coefficients, step, direction), plus(residual, -step, curved)];
    direction = plus(residual, dot(residual, residual) / before, direction);
  }
  return coefficients;
}

/** Each class counts the same. The function returned estimates, for a row and a class, 1 if it is of that class and else 0. */
export function fitRidge(
  rows: SparseVector[],
  labels: string[],
  width: number,
): (row: SparseVector, label: string) => number {
  const classes = group(labels, (label) => label);
  const weights = labels.map((label) => labels.length / (classes.size * (classes.get(label)?.length ?? 1)));
  const models = new Map(
    [...classes.keys()].map((own) => [
      own,
      fit(
        rows,
        labels.map((label) => Number(label === own)),
        weights,
        width,
      ),
    ]),
  );
  return (row, label) => {
    const coefficients = models.get(label);
    return coefficients ? estimate(row, coefficients) : Number.NEGATIVE_INFINITY;
  };
}
