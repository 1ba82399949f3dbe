import { type AsyncBuffer, asyncBufferFromFile, parquetMetadataAsync, parquetReadObjects } from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { BadFileError, messageOf } from "../../../support/errors.js";
import { byteStream, overLimit } from "../../../support/files/text-files.js";
import { LIMITS } from "../../../support/limits.js";
import { bytes } from "../../../support/words.js";
import type { Row } from "./table.js";

async function open(path: string): Promise<AsyncBuffer> {
  if (!/\.gz$/i.test(path)) return asyncBufferFromFile(path);
  const pieces: Buffer[] = [];
  let size = 0;
  for await (const piece of byteStream(path)) {
    pieces.push(piece);
    size += piece.length;
    if (size > LIMITS.documentBytes) throw overLimit(path, null, LIMITS.documentBytes);
  }
  return new Uint8Array(Buffer.concat(pieces)).buffer;
}

export async function* parquetRows(path: string): AsyncGenerator<Row> {
  try {
    const file = await open(path);
    const metadata = await parquetMetadataAsync(file);
    let rowStart = 0;
    for (const group of metadata.row_groups) {
      if (group.total_byte_size > LIMITS.rowGroupBytes) {
        const fault = `its row group is over the limit of ${bytes(LIMITS.rowGroupBytes)}. Write it with a smaller row_group_size`;
        throw new BadFileError(path, `row ${rowStart + 1}`, fault);
      }
      const rowEnd = rowStart + Number(group.num_rows);
      for (const cells of await parquetReadObjects({ file, metadata, rowStart, rowEnd, compressors })) {
        yield { place: `row ${++rowStart}`, cells };
      }
    }
  } catch (error) {
    if (error instanceof BadFileError) throw error;
    throw new BadFileError(path, null, `it can't be read as Parquet (${messageOf(error)})`);
  }
}
