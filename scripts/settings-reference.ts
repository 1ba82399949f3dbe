import { group } from "d3-array";
import { z } from "zod";
import { recipeJsonSchema } from "../src/recipe/schema.js";
import { serverSettings } from "../src/serve/settings.js";

interface Schema {
  description?: string;
  default?: unknown;
  enum?: string[];
  const?: unknown;
  required?: string[];
  properties?: Record<string, Schema>;
  items?: Schema;
  oneOf?: Schema[];
  anyOf?: Schema[];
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

/** A method's keys, less those that an earlier section has with the same meaning and default. */
function methodSections(methods: Schema[]): string[] {
  return methods.map((method, position) => {
    const entries = Object.entries(method.properties ?? {}).filter(([, setting]) => !setting.properties);
    const homeOf = ([key, setting]: [string, Schema]): Schema | undefined =>
      methods
        .slice(0, position)
        .find(({ properties = {} }) => JSON.stringify(properties[key]) === JSON.stringify(setting));
    const shared = [...group(entries, homeOf)].flatMap(([home, own]) =>
      home ? `As in \`${home.properties?.method?.const}\`: ${own.map(([key]) => `\`${key}\``).join(", ")}.\n` : [],
    );
    const properties = Object.fromEntries(entries.filter((entry) => !homeOf(entry)));
    const groups = Object.entries(method.properties ?? {}).filter(([, setting]) => setting.properties);
    const nested = groups.flatMap((entry) => {
      const [key, setting] = entry;
      const home = homeOf(entry)?.properties?.method?.const;
      if (home) return `It takes \`${key}\` [as \`${home}\` does](#${key}-in-${home}).\n`;
      const title = `\`${key}\` in \`${method.properties?.method?.const}\``;
      return [section(title, setting), ...groupsIn(setting, `${key}.`)].join("\n").replace(/^##/gm, "###");
    });
    return [
      section(`A phase of \`${method.properties?.method?.const}\``, { ...method, properties }),
      ...shared,
      ...nested,
    ].join("\n");
  });
}

function stageSections(stage: Schema): string[] {
  const { environment, episodes = {} } = stage.properties ?? {};
  const kinds = environment?.anyOf?.flatMap(({ oneOf = [] }) => oneOf) ?? [];
  return [
    section("A stage, or without `train` a probe", stage),
    "An [environment's](environments.md) `actor` has the keys of [`reflector.endpoint`](#reflectorendpoint).\n",
    ...[
      section("`episodes`", episodes),
      ...kinds.map((kind) => section(`An \`environment\` of kind \`${kind.properties?.kind?.const}\``, kind)),
    ].map((own) => `#${own}`),
  ];
}

export function settingsReference(): string {
  const recipe: Schema = recipeJsonSchema();
  const methods = recipe.properties?.phases?.items?.oneOf ?? [];
  const writer = methods.find(({ properties }) => properties?.writer)?.properties?.writer;
  const gate = methods[0]?.properties?.gate?.anyOf?.find(({ properties }) => properties);
  const server = z.toJSONSchema(serverSettings, { io: "input" }) as Schema;
  return [
    "# Settings\n\nEvery key of a [recipe](recipes.md), and then those of [a server](#a-server). `npm run generate` writes this page.\n",
    section("Top level", recipe),
    ...groupsIn(recipe, ""),
    section("`documents`", recipe.properties?.documents?.anyOf?.[0] ?? {}),
    ...stageSections(recipe.properties?.stages?.items ?? {}),
    ...methodSections(methods),
    section("`gate`", gate ?? {}),
    section("`writer` in `study`", writer?.anyOf?.[0] ?? {}),
    section("A server", server),
    "`gainchain serve --set` changes these. It also takes [`engine`](#engine), less `kind`, `processes`, `nodes` and `sharding`.\n",
    section("A server's `limits`", server.properties?.limits ?? {}),
  ].join("\n");
}
