// The mail app's state, and what each of its forms does to it.

const LISTS = ["Inbox", "Starred", "Archived", "Sent", "Drafts"] as const;
export const PAGES = [...LISTS, "Labels", "Filters"] as const;

export interface Mail {
  /** Who it is from or, if the user wrote it, to. */
  person: string;
  subject: string;
  text: string;
  folder: "Inbox" | "Archived" | "Sent" | "Drafts";
  isStarred: boolean;
  labels: string[];
}

/** All that a verifier reads. */
export interface Mailbox {
  messages: Mail[];
  labels: string[];
  filters: { from: string; label: string }[];
}

type View = { page: string } | { search: string } | { message: number };

export interface App {
  mailbox: Mailbox;
  view: View;
}

/** A form's fields, of which `do` names its action. */
export type Form = Partial<Record<string, string>>;

export function isReceived({ folder }: Mail): boolean {
  return folder === "Inbox" || folder === "Archived";
}

/** The places of the messages that the view lists. */
export function listedIn({ mailbox: { messages }, view }: App): number[] {
  function isListed({ person, subject, text, labels, folder, isStarred }: Mail): boolean {
    if ("search" in view)
      return [person, subject, text, ...labels].join("\n").toLowerCase().includes(view.search.toLowerCase());
    return "page" in view && (view.page === folder || (view.page === "Starred" && isStarred));
  }
  return messages.flatMap((mail, place) => (isListed(mail) ? place : []));
}

function label(mail: Mail, name: string): void {
  if (!mail.labels.includes(name)) mail.labels.push(name);
}

function draft(app: App, person: string, subject: string, text: string): void {
  const message =
    app.mailbox.messages.push({ person, subject, text, folder: "Drafts", isStarred: false, labels: [] }) - 1;
  app.view = { message };
}

/** Renames a label. An empty name deletes the label. */
function rename({ mailbox }: App, from: string, to: string): void {
  const renamed = (names: string[]): string[] => names.flatMap((name) => (name === from ? to || [] : name));
  mailbox.labels = renamed(mailbox.labels);
  for (const mail of mailbox.messages) mail.labels = renamed(mail.labels);
  mailbox.filters = mailbox.filters.flatMap((filter) =>
    renamed([filter.label]).map((name) => ({ ...filter, label: name })),
  );
}

function onOpenMessage(app: App, mail: Mail, { do: action, label: name = "", text = "" }: Form): void {
  const { messages, labels } = app.mailbox;
  if (action === "star") mail.isStarred = !mail.isStarred;
  if (action === "archive" && isReceived(mail)) mail.folder = mail.folder === "Inbox" ? "Archived" : "Inbox";
  if (action === "label" && labels.includes(name)) label(mail, name);
  if (action === "unlabel") mail.labels = mail.labels.filter((other) => other !== name);
  if (action === "reply" && text) draft(app, mail.person, `Re: ${mail.subject}`, text);
  if (action === "send" && mail.folder === "Drafts") mail.folder = "Sent";
  if (action === "discard" && mail.folder === "Drafts") {
    messages.splice(messages.indexOf(mail), 1);
    app.view = { page: "Drafts" };
  }
}

/** A form that makes no sense, such as one with an empty name, changes nothing. */
export function submitted(before: App, form: Form): App {
  const app = structuredClone(before);
  const { mailbox, view } = app;
  const { do: action, label: chosen = "", name = "", person = "", subject = "" } = form;
  const isNewName = name !== "" && !mailbox.labels.includes(name);
  if (action === "show") app.view = { page: name };
  if (action === "search") app.view = { search: name };
  if (action === "open" && mailbox.messages[Number(name)]) app.view = { message: Number(name) };
  if (action === "draft" && person && subject) draft(app, person, subject, "");
  if (action === "newLabel" && isNewName) mailbox.labels.push(name);
  if (action === "rename" && isNewName) rename(app, chosen, name);
  if (action === "deleteLabel") rename(app, chosen, "");
  if (action === "filter" && person && mailbox.labels.includes(chosen)) {
    mailbox.filters.push({ from: person, label: chosen });
    for (const mail of mailbox.messages) if (isReceived(mail) && mail.person === person) label(mail, chosen);
  }
  if (action === "deleteFilter") mailbox.filters.splice(Number(name), 1);
  const open = "message" in view ? mailbox.messages[view.message] : undefined;
  if (open) onOpenMessage(app, open, form);
  return app;
}
