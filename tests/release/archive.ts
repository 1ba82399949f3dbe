// Folders that a release wrote, kept with a placeholder wherever a record names their root.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";
import { execa } from "execa";
import { checksummedText } from "../../src/support/files/checksummed.js";
import { scratch, text, write } from "../helpers/files.js";

export const ROOT = "/RELEASE";

function moveRecords(root, from, to) {
  for (const file of readdirSync(root, { recursive: true }).filter((name) => /\.(json|html)$/.test(name))) {
    // A checkpoint's files are hashed, so they go on naming a base that isn't there, as on another machine.
    if (/\/(model|adapter)\//.test(file) || !text(root, file).includes(from)) continue;
    const moved = text(root, file).replaceAll(from, to);
    const { checksum, ...record } = file.endsWith(".json") ? JSON.parse(moved) : {};
    write(join(root, file), checksum ? checksummedText(record) : moved);
  }
}

export async function pack(root, name) {
  moveRecords(root, root, ROOT);
  const { stdout: tar } = await execa("tar", ["-c", "--numeric-owner", "-C", root, "."], {
    encoding: "buffer",
    stripFinalNewline: false,
  });
  const params = { [constants.BROTLI_PARAM_LGWIN]: 24 };
  writeFileSync(join(import.meta.dirname, name), brotliCompressSync(tar, { params }));
}

export async function unpack(name) {
  const root = scratch();
  const input = brotliDecompressSync(readFileSync(join(import.meta.dirname, name)));
  await execa("tar", ["-x", "--no-same-owner", "-C", root], { input });
  moveRecords(root, ROOT, root);
  return root;
}
