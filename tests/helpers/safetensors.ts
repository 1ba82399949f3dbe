import { readFileSync } from "node:fs";
import { write } from "./files.js";

/** Tensors by name, as { shape, dtype, values } with the values in float32. */
export function readTensors(path) {
  const file = readFileSync(path);
  const start = 8 + Number(file.readBigUInt64LE());
  const { __metadata__: _, ...header } = JSON.parse(file.subarray(8, start).toString());
  return Object.fromEntries(
    Object.entries(header).map(([name, { dtype, shape, data_offsets: offsets }]) => {
      const { buffer } = new Uint8Array(file.subarray(start + offsets[0], start + offsets[1]));
      const widened =
        dtype === "BF16" ? Uint32Array.from(new Uint16Array(buffer), (bits) => bits << 16).buffer : buffer;
      return [name, { dtype, shape, values: new Float32Array(widened) }];
    }),
  );
}

export function writeTensors(path, tensors) {
  const header = { __metadata__: { format: "pt" } };
  let end = 0;
  const parts = Object.entries(tensors).map(([name, { dtype, shape, values }]) => {
    const stored = dtype === "BF16" ? Uint16Array.from(new Uint32Array(values.buffer), (bits) => bits >>> 16) : values;
    header[name] = { dtype, shape, data_offsets: [end, end + stored.byteLength] };
    end += stored.byteLength;
    return Buffer.from(stored.buffer);
  });
  const text = JSON.stringify(header);
  const padded = Buffer.from(text.padEnd(Math.ceil(text.length / 8) * 8));
  write(path, Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(padded.length)).buffer), padded, ...parts]));
}

export const norm = (values) => Math.sqrt(values.reduce((total, value) => total + value * value, 0));
export const relativeError = (actual, expected) => norm(actual.map((value, i) => value - expected[i])) / norm(expected);
export const largestGap = (actual, expected) =>
  actual.length === expected.length
    ? Math.max(...Array.from(actual, (value, i) => Math.abs(value - expected[i])))
    : NaN;
