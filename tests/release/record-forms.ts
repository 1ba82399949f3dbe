// Writes stored-forms.tar.br with a built checkout of 7ab7e41. It must be able to make the folder ROOT.
import { mkdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { write } from "../helpers/files.js";
import { mockEdgar } from "../helpers/mock-edgar.js";
import { pack, ROOT } from "./archive.js";
import { recipeFile } from "./chains.js";
import { COMPANIES, CONTACT, FORMS, LEARNERS, learnerAt, logprobsOf, writeFormInputs } from "./stored-forms.js";

const { download, resultOf, run, serve } = await import(
  pathToFileURL(join(resolve(process.argv[2]), "dist/index.js")).href
);
const root = ROOT;
mkdirSync(root);
writeFormInputs(root);
for (const [name, { recipe }] of Object.entries(FORMS))
  await resultOf(run(recipeFile(root, name, recipe), { out: join(root, name) }));

const edgar = await mockEdgar(COMPANIES);
process.env.GAINCHAIN_EDGAR_URL = edgar.url;
await resultOf(download(["AAA"], { contact: CONTACT, out: join(root, "edgar"), years: "2014-2015" }));
await edgar.close();

for (const [learn, settings] of Object.entries(LEARNERS)) {
  const learners = join(root, `${learn}-learners`);
  for await (const event of serve(join(root, "adapters"), {
    port: 0,
    learn,
    learners,
    settings: { learn: settings },
  })) {
    if (event.type !== "listening") continue;
    const { ask, tell } = learnerAt(event.url);
    const corrected = (await ask("Name?")).id;
    await tell({ id: corrected, answer: "Zorblax" });
    await tell({ id: (await ask("Pet?")).id, answer: "Cat" });
    const last = await ask("Name?");
    write(join(root, `${learn}-replies.json`), { corrected, awaited: last.id, logprobs: logprobsOf(last) });
    break;
  }
}
await pack(root, "stored-forms.tar.br");
rmSync(root, { recursive: true });
