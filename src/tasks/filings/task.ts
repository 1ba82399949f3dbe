import { uniq } from "es-toolkit";
import type { InspectedModel } from "../../recipe/inspect-model.js";
import type { Draft } from "../../recipe/read.js";
import type { Job } from "../../support/job.js";
import { counted } from "../../support/words.js";
import { ABSTAIN } from "../scorer.js";
import { type Collection, collect } from "./collect.js";
import { type Checked, planFiles, type Stop } from "./files.js";
import { NoRoomError } from "./fit.js";
import { LineMaker } from "./lines.js";
import { itemByItemPrompt, type PromptSettings } from "./prompt.js";
import { split } from "./split.js";
import { type FileRequest, writeJsonl } from "./write-jsonl.js";

function warningsAbout(requests: FileRequest[], collection: Collection): string[] {
  const examples = (heldOut: boolean) =>
    requests
      .filter(({ kind }) => kind !== "forward" && kind !== "online" && kind.startsWith("eval") === heldOut)
      .flatMap((request) => request.examples);
  const trained = new Set(examples(false).map(({ body }) => body.hash));
  const repeated = new Set(examples(true).filter(({ body }) => trained.has(body.hash)));
  const warnings = [...collection.warnings];
  if (repeated.size > 0) {
    warnings.push(
      `The text of ${counted(repeated.size, "held-out filing")} is also that of a different training filing.`,
    );
  }
  return warnings;
}

export function checkedPrompt({ recipe, problems }: Draft): PromptSettings {
  const { itemByItem, sections } = recipe.data;
  const prompt = itemByItem ? itemByItemPrompt(recipe.prompt) : recipe.prompt;
  const written = prompt.system + prompt.user;
  const problem = (message: string): void => problems.add(["prompt", "user"], message);
  if (!written.includes("{text}")) problem("has no {text}, so the model would never see the filing. Add it.");
  if (!itemByItem && written.includes("{item}"))
    problem("has {item}, which needs data.itemByItem. Set that, or remove it.");
  if (itemByItem && !written.toLowerCase().includes(ABSTAIN))
    problem(`never offers "${ABSTAIN}", as data.itemByItem needs. Add the word.`);
  if (itemByItem && !sections)
    problems.add(["data", "itemByItem"], "needs data.sections, the items to ask about, such as [1, 1A, 7].");
  return prompt;
}

export async function checkFilings(
  draft: Draft,
  stops: Stop[],
  { model, maxTokens }: { model: InspectedModel | undefined; maxTokens: number },
  job: Job,
): Promise<Checked> {
  const { recipe, problems, shared } = draft;
  const prompt = checkedPrompt(draft);
  if (!recipe.data.filings) {
    if (!problems.has(["data", "filings"]))
      problems.add(["data", "filings"], "is missing. Give a file, a folder or a glob, or name stages in its place.");
    throw problems.error();
  }
  const noRoom = (error: unknown): never => {
    if (!(error instanceof NoRoomError)) throw error;
    const taken = `the prompt and answer take ${error.needed} tokens before any of the filing`;
    problems.add(["data", "maxTokens"], `is ${maxTokens}, but ${taken}. Raise it, or shorten the prompt.`);
    throw problems.error();
  };

  const collection = await problems.catching(["data"], () => collect(recipe.data, job));
  if (!collection) throw problems.error();
  const periods = split(collection.examples, recipe.data, recipe.seed);
  const { evalSets, requests } = planFiles(stops, collection, periods, draft);
  if (!model) throw problems.error();
  const maker = new LineMaker({ ...recipe.data, maxTokens }, prompt, model.tokenizer, model.planned.digest);
  const [first] = collection.examples;
  if (first && problems.any) {
    await maker
      .chats(first, true)
      .catch((error) =>
        error instanceof NoRoomError ? noRoom(error) : problems.catching(["prompt"], () => Promise.reject(error)),
      );
  }
  return {
    evalSets,
    timeline: uniq([...evalSets, ...stops.map(({ period }) => period)]).sort(),
    warnings: warningsAbout(requests, collection),
    write: (folder) => writeJsonl(folder, requests, { collection, periods, maker, shared }, job).catch(noRoom),
  };
}
