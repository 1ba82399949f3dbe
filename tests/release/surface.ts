// All that a program may name: exports, commands, flags with their values, and recipe keys with theirs.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { execa } from "execa";

function keysIn(schema, path) {
  const method = schema.properties?.method?.const;
  const own = method ? `${path}(${method})` : path;
  const fallback = schema.default === undefined || schema.properties ? [] : [JSON.stringify(schema.default)];
  return [
    ...(schema.enum ?? []).map((value) => `${own} = ${value}`),
    ...fallback.map((value) => `${own} by default ${value}`),
    ...Object.entries(schema.properties ?? {}).flatMap(([key, inner]) => [
      `${own}.${key}`,
      ...keysIn(inner, `${own}.${key}`),
    ]),
    ...[schema.items ?? [], schema.anyOf ?? [], schema.oneOf ?? []].flat().flatMap((inner) => keysIn(inner, own)),
  ];
}

export async function surfaceOf(checkout) {
  const library = await import(pathToFileURL(join(checkout, "dist/index.js")).href);
  const help = async (...command) =>
    (await execa(process.execPath, [join(checkout, "dist/cli/main.js"), ...command, "--help"])).stdout;
  const commands = (await help()).split("Commands:")[1].match(/(?<=^ {2})(?!help)[a-z-]+/gm);
  const flags = [];
  for (const command of commands) {
    const text = await help(command);
    flags.push(text.split("\n")[0].replace("Usage: ", ""));
    for (const [entry, flag] of text.matchAll(/^ {2}(--[a-z-]+(?: <)?).*(?:\n {4,}.*)*/gm)) {
      const choices = entry.match(/(?<=choices:).*/s)?.[0].match(/"[^"]+"/g) ?? [];
      flags.push(
        ...["", ...new Set(choices)].map((choice) => `${command} ${flag.replace("<", "VALUE")} ${choice}`.trim()),
      );
    }
  }
  return { exports: Object.keys(library), commands, flags, recipeKeys: keysIn(library.recipeJsonSchema(), "recipe") };
}
