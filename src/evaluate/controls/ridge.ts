// A linear classifier, as scikit-learn's RidgeClassifier(class_weight="balanced") fits it.

import { group } from "d3-array";
import { at } from "../../support/lists.js";
import type { SparseVector } from "./tf-idf.js";

const PENALTY = 1;
const TOLERANCE = 1e-8;
const MAX_ITERATIONS = 500;

/** The last coefficient is the intercept. */
function estimate({ columns, values }: SparseVector, coefficients: Float64Array): number {
  return values.reduce(
    (total, value, index) => total + value * (coefficients[columns[index] ?? 0] ?? 0),
    coefficients.at(-1) ?? 0,
  );
}

function dot(a: Float64Array, b: Float64Array): number {
  return a.reduce((total, value, index) => total + value * (b[index] ?? 0), 0);
}

/** Σ amount · row, with a 1 after each row for the intercept. */
function weightedSum(rows: SparseVector[], width: number, amountOf: (row: number) => number): Float64Array {
  const total = new Float64Array(width + 1);
  for (const [row, { columns, values }] of rows.entries()) {
    const amount = amountOf(row);
    columns.forEach((column, index) => {
      total[column] = (total[column] ?? 0) + amount * (values[index] ?? 0);
    });
    total[width] = at(total, width) + amount;
  }
  return total;
}

/** Minimises Σ weight · (target − estimate)² plus the penalty, by conjugate gradients. The intercept isn't penalised. */
function fit(rows: SparseVector[], targets: number[], weights: number[], width: number): Float64Array {
  const plus = (a: Float64Array, scale: number, b: Float64Array) =>
    a.map((value, index) => value + scale * (b[index] ?? 0));
  let coefficients: Float64Array = new Float64Array(width + 1);
  let residual = weightedSum(rows, width, (row) => at(targets, row) * at(weights, row));
  let direction = residual;
  const threshold = TOLERANCE ** 2 * dot(residual, residual);
  for (let iteration = 0; iteration < MAX_ITERATIONS && dot(residual, residual) > threshold; iteration++) {
    const fitted = weightedSum(rows, width, (row) => at(weights, row) * estimate(at(rows, row), direction));
    const curved = plus(fitted, PENALTY, direction.with(width, 0));
    const squaredResidual = dot(residual, residual);
    const step = squaredResidual / dot(direction, curved);
    coefficients = plus(coefficients, step, direction);
    residual = plus(residual, -step, curved);
    direction = plus(residual, dot(residual, residual) / squaredResidual, direction);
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
  const targetsFor = (positive: string): number[] => labels.map((label) => Number(label === positive));
  const models = new Map([...classes.keys()].map((label) => [label, fit(rows, targetsFor(label), weights, width)]));
  return (row, label) => {
    const coefficients = models.get(label);
    return coefficients ? estimate(row, coefficients) : Number.NEGATIVE_INFINITY;
  };
}
