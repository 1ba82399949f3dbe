// Documents as a task: read in periods by their dates, and judged by questions on all that has been read.

import { difference, mapValues, once, uniq } from "es-toolkit";
import type { Scoring } from "../../core/scoring.js";
import { READ } from "../../gain/verdict/protocols.js";
import type { Job } from "../../support/job.js";
import type { Path } from "../../support/problems.js";
import { briefly } from "../../support/words.js";
import { refuseFilingSettings } from "../filing-settings.js";
import { periodKindOf } from "../filings/dates.js";
import { checkTargetSettings } from "../filings/prepare/checks.js";
import { IN_TIME, periodsText } from "../in-time.js";
import type { BaseFolderOf, Checked, TaskKind, TaskRequest } from "../kind.js";
import { containsScoring, containsWarnings } from "../scoring/contains.js";
import { resolveSource } from "../sources.js";
import { type Asked, questionKey } from "../stages/anchors.js";
import type { Shape } from "../stages/lines.js";
import { GENERAL_PROBE } from "../stages/settings.js";
import { checkProbeNames, checkProbes } from "../stages/task.js";
import { type Collection, collectDocuments } from "./collection.js";
import type { PeriodText } from "./news.js";
import type { QuestionSides } from "./question.js";
import { openQuestions } from "./question-source.js";
import { type DocumentsRecipe, documentsSettings, sectionOf } from "./settings.js";
import { type QuestionLines, questionLine, writeDocuments } from "./write.js";

type Request = TaskRequest<DocumentsRecipe>;

/** A typical question's prompt. It is fixed, since the questions may not sway what a phase learns. */
const QUESTION_TOKENS = 32;

/** A period that only repeats earlier ones has nothing to learn. */
async function periodsWithNews({ periods, textOf }: Collection): Promise<string[]> {
  const texts = await textOf(periods);
  return periods.filter((period) => texts.get(period)?.statements.length);
}

function checkHasDocuments(period: string, path: Path, { periods }: Collection, { recipe, problems }: Request): void {
  if (periods.includes(period)) return;
  const { key, period: kind } = sectionOf(recipe);
  const why =
    periodKindOf(period) === kind
      ? `which has no documents. Periods with documents: ${periodsText(periods)}.`
      : `a ${periodKindOf(period)}, but ${key}.period is ${kind}. Change one of them.`;
  problems.add(path, `has ${period}, ${why}`);
}

/** The periods that phases read, and those that are only asked about: by default the next one. */
function periodsOf(collection: Collection, request: Request): Record<"read" | "unread", string[]> {
  const { recipe, stops, problems } = request;
  for (const { period, periodPath, source } of stops) {
    checkHasDocuments(period, source ? periodPath : ["phases"], collection, request);
  }
  const { periods: chosen } = recipe.evaluate;
  for (const period of chosen ?? []) checkHasDocuments(period, ["evaluate", "periods"], collection, request);
  const read = uniq(stops.map(({ period }) => period)).sort();
  const last = read.at(-1) ?? "";
  const next = collection.periods.filter((period) => period > last).slice(0, 1);
  const unread = difference(uniq(chosen ?? next), read).sort();
  // A checkpoint from elsewhere is taken to have read every period up to its own.
  const passedOver = stops.some(({ source }) => source) ? unread.filter((period) => period < last) : [];
  for (const period of passedOver)
    problems.add(
      ["evaluate", "periods"],
      `has ${period}, which no phase reads, yet it would count as read. Remove it.`,
    );
  return { read, unread };
}

function checkHasText(texts: Map<string, PeriodText>, { stops, problems }: Request): void {
  for (const { period, periodPath, source } of stops) {
    const text = texts.get(period);
    if (source === "statements" && text?.documents.length && text.statements.length === 0)
      problems.add(periodPath, `has ${period}, whose documents have no sentence that is new. Leave it out.`);
  }
}

async function questionLinesOf(sides: QuestionSides, scoring: Scoring, shape: Shape): Promise<QuestionLines> {
  const linesOf = (side: keyof QuestionLines) =>
    Promise.all(sides[side].map((question) => questionLine(question, scoring, shape)));
  return { eval: await linesOf("eval"), validation: await linesOf("validation") };
}

function askedIn(questions: Map<string, QuestionLines>): Asked {
  return new Map(
    [...questions].flatMap(([period, sides]) =>
      [...sides.eval, ...sides.validation].map(({ value }) => [questionKey(value.messages), period]),
    ),
  );
}

