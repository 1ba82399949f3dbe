import { recipeJsonSchema } from "../src/recipe/schema.js";

interface Schema {
  description?: string;
  default?: unknown;
  enum?: string[];
  const?: unknown;
  required?: string[];
  properties?: Record<string, Schema>;
  items?: Schema & { oneOf?: Schema[] };
}

function section(title: string, { properties = {}, required = [] }: Schema): string {
  const rows = Object.entries(properties)
    .filter(([key, setting]) => !setting.properties && !key.startsWith("$"))
    .map(([key, setting]) => {
      const shown = setting.default === undefined ? "" : `\`${JSON.stringify(setting.default)}\``;
      const choices = (setting.enum ?? setting.items?.enum)?.map((choice) => `\`${choice}\``).join(", ");
      const meaning = `${setting.description}${choices ? ` Values: ${choices}.` : ""}`;
      return `| \`${key}\` | ${required.includes(key) ? "required" : shown} | ${meaning} |`;
    });
  return [`## ${title}`, "", "| Key | Default | Meaning |", "|---|---|---|", ...rows, ""].join("\n");
}

function groupsIn({ properties = {} }: Schema, prefix: string): string[] {
  return Object.entries(properties)
    .filter(([, setting]) => setting.properties)
    .flatMap(([key, group]) => [section(`\`${prefix}${key}\``, group), ...groupsIn(group, `${prefix}${key}.`)]);
}

export function settingsReference(): string {
  const recipe: Schema = recipeJsonSchema();
  const methods = recipe.properties?.phases?.items?.oneOf ?? [];
  return [
    "# Recipe settings\n\nEvery key of a [recipe](recipes.md). `npm run generate` writes this page from the schema.\n",
    section("Top level", recipe),
    ...groupsIn(recipe, ""),
    ...methods.map((method) => section(`A \`${method.properties?.method?.const}\` phase`, method)),
  ].join("\n");
}
