// The proxy variables, as pip, curl and Hugging Face's own tools read them.
import { BlockList, isIP } from "node:net";
import { InputError } from "../errors.js";

function setVariable(name: string): string | undefined {
  return [name.toLowerCase(), name].find((spelling) => process.env[spelling]);
}

function proxyIn(name: string): string {
  const variable = setVariable(name);
  if (!variable) return "";
  const written = process.env[variable] ?? "";
  const address = written.includes("://") ? written : `http://${written}`;
  // undici always leaves a host's name to a SOCKS proxy, which is what the "h" asks for.
  if (/^(https?|socks5h?):/i.test(address) && URL.canParse(address)) return address.replace(/^socks5h/i, "socks5");
  // The value may hold a password, so it isn't shown.
  throw new InputError(`${variable} isn't a proxy's address. Write it as http://HOST:PORT, or unset it.`);
}

/** Whether an entry of NO_PROXY, such as `::1` or `10.0.0.0/8`, is an address or a range that holds `address`. */
function holds(entry: string, address: string): boolean {
  const [start = "", bits] = entry.split("/");
  const [family, most] = isIP(address) === 6 ? (["ipv6", 128] as const) : (["ipv4", 32] as const);
  const prefix = Number(bits ?? most);
  if (!isIP(address) || isIP(start) !== isIP(address) || !(prefix >= 0 && prefix <= most)) return false;
  const range = new BlockList();
  range.addSubnet(start, prefix, family);
  return range.check(address, family);
}

/** For undici, which compares only names: the server is named outright where NO_PROXY has it in a range. */
export function proxySettings(server: string): { httpProxy: string; httpsProxy: string; noProxy: string } {
  const { hostname } = new URL(server);
  const entries = (process.env.no_proxy || process.env.NO_PROXY || "").split(/[,\s]+/);
  const isInRange = entries.some((entry) => holds(entry, hostname.replace(/^\[|\]$/g, "")));
  return {
    httpProxy: proxyIn("HTTP_PROXY"),
    httpsProxy: proxyIn("HTTPS_PROXY"),
    noProxy: entries.includes("*") ? "*" : [...entries, ...(isInRange ? [hostname] : [])].join(),
  };
}

/** To end the message of a request that failed on its way, with a space before it. */
export function proxyAdvice(server: string): string {
  const variable = (server.startsWith("https:") && setVariable("HTTPS_PROXY")) || setVariable("HTTP_PROXY");
  return variable
    ? ` Requests go through the proxy in ${variable}, unless NO_PROXY names ${new URL(server).hostname}.`
    : "";
}
