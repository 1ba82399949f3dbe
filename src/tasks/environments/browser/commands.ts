// The few commands by which an agent uses a page.

import type { Page } from "playwright-core";
import { messageOf } from "../../../support/errors.js";
import { type Control, FIELDS } from "./snapshot.js";

export const INSTRUCTIONS = [
  "Do each task in the web page. Reply with one command:",
  "click NAME",
  "type FIELD: TEXT",
  "submit FIELD: TEXT (types, then presses Enter)",
  "done (when the task is finished)",
].join("\n");

export type Command = { verb: "done" } | { verb: "click" | "type" | "submit"; rest: string };

const bare = (text: string): string => text.trim().replace(/^["“'](.*)["”']$/, "$1");

/** The first line that is a command. */
export function commandIn(reply: string): Command | undefined {
  for (const line of reply.split("\n").map((raw) => raw.replace(/^[\s`*]+|[\s`*]+$/g, ""))) {
    if (/^done[.!]?$/i.test(line)) return { verb: "done" };
    const [, verb, rest] = line.match(/^(click|type|submit) +(.+)$/i) ?? [];
    if (verb && rest) return { verb: verb.toLowerCase() as "click", rest };
  }
  return undefined;
}

/** Finds controls by number or by name, in any letter case, with or without the role. */
function controlsNamed(text: string, controls: Control[]): Control[] {
  const wanted = bare(text).toLowerCase();
  const named = controls.filter(({ role, name }) =>
    [name, `${role} ${name}`].some((spelling) => spelling.toLowerCase() === wanted),
  );
  const [, inBrackets, alone] = wanted.match(/^(?:\w+ )?\[(\d+)\]|^(\d+)$/) ?? [];
  const numbered = controls[Number(inBrackets ?? alone) - 1];
  return numbered && (inBrackets || named.length === 0) ? [numbered] : named;
}

/** Returns why the command failed, if it did. `timeout` is how long an element may stay out of reach. */
export async function perform(
  { verb, rest }: Extract<Command, { rest: string }>,
  controls: Control[],
  page: Page,
  timeout: number,
): Promise<string | undefined> {
  // A field's name may have a colon too.
  const cuts = verb === "click" ? [rest.length] : Array.from(rest.matchAll(/:/g), ({ index }) => index);
  if (cuts.length === 0) return `Write it as ${verb} FIELD: TEXT.`;
  const cut = cuts.find((end) => controlsNamed(rest.slice(0, end), controls).length > 0) ?? cuts[0];
  const name = bare(rest.slice(0, cut));
  const text = bare(rest.slice(Number(cut) + 1));
  const [control, other] = controlsNamed(name, controls);
  if (!control) return `The page has no "${name}".`;
  if (other) return `The page has several of "${name}". Give the number of one.`;
  if (verb !== "click" && !FIELDS.includes(control.role)) return `"${name}" takes no text. Click it.`;
  const option = control.options.find((choice) => choice.toLowerCase() === text.toLowerCase());
  if (verb !== "click" && control.options.length > 0 && !option) return `"${name}" has no choice "${text}".`;

  const element = page.getByRef(control.ref);
  try {
    if (verb === "click") await element.click({ timeout });
    else if (option) await element.selectOption({ label: option }, { timeout });
    else await element.fill(text, { timeout });
    if (verb === "submit" && !option) await page.keyboard.press("Enter");
    return undefined;
  } catch (error) {
    // A browser that has failed is no fault of the agent's.
    if (page.isClosed() || /crashed|closed/.test(messageOf(error).split("\n")[0] ?? "")) throw error;
    return `"${name}" can't be used like that just now.`;
  }
}
