// The proxy variables, as pip, curl and Hugging Face's own tools read them.
import { BlockList, isIP } from "node:net";
import { InputError } from "../errors.js";

function definedSpelling(name: string): string | undefined {
  return [name.toLowerCase(), name].find((spelling) => process.env[spelling]);
}

function proxyIn(name: string): string {
  const variable = definedSpelling(name);
  if (!variable) return "";
  const value = process.env[variable] ?? "";
  const address = value.includes("://") ? value : `http://${value}`;
  // undici always leaves a host's name to a SOCKS proxy, which is what the "h" asks for.
  if (/^(https?|socks5h?):/i.test(address) && URL.canParse(address)) return address.replace(/^socks5h/i, "socks5");
  // The value may hold a password, so it isn't shown.
  throw new InputError(`${variable} isn't a proxy's address. Write it as http://HOST:PORT, or unset it.`);
}

/** Whether an entry of NO_PROXY, such as `::1` or `10.0.0.0/8`, is an address or a range that holds `address`. */
function rangeContains(entry: string, address: string): boolean {
  const [start = "", bits] = entry.split("/");
  const family = isIP(address) === 6 ? "ipv6" : "ipv4";
  const maxPrefix = family === "ipv6" ? 128 : 32;
  const prefix = Number(bits ?? maxPrefix);
  if (!isIP(address) || isIP(start) !== isIP(address) || !(prefix >= 0 && prefix <= maxPrefix)) return false;
  const range = new BlockList();
  range.addSubnet(start, prefix, family);
  return range.check(address, family);
}

/** Settings for undici. It compares only host names, so a server within a range of NO_PROXY is added by name. */
export function proxySettings(server: string): { httpProxy: string; httpsProxy: string; noProxy: string } {
  const { hostname } = new URL(server);
  const entries = (process.env.no_proxy || process.env.NO_PROXY || "").split(/[,\s]+/);
  const isInRange = entries.some((entry) => rangeContains(entry, hostname.replace(/^\[|\]$/g, "")));
  return {
    httpProxy: proxyIn("HTTP_PROXY"),
    httpsProxy: proxyIn("HTTPS_PROXY"),
    noProxy: entries.includes("*") ? "*" : [...entries, ...(isInRange ? [hostname] : [])].join(),
  };
}

/** A sentence, with a leading space, to end the message of a failed connection. Empty without a proxy. */
export function proxyAdvice(server: string): string {
  const variable = (server.startsWith("https:") && definedSpelling("HTTPS_PROXY")) || definedSpelling("HTTP_PROXY");
  return variable
    ? ` Requests go through the proxy in ${variable}, unless NO_PROXY names ${new URL(server).hostname}.`
    : "";
}
