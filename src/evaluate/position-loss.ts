import { variance } from "d3-array";
import { mean, range } from "es-toolkit";

export interface PositionLoss {
  /** Positions from `start` up to but not including `end`. */
  start: number;
  end: number;
  /** How many documents reach this far, and their tokens here. */
  documents: number;
  tokens: number;
  loss: number;
  lossFastWeightsOff: number;
  /** Of the difference between the two, across documents; null with one document. */
  standardError: number | null;
}

/** loss-by-position.json */
export interface LossByPosition {
  period: string;
  chunk: number;
  positions: PositionLoss[];
}

/** Mean loss in consecutive stretches of `width` tokens, each document counting equally. */
export function lossByPosition(on: Float32Array[], off: Float32Array[], width: number): PositionLoss[] {
  const longest = Math.max(0, ...on.map((scores) => scores.length));
  return range(Math.ceil(longest / width)).map((index) => {
    const [start, end] = [index * width, Math.min(longest, (index + 1) * width)];
    const stretches = (side: Float32Array[]): number[][] =>
      side.filter((scores) => scores.length > start).map((scores) => [...scores.subarray(start, end)]);
    const losses = (side: Float32Array[]): number[] => stretches(side).map((scores) => -mean(scores));
    const [withFast, without] = [losses(on), losses(off)];
    const differences = withFast.map((loss, document) => loss - (without[document] ?? 0));
    return {
      start,
      end,
      documents: withFast.length,
      tokens: stretches(on).flat().length,
      loss: mean(withFast),
      lossFastWeightsOff: mean(without),
      standardError: differences.length > 1 ? Math.sqrt(Number(variance(differences)) / differences.length) : null,
    };
  });
}
