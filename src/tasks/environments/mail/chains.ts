// Seeded chains of tasks, each with the moves that solve it and the mailbox that it must leave.

import { isEqual, range } from "es-toolkit";
import { at } from "../../../support/lists.js";
import { draw, shuffled } from "../../../support/random.js";
import type { Side } from "../module.js";
import { type App, type Mail, type Mailbox, submitted } from "./app.js";
import { type Chore, choresAfter, firstChores, type Move } from "./chores.js";
import { type Draw, wordsFor } from "./words.js";

const INBOX = 4;

/** The study's budgets, for chains up to each length. No task takes more than four actions, so all can be met. */
const BUDGETS = [
  { length: 1, turns: 10, seconds: 300 },
  { length: 3, turns: 20, seconds: 900 },
  { length: 5, turns: 25, seconds: 1200 },
  { length: 10, turns: 40, seconds: 1800 },
];

interface MailTask extends Pick<Chore, "instruction" | "moves"> {
  expected: Mailbox;
}

interface MailChain {
  start: App;
  tasks: MailTask[];
}

export interface ChainKey {
  side: Side;
  length: number;
  seed: number;
}

export function budgetFor(tasks: number): Record<"turns" | "seconds", number> {
  const { turns, seconds } = BUDGETS.find(({ length }) => tasks <= length) ?? at(BUDGETS, BUDGETS.length - 1);
  return { turns, seconds };
}

function startingApp(word: Draw): App {
  const messages = range(INBOX + 1).map(
    (place): Mail => ({
      person: word("person"),
      subject: word("subject"),
      text: `About the ${word("thing")}.`,
      folder: place < INBOX ? "Inbox" : "Archived",
      isStarred: false,
      labels: [],
    }),
  );
  return { mailbox: { messages, labels: [word("label"), word("label")], filters: [] }, view: { page: "Inbox" } };
}

export function afterMoves(app: App, moves: Move[]): App {
  return moves.reduce((state, { form }) => (form ? submitted(state, form) : state), app);
}

/** A draw that comes to a dead end, with nothing left to do to a message, gives way to the next. */
export function chainOf({ side, length, seed }: ChainKey): MailChain {
  for (let attempt = 0; ; attempt++) {
    const word = wordsFor(side, seed, attempt);
    const start = startingApp(word);
    const tasks: MailTask[] = [];
    let app = start;
    let kinds = firstChores(start, Math.floor(draw(seed, attempt, "first") * INBOX), word);
    while (tasks.length < length) {
      const possible = kinds.filter((chores) => chores.length > 0);
      const [kind = []] = shuffled(possible, seed, attempt, "kind", tasks.length);
      const [chore] = shuffled(kind, seed, attempt, "chore", tasks.length);
      if (!chore) break;
      app = afterMoves(app, chore.moves);
      tasks.push({ instruction: chore.instruction, moves: chore.moves, expected: app.mailbox });
      kinds = choresAfter(app, chore.referent, word);
    }
    if (tasks.length === length) return { start, tasks };
  }
}

function factsOf({ messages, labels, filters }: Mailbox): string[] {
  const facts = messages.flatMap(({ person, subject, text, folder, isStarred, labels: mailLabels }, place) => {
    const copy = messages.slice(0, place).some((other) => other.subject === subject) ? "another " : "";
    const name = `${copy}"${subject}"`;
    const states = [`is in ${folder}`, `is with ${person}`, `says "${text}"`, ...(isStarred ? ["is starred"] : [])];
    return [...states, ...mailLabels.map((label) => `has the label "${label}"`)].map((state) => `${name} ${state}`);
  });
  const rules = filters.map(({ from, label }) => `a filter puts "${label}" on mail from ${from}`);
  return [...labels.map((label) => `there is a label "${label}"`), ...rules, ...facts];
}

/** The whole mailbox must be as the chain so far leaves it, so a task also fails for harm done, or for undoing an earlier task. */
export function faultIn(mailbox: Mailbox, expected: Mailbox): string | undefined {
  const actual = factsOf(mailbox);
  const wanted = factsOf(expected);
  if (isEqual(actual.toSorted(), wanted.toSorted())) return undefined;
  const missing = wanted.find((fact) => !actual.includes(fact));
  if (missing) return `It should now be true that ${missing}.`;
  return `It should not be true that ${actual.find((fact) => !wanted.includes(fact)) ?? "something was done twice"}.`;
}
