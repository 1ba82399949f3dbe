// Frames of JSON with typed arrays packed behind it. The other end is kernel/gainchain_kernel/protocol/wire.py.

const ARRAYS = { Int32Array, Float32Array, Float64Array };
const PREFIX_BYTES = 8;

export function encodeFrame(message: object): Buffer {
  const arrays: Buffer[] = [];
  let end = 0;
  const header = Buffer.from(
    JSON.stringify(message, (_key, value) => {
      if (!ArrayBuffer.isView(value)) return value;
      arrays.push(Buffer.from(value.buffer, value.byteOffset, value.byteLength));
      end += value.byteLength;
      return { $array: value.constructor.name, start: end - value.byteLength, end };
    }),
  );
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32LE(header.length, 0);
  prefix.writeUInt32LE(end, 4);
  return Buffer.concat([prefix, header, ...arrays]);
}

function decodeFrame(header: Buffer, payload: Buffer): unknown {
  return JSON.parse(header.toString(), (_key, value) => {
    if (!value?.$array) return value;
    // Copied, because a typed array must start at a multiple of its item's size.
    const { buffer } = new Uint8Array(payload.subarray(value.start, value.end));
    return new ARRAYS[value.$array as keyof typeof ARRAYS](buffer);
  });
}

export async function* readFrames(stream: AsyncIterable<Buffer>): AsyncGenerator<unknown> {
  let pieces: Buffer[] = [];
  let held = 0;
  let needed = PREFIX_BYTES;
  for await (const piece of stream) {
    pieces.push(piece);
    held += piece.length;
    if (held < needed) continue;
    let bytes = Buffer.concat(pieces);
    for (needed = PREFIX_BYTES; bytes.length >= PREFIX_BYTES; needed = PREFIX_BYTES) {
      const headerEnd = PREFIX_BYTES + bytes.readUInt32LE(0);
      needed = headerEnd + bytes.readUInt32LE(4);
      if (bytes.length < needed) break;
      yield decodeFrame(bytes.subarray(PREFIX_BYTES, headerEnd), bytes.subarray(headerEnd, needed));
      bytes = bytes.subarray(needed);
    }
    pieces = [bytes];
    held = bytes.length;
  }
}
