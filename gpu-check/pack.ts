// npm run gpu-check:pack -- [--out FILE]
import { parseArgs } from "node:util";
import { ARCHIVE_FILE, writeArchive } from "./archive/write.js";

const { values } = parseArgs({ options: { out: { type: "string", default: ARCHIVE_FILE } } });
const size = await writeArchive(values.out);
console.log(`Wrote ${values.out}: ${(size / 1e6).toFixed(1)} MB, for ${process.platform} on ${process.arch}.`);
