// The Hub's environment variables, read as huggingface_hub reads them. @huggingface/hub reads none.
import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { InputError } from "../support/errors.js";
import { resolveFrom, userCacheFolder } from "../support/places.js";

export interface Token {
  value: string;
  /** The variable or file that held it. */
  source: string;
  /** True only of a browser login, which Hugging Face's own tools renew whenever they run. */
  hasExpired: boolean;
}

function firstSet(...names: string[]): string | undefined {
  return names.find((name) => process.env[name]?.trim());
}

export function isOn(name: string): boolean {
  return /^(1|true|yes|on)$/i.test(process.env[name] ?? "");
}

/** No shell has expanded `~` or `$NAME` in a value from a Dockerfile, a .env file or a job's settings. */
function pathIn(names: string[], fallback: string): string {
  const path = process.env[firstSet(...names) ?? ""] ?? fallback;
  const expand = (match: string, bare: string, braced: string): string => process.env[bare ?? braced] ?? match;
  return resolveFrom(".", path.replace(/\$(\w+)|\$\{(\w+)\}/g, expand));
}

function hubHome(): string {
  return pathIn(["HF_HOME"], join(userCacheFolder(), "huggingface"));
}

export function hubCacheFolder(): string {
  return pathIn(["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"], join(hubHome(), "hub"));
}

/** The variable that puts the Hub off limits, if one does. */
export function offlineVariable(): string | undefined {
  const name = firstSet("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");
  return name && isOn(name) ? name : undefined;
}

export function hubUrl(): string {
  const url = (process.env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, "");
  if (/^https?:\/\/[^/@]+(\/|$)/i.test(url) && URL.canParse(url)) return url;
  throw new InputError("HF_ENDPOINT must be an address such as https://huggingface.co, with no password in it.");
}

async function storedToken(): Promise<Token> {
  const source = pathIn(["HF_TOKEN_PATH"], join(hubHome(), "token"));
  // In a shared HF_HOME these files may be another user's and unreadable, which mustn't block public models.
  const read = (path: string): Promise<string> => readFile(path, "utf8").catch(() => "");
  const value = (await read(source)).trim();
  const logins = (await read(join(dirname(source), "stored_tokens"))).split(/^\[/m);
  const login = logins.find((section) => section.match(/^hf_token = (\S+)/m)?.[1] === value);
  return { value, source, hasExpired: Number(login?.match(/^expires_at = (\d+)/m)?.[1]) * 1000 < Date.now() };
}

export async function findToken(): Promise<Token | undefined> {
  const variable = firstSet("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
  const token = variable
    ? { value: process.env[variable]?.trim() ?? "", source: variable, hasExpired: false }
    : await storedToken();
  // fetch would refuse such a token too, but would show it in the message.
  if (/[^!-~]/.test(token.value)) {
    throw new InputError(`The token in ${token.source} has a space or a character that no token has. Copy it again.`);
  }
  return token.value ? token : undefined;
}
