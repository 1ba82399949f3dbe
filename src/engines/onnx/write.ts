import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { sum } from "es-toolkit";
import { type Job, meter, throwIfStopped } from "../../support/job.js";
import { copyCompanions, DATA_FILE, GRAPH_FILE } from "../checkpoint/files.js";
import { shapesOf } from "../in-process/architecture.js";
import { piecesOf, sizeOf } from "../in-process/safetensors.js";
import { openWeights } from "../in-process/weights.js";
import { Builder } from "./builder.js";
import { buildGraph } from "./graph.js";

/** So that the runtime can map each tensor from the file. */
const ALIGNMENT = 4096;

/** The weights always go beside the graph, which itself can't exceed 2 GB. They are widened to float32. */
export async function writeOnnx(checkpoint: string, folder: string, job: Job): Promise<void> {
  const { architecture: model, stored } = await openWeights(checkpoint);
  const needed = shapesOf(model);
  const graph = new Builder();
  const report = meter(job, `Writing ${DATA_FILE}`, "bytes", 4 * sum([...needed.values()].map(sizeOf)));
  async function* data(): AsyncGenerator<Uint8Array> {
    let offset = 0;
    for (const [name, { shape, read }] of [...stored].filter(([name]) => needed.has(name))) {
      throwIfStopped(job);
      const { buffer, byteLength: length } = await read();
      const padding = (ALIGNMENT - (length % ALIGNMENT)) % ALIGNMENT;
      graph.external(name, shape, { location: DATA_FILE, offset, length });
      yield* [...piecesOf(buffer), new Uint8Array(padding)];
      offset += length + padding;
      report(offset);
    }
  }
  await writeFile(join(folder, DATA_FILE), data());
  buildGraph(graph, model);
  await writeFile(join(folder, GRAPH_FILE), graph.encode());
  await copyCompanions(checkpoint, folder, ["config.json"]);
}
