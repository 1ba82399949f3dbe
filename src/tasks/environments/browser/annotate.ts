// Adds the ARIA roles and states that an app leaves out, so that its controls reach the accessibility tree.

/** What is used of the DOM. TypeScript's own declarations of it would apply to the whole project. */
interface PageElement {
  parentElement: PageElement | null;
  classList: Iterable<string>;
  dataset: Record<string, string | undefined>;
  /** A label's field. */
  control?: (PageElement & { type: string; checked: boolean; disabled: boolean }) | null;
  matches(selector: string): boolean;
  setAttribute(name: string, value: string): void;
  getBoundingClientRect(): { width: number; height: number };
}
declare const document: {
  querySelectorAll(selector: string): Iterable<PageElement>;
  styleSheets: Iterable<{ href: string | null; cssRules: Iterable<{ selectorText?: string; style?: Style }> }>;
};
declare const location: { origin: string };
declare function getComputedStyle(element: PageElement): Style;
type Style = { cursor: string };

/** Runs in the page, so it can use nothing else of this module. Call it before each snapshot. */
export function annotateControls(): void {
  const SWITCH_CLASS = /(?:^|-)(?:switch|checkbox)$/;
  const ON_CLASS = /^(?:[\w-]+-)?(?:active|checked|selected)$|^(?:on|starred|saved|liked|bookmarked)$/;
  const PLAIN = ":is(div, span, label, li, i, a:not([href]), svg):is(:not([role]), [data-annotated])";

  // A cursor is inherited, so a control within another is known by having a rule or a handler of its own.
  const ownPointer = [...document.styleSheets]
    .filter(({ href }) => !href || href.startsWith(`${location.origin}/`))
    .flatMap(({ cssRules }) => [...cssRules])
    .flatMap(({ selectorText, style }) => (style?.cursor === "pointer" && selectorText) || [])
    .concat("[onclick]", "[data-action]", '[style*="pointer"]')
    .join();
  const hasPointer = (element: PageElement | null): boolean =>
    element !== null && getComputedStyle(element).cursor === "pointer";

  function ariaOf(element: PageElement): Record<string, string | boolean> | undefined {
    const classes = [...element.classList];
    const isOn = classes.some((name) => ON_CLASS.test(name));
    if (element.matches("button:is(:not([role], [aria-pressed]), [data-annotated])")) return { "aria-pressed": isOn };
    if (!element.matches(PLAIN)) return undefined;
    const { control } = element;
    if (control) {
      // A label that is drawn as a switch hides its checkbox. Any other only repeats its field.
      const { width, height } = control.getBoundingClientRect();
      if (width * height > 1 || !["checkbox", "radio"].includes(control.type)) return undefined;
      return { role: control.type, "aria-checked": control.checked, "aria-disabled": control.disabled };
    }
    if (!hasPointer(element)) return undefined;
    const isNested = hasPointer(element.parentElement);
    if (isNested && (!element.matches(ownPointer) || element.matches("label *"))) return undefined;
    if (classes.some((name) => SWITCH_CLASS.test(name)) && !element.matches(":has(input)"))
      return { role: "switch", "aria-checked": isOn };
    // Playwright folds an element with no role into its parent, and drops its cursor. A group keeps both.
    return { role: isNested || isOn ? "button" : "group", "aria-pressed": isOn };
  }

  for (const element of document.querySelectorAll("body *")) {
    const aria = ariaOf(element);
    if (!aria) continue;
    element.dataset.annotated = "";
    for (const [name, value] of Object.entries(aria)) element.setAttribute(name, String(value));
  }
}
