// Safetensors files, one tensor in memory at a time. In memory, values are always float32.
import { createReadStream } from "node:fs";
import { stat, writeFile } from "node:fs/promises";
import { Float16Array } from "@petamoriken/float16";
import { omit } from "es-toolkit";
import { z } from "zod";
import { InputError } from "../../support/errors.js";
import type { Dtype } from "../contract.js";

export const STORED_AS = { float32: "F32", bfloat16: "BF16", float16: "F16" } as const;

const WIDTHS: Record<string, number> = { F32: 4, BF16: 2, F16: 2 };
const LARGEST_HEADER = 100e6;
const PIECE_BYTES = 2 ** 24;

const header = z.record(
  z.string(),
  z.object({ dtype: z.string(), shape: z.array(z.int().min(0)), data_offsets: z.tuple([z.int().min(0), z.int()]) }),
);

export interface StoredTensor {
  path: string;
  /** In its file. */
  name: string;
  dtype: string;
  shape: number[];
  read(): Promise<Float32Array>;
}

export function sizeOf(shape: number[]): number {
  return shape.reduce((size, length) => size * length, 1);
}

async function bytesAt(path: string, start: number, length: number): Promise<ArrayBuffer> {
  const bytes = new Uint8Array(length);
  let filled = 0;
  for await (const piece of length > 0
    ? createReadStream(path, { start, end: start + length - 1, highWaterMark: PIECE_BYTES })
    : []) {
    bytes.set(piece, filled);
    filled += piece.length;
  }
  return bytes.buffer;
}

export function widened(bytes: ArrayBufferLike, dtype: string): Float32Array {
  if (dtype === "F32") return new Float32Array(bytes);
  if (dtype === "F16") return Float32Array.from(new Float16Array(bytes));
  const bits = new Uint32Array(new Uint16Array(bytes));
  for (let index = 0; index < bits.length; index++) bits[index] = Number(bits[index]) << 16;
  return new Float32Array(bits.buffer);
}

/** To the nearest value, and a tie to the even one, as torch rounds. */
export function narrowed(values: Float32Array, dtype: Dtype): ArrayBufferLike {
  if (dtype === "float32") return values.slice().buffer;
  if (dtype === "float16") return new Float16Array(values).buffer;
  const bits = new Uint32Array(values.buffer, values.byteOffset, values.length);
  return new Uint16Array(bits.map((word) => (word + 0x7fff + ((word >>> 16) & 1)) >>> 16)).buffer;
}

const damaged = (path: string): InputError => new InputError(`${path} isn't a whole safetensors file. Get it again.`);

/** `length` is the header's own, and `size` the file's. */
async function readHeader(path: string): Promise<{ json: Record<string, unknown>; length: number; size: number }> {
  const { size } = await stat(path);
  const length = Number(new BigUint64Array(await bytesAt(path, 0, 8))[0]);
  if (length > Math.min(LARGEST_HEADER, size - 8)) throw damaged(path);
  const json = await new Response(await bytesAt(path, 8, length)).json().catch(() => Promise.reject(damaged(path)));
  return { json: Object(json), length, size };
}

export async function readMetadata(path: string): Promise<Record<string, unknown>> {
  return Object((await readHeader(path)).json.__metadata__);
}

export async function openSafetensors(path: string): Promise<Map<string, StoredTensor>> {
  const { json, length, size } = await readHeader(path);
  const entries = header.safeParse(omit(json, ["__metadata__"])).data;
  if (!entries) throw damaged(path);
  const tensors = new Map<string, StoredTensor>();
  for (const [name, { dtype, shape, data_offsets }] of Object.entries(entries)) {
    const [start, end] = data_offsets;
    const width = WIDTHS[dtype];
    if (8 + length + end > size || (width && end - start !== width * sizeOf(shape))) throw damaged(path);
    async function read(): Promise<Float32Array> {
      if (!width) throw new InputError(`${name} in ${path} is ${dtype}, but only F32, BF16 and F16 are read.`);
      return widened(await bytesAt(path, 8 + length + start, end - start), dtype);
    }
    tensors.set(name, { path, name, dtype, shape, read });
  }
  return tensors;
}

/** In pieces, since one write takes 2 GB at most. */
export function* piecesOf(bytes: ArrayBufferLike): Generator<Uint8Array> {
  for (let start = 0; start < bytes.byteLength; start += PIECE_BYTES)
    yield new Uint8Array(bytes, start, Math.min(PIECE_BYTES, bytes.byteLength - start));
}

export interface TensorToWrite {
  name: string;
  shape: number[];
  values(): Promise<Float32Array>;
}

export async function writeSafetensors(path: string, tensors: TensorToWrite[], dtype: Dtype): Promise<void> {
  let end = 0;
  const entries = tensors.map(({ name, shape }) => {
    const start = end;
    end += sizeOf(shape) * (dtype === "float32" ? 4 : 2);
    return [name, { dtype: STORED_AS[dtype], shape, data_offsets: [start, end] }];
  });
  const text = JSON.stringify({ __metadata__: { format: "pt" }, ...Object.fromEntries(entries) });
  const padded = Buffer.from(text + " ".repeat(-Buffer.byteLength(text) & 7));
  async function* content(): AsyncGenerator<Uint8Array> {
    yield* [new Uint8Array(BigUint64Array.of(BigInt(padded.length)).buffer), padded];
    for (const tensor of tensors) yield* piecesOf(narrowed(await tensor.values(), dtype));
  }
  await writeFile(path, content());
}
