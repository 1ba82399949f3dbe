// The files that this process loads as code or JSON, however it names them.
import { statSync } from "node:fs";
import { createRequire, register } from "node:module";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { MessageChannel, receiveMessageOnPort } from "node:worker_threads";
import { isLocal } from "./imports.js";

/** Node has no list of its ES modules, so a hook on the loader's thread reports each. */
const HOOKS = `
let port;
export const initialize = (data) => void (port = data);
export async function resolve(specifier, context, next) {
  const resolved = await next(specifier, context);
  if (resolved.url.startsWith("file:///")) port.postMessage(resolved.url);
  return resolved;
}`;

/** Gives a function that lists the local files loaded since it was last called. `module` is a real path. */
export function watchLoading(module: string): () => string[] {
  const folder = dirname(module);
  if (!isLocal(module, folder)) return () => [];
  const startedAt = Date.now();
  const { cache } = createRequire(module);
  const seen = new Set([module, ...Object.keys(cache)]);
  const { port1: reports, port2: port } = new MessageChannel();
  register(`data:text/javascript,${encodeURIComponent(HOOKS)}`, { data: port, transferList: [port] });

  /** A file that was written since the start is the module's output, such as a solution that it tries. */
  function isInput(file: string): boolean {
    const stats = statSync(file, { throwIfNoEntry: false });
    return stats?.isFile() === true && !(stats.mtimeMs > startedAt && stats.mtimeMs <= Date.now() + 1000);
  }
  return () => {
    const files = Object.keys(cache);
    for (let report = receiveMessageOnPort(reports); report; report = receiveMessageOnPort(reports))
      files.push(fileURLToPath(report.message));
    return files.filter((file) => !seen.has(file) && seen.add(file) && isLocal(file, folder) && isInput(file));
  };
}
