// A page's accessibility tree, in as few tokens as will do.

import { grouped } from "../../../support/lists.js";

/** As Playwright gives it. */
export interface AriaNode {
  role: string;
  name?: string;
  text?: string;
  ref?: string;
  cursor?: string;
  children?: (AriaNode | string)[];
  checked?: boolean | "mixed";
  pressed?: boolean | "mixed";
  selected?: boolean;
  expanded?: boolean;
  disabled?: boolean;
}

export interface Control {
  ref: string;
  role: string;
  name: string;
  /** What follows its name: its state, its value or its choices. */
  detail: string;
  options: string[];
}

export const FIELDS = ["textbox", "searchbox", "spinbutton", "combobox"];
const PRESSED = ["button", "link", "checkbox", "radio", "switch", "tab", "menuitem", "option", "treeitem"];
const STATES = ["checked", "pressed", "selected", "expanded", "disabled"] as const;
const MOST_CHARACTERS = { name: 120, text: 400 };

function brief(text: string, most: number): string {
  const line = text.replace(/\s+/g, " ").trim();
  return line.length > most ? `${line.slice(0, most).toWellFormed()}…` : line;
}

/** Many apps make a plain element clickable, which shows only in its cursor. */
function isControl({ ref, role, cursor }: AriaNode): boolean {
  return ref !== undefined && (FIELDS.includes(role) || PRESSED.includes(role) || cursor === "pointer");
}

function wordsIn(node: AriaNode | string): string {
  if (typeof node === "string") return node;
  const within = (node.children ?? []).filter((child) => typeof child === "string" || !isControl(child));
  return node.name ?? node.text ?? within.map(wordsIn).join(" ");
}

function controlOf(node: AriaNode): Control {
  const { ref = "", role, name = "", text, children = [] } = node;
  const choices = children.filter(
    (child): child is AriaNode => typeof child !== "string" && child.role === "option" && !child.ref,
  );
  const options = choices.map(wordsIn).filter(Boolean);
  const isField = FIELDS.includes(role);
  const value = isField && (text ?? choices.find(({ selected }) => selected)?.name);
  const notes = [...STATES.filter((state) => node[state]), ...(options.length > 0 ? [options.join(" | ")] : [])];
  return {
    ref,
    role: isField || PRESSED.includes(role) ? role : "item",
    name: brief(isField ? name : wordsIn(node), MOST_CHARACTERS.name),
    detail:
      (notes.length > 0 ? ` (${notes.join(", ")})` : "") + (value ? `: ${brief(value, MOST_CHARACTERS.text)}` : ""),
    options,
  };
}

/** In reading order. A control's words are its name, so only other controls are kept from within it. */
function partsOf(node: AriaNode | string, isNamed: boolean): (Control | string)[] {
  if (typeof node === "string") return isNamed ? [] : [brief(node, MOST_CHARACTERS.text)];
  const { role, children = [] } = node;
  if (isControl(node)) return [controlOf(node), ...children.flatMap((child) => partsOf(child, true))];
  if (children.length > 0) return children.flatMap((child) => partsOf(child, isNamed));
  return partsOf((role === "heading" ? "# " : "") + (node.text ?? node.name ?? ""), isNamed);
}

/** A control shows its number only where its name doesn't tell it from the others. */
export function snapshotOf(tree: AriaNode[]): { text: string; controls: Control[] } {
  const allParts = tree.flatMap((node) => partsOf(node, false)).filter(Boolean);
  // A field's label would only say its name again.
  const parts = allParts.filter((part, place) => typeof part !== "string" || part !== Object(allParts[place + 1]).name);
  const controls = parts.filter((part) => typeof part !== "string");
  const byName = grouped(controls, ({ name }) => name.toLowerCase());
  let text = "";
  let number = 0;
  for (const [place, part] of parts.entries()) {
    if (typeof part === "string") {
      text += `\n${part}`;
      continue;
    }
    const { role, name, detail } = part;
    const isUnique = name !== "" && byName.get(name.toLowerCase())?.length === 1;
    number++;
    const follows = !FIELDS.includes(role) && Object(parts[place - 1]).role === role;
    text += `${follows ? " |" : `\n${role}`} ${isUnique ? name : `[${number}] ${name}`.trim()}${detail}`;
  }
  return { text: text.trim(), controls };
}
