// npm run test:package: installs the package as a user would, outside the checkout, and goes from tickers to a served model.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { execa } from "execa";
import OpenAI from "openai";
import { withScratchFolder } from "../../src/support/files/scratch.js";
import { packageFolder } from "../../src/support/places.js";
import { company, mockEdgar } from "../helpers/mock-edgar.js";

const TICKERS = ["AAA", "BBB", "CCC", "DDD", "EEE", "FFF"];
const CONSUMER = `
import { type OwnMethod, plan, resultOf, weighted } from "gainchain";
export const method: OwnMethod = { step: ({ batch }) => ({ rows: weighted(batch.flatMap(({ rows }) => rows)) }) };
export const phases: number = (await resultOf(plan("recipe.yaml"))).phases.length;
// @ts-expect-error: this fails only if the types are there.
plan(7);
`;

/** From tickers to a server, with a mock in EDGAR's place. */
async function fromTickersToServer(inside) {
  const edgar = await mockEdgar(TICKERS.map((ticker, place) => company(place + 1, ticker, [2018, 2019, 2020])));
  const env = {
    GAINCHAIN_EDGAR_URL: edgar.url,
    GAINCHAIN_EDGAR_CONTACT: "Test test@example.org",
    no_proxy: "127.0.0.1",
  };
  await inside({ env })`gainchain download ${TICKERS} --years 2018-2020`.finally(edgar.close);
  await inside`gainchain init --filings edgar`;
  const { stdout } = await inside`gainchain run --set data.maxChars=120`;
  assert.match(stdout, /The gain is \+[\d.]+ nats a token/);
  const server = inside({ reject: false })`gainchain serve checkpoints/recipe --port 0`;
  try {
    const [line] = await Promise.race([
      once(server.stdout, "data"),
      server.then(() => assert.fail("The server ended.")),
    ]);
    const client = new OpenAI({ baseURL: String(line).trim().split(" ").at(-1), apiKey: "none" });
    const reply = await client.chat.completions.create({
      model: "gainchain",
      messages: [{ role: "user", content: "Hello." }],
      max_tokens: 4,
    });
    assert(reply.choices[0].message.content);
  } finally {
    server.kill();
    await server;
  }
}

async function tryOut(source, folder) {
  await mkdir(folder);
  const inside = execa({ cwd: folder, stderr: "inherit", preferLocal: true });
  await writeFile(join(folder, "package.json"), '{ "type": "module" }');
  // As docs/commands.md has it: npm 12 refuses a git URL otherwise.
  const flags = source.startsWith("git+") ? ["--allow-git=root"] : [];
  await inside`npm install --no-audit --no-fund ${flags} ${source}`;
  for (const name of ["onnxruntime-node", "@tensorflow"]) assert(!existsSync(join(folder, "node_modules", name)), name);
  await inside`gainchain init starter.yaml`;
  await inside`gainchain plan starter.yaml`;
  await fromTickersToServer(inside);
  assert(existsSync(join(folder, "checkpoints/recipe/report.html")));
  await inside`gainchain plan node_modules/gainchain/recipes/changing-facts.yaml`;
  await inside`node -e ${'require("gainchain/recipe.schema.json")'}`;
  await writeFile(join(folder, "consumer.ts"), CONSUMER);
  const types = join(packageFolder, "node_modules", "@types");
  await execa({
    cwd: folder,
  })`${join(packageFolder, "node_modules/.bin/tsc")} consumer.ts --noEmit --strict --module nodenext --types node --typeRoots ${types}`;
  console.log(`Installed from ${source}, and ran.`);
}

await withScratchFolder(async (scratch) => {
  const { stdout } = await execa({ cwd: packageFolder })`npm pack --pack-destination ${scratch}`;
  await tryOut(join(scratch, stdout.split("\n").at(-1)), join(scratch, "from-tarball"));
  // That takes what is committed.
  if (process.argv.includes("--git")) await tryOut(`git+${pathToFileURL(packageFolder)}`, join(scratch, "from-git"));
});
