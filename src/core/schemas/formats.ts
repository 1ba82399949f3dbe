// What a string of each format may be. llguidance's own formats admit 29 February of any year, a 60th second and an
// address with no dot, so these take their place. Each is within what zod, Pydantic and Ajv accept, and has bounded
// parts, so that a small model can't get lost in one.

import { mapValues, range } from "es-toolkit";
import { z } from "zod";

const unanchored = ({ source }: RegExp): string => `(?:${source.slice(1, -1)})`;

const DATE = `(?!0000)${unanchored(z.regexes.date)}`;
const CLOCK = "(?:[01]\\d|2[0-3]):[0-5]\\d";
const TIME = `${CLOCK}:[0-5]\\d(?:\\.\\d{1,9})?(?:Z|[+-]${CLOCK})`;
const amounts = (units: string): string => [...units].map((unit) => `(?:\\d{1,5}${unit})?`).join("");

const HEX = "[0-9a-fA-F]";
const uuid = (version: string, variant: string): string =>
  `${HEX}{8}-${HEX}{4}-${version}${HEX}{3}-${variant}${HEX}{3}-${HEX}{12}`;

const IPV4 = unanchored(z.regexes.ipv4);
const IPV6 = unanchored(z.regexes.ipv6);
const IPV4_RANGE = unanchored(z.regexes.cidrv4);
const IPV6_RANGE = unanchored(z.regexes.cidrv6);

const HYPHENATED = "(?:-[a-zA-Z0-9]{1,15}){0,2}";
const SUBDOMAIN = `(?:[a-zA-Z0-9]{1,30}${HYPHENATED}\\.)`;
/** A URL parser takes a host whose last label is a number for an address. */
const HOST = `${SUBDOMAIN}{0,4}[a-zA-Z][a-zA-Z0-9]{0,29}${HYPHENATED}`;
const MAILBOX = "[\\w'+-]{1,32}";
const ESCAPED = `%${HEX}{2}`;
const URI_TEXT = `(?:[\\w.~!$&'()*+,;=:@/?-]|${ESCAPED})`;
const AUTHORITY = `(?:(?:[\\w.~:-]|${ESCAPED}){1,64}@)?(?:${HOST}|${IPV4})(?::(?:[1-5]?\\d{1,4}|6[0-4]\\d{3}))?`;
const WITH_HOST = `[a-z][a-z0-9+.-]{0,23}://${AUTHORITY}(?:[/?]${URI_TEXT}*)?`;
const WITHOUT_HOST = `(?:file:///|(?:mailto|tel|urn|data):[\\w+])${URI_TEXT}*`;

const FORMATS: Record<string, string> = {
  date: DATE,
  time: TIME,
  "date-time": `${DATE}T${TIME}`,
  duration: `P(?:\\d{1,5}W|(?=.)${amounts("YMD")}(?:T(?=.)${amounts("HMS")})?)`,
  email: `${MAILBOX}(?:\\.${MAILBOX}){0,2}@${SUBDOMAIN}{1,4}[a-zA-Z]{2,24}`,
  hostname: HOST,
  uri: `(?:${WITH_HOST}|${WITHOUT_HOST})(?:#${URI_TEXT}*)?`,
  ipv4: IPV4,
  ipv6: IPV6,
  uuid: uuid(HEX, HEX),
  // The rest are Pydantic's own names.
  ...Object.fromEntries(range(1, 9).map((version) => [`uuid${version}`, uuid(String(version), "[89abAB]")])),
  ipvanyaddress: `(?:${IPV4}|${IPV6})`,
  ipv4interface: IPV4_RANGE,
  ipv4network: IPV4_RANGE,
  ipv6interface: IPV6_RANGE,
  ipv6network: IPV6_RANGE,
  base64: "(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?",
  fraction: "-?\\d{1,20}(?:/[1-9]\\d{0,19})?",
};

export const FORMAT_PATTERNS = new Map<unknown, string>(Object.entries(mapValues(FORMATS, (body) => `^${body}$`)));
