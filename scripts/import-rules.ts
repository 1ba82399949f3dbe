// The rules for imports within src/, as Biome's configuration. Imports of types count too.

/** Each may import only those after it. */
const LAYERS = "cli api recipe chain serve report learn evaluate tasks store core gain hub engines slurm support".split(
  " ",
);

/** Besides store/, these write only their caches, and what store/ hands them a path for. */
const WRITERS = ["store", "engines", "hub", "support"];

/** They know the three seams, and nothing behind them. */
const BEHIND_SEAMS = ["chain", "evaluate"];

const READING = ["existsSync", "readFile", "readFileSync", "readdir", "stat", "realpath", "open", "createReadStream"];

function restrictionsOf(layer: string, depth: number): object {
  const message = "Only store/ writes or deletes in a run folder.";
  const onlyReads = { message, allowImportNames: READING };
  const patterns = [
    ...LAYERS.slice(0, depth).map((above) => ({
      group: [`../**/${above}/**`, `../${above}/**`],
      message: `${layer}/ may not import ${above}/, which is above it.`,
    })),
    ...(WRITERS.includes(layer)
      ? []
      : [{ group: ["**/support/files/durable.js", "**/support/files/checksummed.js"], message }]),
    ...(BEHIND_SEAMS.includes(layer)
      ? [{ group: ["**/tasks/**", "**/learn/methods/**"], message: `${layer}/ knows no task and no method.` }]
      : []),
  ];
  return { patterns, paths: WRITERS.includes(layer) ? {} : { "node:fs": onlyReads, "node:fs/promises": onlyReads } };
}

export function importRules(): object {
  return {
    linter: { rules: { suspicious: { noImportCycles: { level: "error", options: { ignoreTypes: false } } } } },
    overrides: LAYERS.map((layer, depth) => ({
      includes: [`src/${layer}/**`],
      linter: { rules: { style: { noRestrictedImports: { level: "error", options: restrictionsOf(layer, depth) } } } },
    })),
  };
}
