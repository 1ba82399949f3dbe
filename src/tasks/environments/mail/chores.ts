// The tasks that can be set in a mailbox: those that begin a chain, and those that take up what the last one left.

import { at } from "../../../support/lists.js";
import { type App, type Form, isReceived, listedIn, type Mail } from "./app.js";
import type { Draw } from "./words.js";

/** A command, and the form that it makes the page send, if any. */
export interface Move {
  command: string;
  form?: Form;
}

/** What a task leaves behind, and how the next one speaks of it. */
type Referent = { called: string } & ({ label: string; isRenamed?: true } | { message: number; label?: string });

export interface Chore {
  instruction: string;
  moves: Move[];
  referent: Referent;
}

const show = ({ view }: App, page: string): Move[] =>
  "page" in view && view.page === page ? [] : [{ command: `click ${page}`, form: { do: "show", name: page } }];

const mailAt = ({ mailbox }: App, place: number): Mail => at(mailbox.messages, place);

const opening = (app: App, place: number): Move => ({
  command: `click ${mailAt(app, place).subject}`,
  form: { do: "open", name: String(place) },
});

function reach(app: App, place: number): Move[] {
  if ("message" in app.view && app.view.message === place) return [];
  return [...(listedIn(app).includes(place) ? [] : show(app, mailAt(app, place).folder)), opening(app, place)];
}

const just = (did: string, message: number): Referent & { message: number } => ({
  message,
  called: `the message that you just ${did}`,
});

const ARCHIVE: Move = { command: "click Archive", form: { do: "archive" } };
const STAR: Move = { command: "click Star", form: { do: "star" } };

function labelling(app: App, place: number, called: string, label: string, labelCalled: string): Chore {
  return {
    instruction: `Put ${labelCalled} on ${called}.`,
    moves: [...reach(app, place), { command: `type Label: ${label}`, form: { do: "label", label } }],
    referent: { ...just("labelled", place), label },
  };
}

function renaming(app: App, label: string, called: string, name: string): Chore {
  return {
    instruction: `Rename ${called} to "${name}".`,
    moves: [
      ...show(app, "Labels"),
      { command: `submit Rename ${label}: ${name}`, form: { do: "rename", label, name } },
    ],
    referent: { label: name, isRenamed: true, called: "the label that you just renamed" },
  };
}

function filtering(app: App, place: number, label: string, called: string): Chore {
  const { person } = mailAt(app, place);
  const saving = { command: `submit From: ${person}`, form: { do: "filter", person, label } };
  return {
    instruction: `Make a filter that puts ${called} on mail from ${person}.`,
    moves: [...show(app, "Filters"), { command: `type Label: ${label}` }, saving],
    referent: { message: place, called: "the message that your new filter labelled" },
  };
}

/** Each inner list is one kind of task, so that no kind is drawn more often for having more ways. */
type Kinds = Chore[][];

function onMessage(app: App, place: number, called: string, draw: Draw): Kinds {
  const mail = mailAt(app, place);
  const { messages, labels } = app.mailbox;
  const choreIf = (isPossible: boolean, instruction: string, move: Move, referent: Referent): Chore[] =>
    isPossible ? [{ instruction, moves: [...reach(app, place), move], referent }] : [];
  if (mail.folder === "Drafts")
    return [choreIf(true, `Send ${called}.`, { command: "click Send", form: { do: "send" } }, just("sent", place))];
  const text = draw("reply");
  return [
    choreIf(!mail.isStarred, `Star ${called}.`, STAR, just("starred", place)),
    choreIf(mail.folder === "Inbox", `Archive ${called}.`, ARCHIVE, just("archived", place)),
    choreIf(
      isReceived(mail) && !messages.some(({ subject }) => subject === `Re: ${mail.subject}`),
      `Draft the reply "${text}" to ${called}.`,
      { command: `submit Reply: ${text}`, form: { do: "reply", text } },
      { message: messages.length, called: "the draft that you just wrote" },
    ),
    labels
      .filter((name) => !mail.labels.includes(name))
      .map((name) => labelling(app, place, called, name, `the label "${name}"`)),
  ];
}

const named = (app: App, place: number): string => `the message "${mailAt(app, place).subject}"`;

export function firstChores(app: App, place: number, draw: Draw): Kinds {
  const name = draw("label");
  const person = draw("person");
  const subject = draw("subject");
  const word = mailAt(app, place).text.match(/(\w+)\.$/)?.[1] ?? "";
  const newLabel: Chore = {
    instruction: `Make a label called "${name}".`,
    moves: [...show(app, "Labels"), { command: `submit New label: ${name}`, form: { do: "newLabel", name } }],
    referent: { label: name, called: "the label that you just made" },
  };
  const saving = { command: `submit Subject: ${subject}`, form: { do: "draft", person, subject } };
  const newDraft: Chore = {
    instruction: `Write a draft to ${person} with the subject "${subject}".`,
    moves: [...show(app, "Drafts"), { command: `type To: ${person}` }, saving],
    referent: { message: app.mailbox.messages.length, called: "the draft that you just wrote" },
  };
  const search: Chore = {
    instruction: `Search for "${word}", and star the message that you find.`,
    moves: [{ command: `submit Search: ${word}`, form: { do: "search", name: word } }, opening(app, place), STAR],
    referent: just("starred", place),
  };
  const filters = app.mailbox.labels.map((label) => filtering(app, place, label, `the label "${label}"`));
  return [[newLabel], [newDraft], [search], filters, ...onMessage(app, place, named(app, place), draw)];
}

export function choresAfter(app: App, referent: Referent, draw: Draw): Kinds {
  const name = draw("label");
  const isNew = !app.mailbox.labels.includes(name);
  if ("message" in referent) {
    const renamed =
      referent.label && isNew ? [renaming(app, referent.label, "the label that you just used", name)] : [];
    return [renamed, ...onMessage(app, referent.message, referent.called, draw)];
  }
  const { label, called, isRenamed } = referent;
  const inbox = listedIn({ ...app, view: { page: "Inbox" } });
  const unlabelled = inbox.filter((place) => !mailAt(app, place).labels.includes(label));
  return [
    isNew && !isRenamed ? [renaming(app, label, called, name)] : [],
    unlabelled.map((place) => labelling(app, place, named(app, place), label, called)),
    unlabelled.map((place) => filtering(app, place, label, called)),
  ];
}