async function checkDocuments(collection: Collection, request: Request, job: Job): Promise<Checked & { asked: Asked }> {
  const { recipe, problems, stops, model, maxTokens } = request;
  const { read, unread } = periodsOf(collection, request);
  const source = await openQuestions(collection, request, job);
  if (!model) throw problems.error();
  // Unread periods come last, so that nothing counts as a repeat of what no phase reads.
  const texts = await collection.textOf([...read, ...unread]);
  checkHasText(texts, request);

  const shape = { tokenizer: model.tokenizer, maxTokens };
  const scoring: Scoring = { ...containsScoring(recipe.evaluate), plainText: true };
  const madeBy = new Map<string, Scoring["questions"]>();
  const questions = new Map<string, QuestionLines>();
  await problems.catching([sectionOf(recipe).key, "questions"], async () => {
    for (const [period, text] of texts) {
      const sides = await source.sidesOf(period, text);
      madeBy.set(period, sides.madeBy);
      const lines = await questionLinesOf(sides, scoring, shape);
      questions.set(period, read.includes(period) ? lines : { ...lines, validation: [] });
    }
  });
  const heldOutIn = (period: string) => questions.get(period)?.eval.map(({ value }) => value) ?? [];
  const wanted = uniq(recipe.evaluate.periods ?? [...read, ...unread]).sort();
  const evalSets = wanted.filter((period) => heldOutIn(period).length > 0);
  const unasked = difference(wanted, evalSets).filter((period) => read.includes(period));
  const timeline = uniq([...read, ...evalSets]).sort();
  const inUse = new Map([...texts].filter(([period]) => timeline.includes(period)));
  const passedOver = difference(collection.periods, [...texts.keys()]).filter((period) => period < (read.at(-1) ?? ""));
  return {
    evalSets,
    timeline,
    asked: askedIn(questions),
    warnings: [
      ...collection.warnings,
      ...source.warnings(),
      ...(passedOver.length > 0 ? [`No phase reads the documents of ${briefly(passedOver)}.`] : []),
      ...(unasked.length > 0 ? [`No question measures what is learned of ${briefly(unasked)}.`] : []),
      ...evalSets.flatMap((period) => containsWarnings(period, heldOutIn(period), scoring.replyWords)),
    ],
    async write(folder) {
      const scorings = Object.fromEntries(
        timeline.map((period) => [period, { ...scoring, questions: madeBy.get(period) }]),
      );
      const corrections = [...inUse].flatMap(([period, { outdates }]) =>
        Object.keys(outdates).length > 0 ? [[period, outdates]] : [],
      );
      return {
        read: collection.entries.length,
        dropped: [...collection.dropped, ...source.dropped],
        skipped: collection.skipped,
        datasets: collection.datasets,
        overCap: mapValues(scorings, (_, period) => ({ train: collection.overCap(String(period)), eval: 0 })),
        files: await writeDocuments(folder, { texts: inUse, questions, stops }, shape, job),
        scoring: scorings,
        outdated: Object.fromEntries(corrections),
      };
    },
  };
}

/** Returns warnings of the settings that are merely unused. */
function checkFilingSettings(request: Request): string[] {
  if (!request.recipe.documents) return checkTargetSettings(request.recipe.prompt, [], request);
  refuseFilingSettings(request, "documents");
  return [];
}

function resolvePaths(recipe: DocumentsRecipe, baseFolderOf: BaseFolderOf): DocumentsRecipe {
  if (!recipe.documents) return recipe;
  const documents = { ...recipe.documents };
  for (const key of ["files", "questions"] as const) {
    const sources = documents[key];
    if (!sources) continue;
    documents[key] = [sources]
      .flat()
      .map((source, index) => resolveSource(baseFolderOf("documents", key, index), source));
  }
  return { ...recipe, documents };
}

export const documentsTask = {
  name: "documents" as const,
  settings: documentsSettings,
  protocol: READ,
  noun: "document",
  hasCompanies: false,
  ...IN_TIME,
  examplePlace: () => "periods: all",
  description: "documents",
  defaultProbes: [GENERAL_PROBE],
  defaultValidation: 0.15,
  resolvePaths,
  inputs: ({ documents }) => [documents?.files, documents?.questions],
  textPromptTokens: () => QUESTION_TOKENS,
  open(draft, job) {
    const collect = once(() => collectDocuments(draft, job));
    return {
      periods: async () => periodsWithNews(await collect()),
      async check(request) {
        const unused = checkFilingSettings(request);
        const { asked, ...documents } = await checkDocuments(await collect(), request, job);
        documents.warnings.push(...unused);
        checkProbeNames(request, documents.timeline);
        return [documents, await checkProbes(request, job, asked)];
      },
    };
  },
} satisfies TaskKind<DocumentsRecipe>;
