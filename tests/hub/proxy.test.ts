import { expect, test, vi } from "vitest";
import { upload } from "../../src/hub/upload.js";
import { reflectorSettings, reflectRemotely } from "../../src/learn/reflection/reflector.js";
import { proxySettings } from "../../src/support/network/proxy.js";
import { mockEndpoint } from "../helpers/mock-endpoint.js";
import { mockHub } from "../helpers/mock-hub.js";
import { clearNetworkVariables, mockProxy } from "../helpers/mock-server.js";
import { mockUploads } from "../helpers/mock-uploads.js";
import { dataset, failureOf, watchedJob } from "./helpers.js";

const FILES = { "a.csv": "a" };

function reflect(endpoint) {
  const settings = reflectorSettings.parse({ endpoint: { ...endpoint, retries: 0 } });
  return reflectRemotely(["Hello"], settings, settings.endpoint, watchedJob());
}

test.each([
  ["HTTP_PROXY", (url) => url, undefined],
  ["http_proxy", (url) => url.replace("http://", ""), undefined],
  ["HTTP_PROXY", (url) => url.replace("//", "//me:p%40ss@"), `Basic ${btoa("me:p@ss")}`],
])("every request to the Hub goes through %s", async (variable, spell, login) => {
  const hub = await mockHub("org/set", FILES);
  const proxy = await mockProxy(hub.url);
  vi.stubEnv(variable, spell(proxy.url));
  expect(await dataset("/a.csv")).toHaveLength(1);
  expect(proxy.requests.map((request) => request.login)).toEqual([login, login, login]);
  expect(hub.requests).toHaveLength(3);
});

test("uploads and reflections go through it too", async () => {
  const [hub, mock] = [await mockUploads("lab/chain"), await mockEndpoint(() => "Hi")];
  const [toHub, toEndpoint] = [await mockProxy(hub.url), await mockProxy(mock.endpoint.url)];
  vi.stubEnv("HTTP_PROXY", toHub.url);
  await upload("lab/chain", { "README.md": "Hello" }, false, watchedJob());
  expect([String(hub.files["README.md"]), toHub.requests.length]).toEqual(["Hello", hub.requests.length]);
  vi.stubEnv("HTTP_PROXY", toEndpoint.url);
  expect([(await reflect(mock.endpoint)).replies, toEndpoint.requests.length]).toEqual([["Hi"], 1]);
});

test.each(["127.0.0.1", "localhost, 127.0.0.1", "localhost,127.0.0.0/8,::1", "*", "localhost,*"])(
  "with NO_PROXY=%s, loopback is reached directly",
  async (value) => {
    const [hub, mock] = [await mockHub("org/set", FILES), await mockEndpoint(() => "Hi")];
    const proxy = await mockProxy(hub.url);
    vi.stubEnv("HTTP_PROXY", proxy.url);
    vi.stubEnv("NO_PROXY", value);
    expect([(await dataset("/a.csv")).length, (await reflect(mock.endpoint)).replies]).toEqual([1, ["Hi"]]);
    expect(proxy.requests).toEqual([]);
  },
);

test("an address is exempt only if a range in NO_PROXY holds it", () => {
  clearNetworkVariables();
  vi.stubEnv("NO_PROXY", "127.0.0.0/30,::1,127.0.0.9/99");
  const isNamed = (host) => proxySettings(`http://${host}:8000`).noProxy.split(",").includes(host);
  expect(["127.0.0.3", "127.0.0.9", "[::1]", "localhost"].map(isNamed)).toEqual([true, false, true, false]);
});

test("HTTPS is tunnelled, with no key in sight, and a refusal names the variable but not its password", async () => {
  clearNetworkVariables();
  const mock = await mockEndpoint(() => "Hi");
  const proxy = await mockProxy(mock.endpoint.url);
  vi.stubEnv("HTTPS_PROXY", proxy.url.replace("//", "//me:secret@"));
  const url = mock.endpoint.url.replace("http:", "https:");
  const { message } = await failureOf(reflect({ ...mock.endpoint, url }));
  expect(message).toMatch(/403.*proxy in HTTPS_PROXY, unless NO_PROXY names 127.0.0.1/);
  expect(message).not.toContain("secret");
  expect(proxy.requests).toMatchObject([{ method: "CONNECT", url: new URL(url).host, authorization: undefined }]);
});

test("a value that is no proxy's address is refused by name", async () => {
  await mockHub("org/set", FILES);
  vi.stubEnv("https_proxy", "http://me:secret@:port");
  await expect(dataset("/a.csv")).rejects.toThrow(
    /^https_proxy isn't a proxy's address. Write it as http:\/\/HOST:PORT/,
  );
});
