// node sign-in.mjs URL PACKAGE PERSON TOOL [DIRECTORY]
//
// Connects with no credentials, lets the official client sign PERSON in, and calls TOOL. PACKAGE is "sdk"
// or its successor, "client". Given the provider's DIRECTORY, it then takes PERSON out of their groups there, and
// lists tools until there are none.

import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const [url, sdk, person, tool, directory] = process.argv.slice(2);
const CALLBACK = "http://127.0.0.1/callback";

const modules =
  sdk === "sdk" ? ["sdk/client/index.js", "sdk/client/streamableHttp.js", "sdk/client/auth.js"] : ["client"];
const loaded = await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)));
const { Client, StreamableHTTPClientTransport, UnauthorizedError } = Object.assign({}, ...loaded);

// Follows redirects and consents as a browser's user would. Returns the query of the last redirect, which it does
// not visit.
async function browse(address) {
  const cookies = new Map([["user", person]]);
  let form;
  signIns++;
  while (!address.href.startsWith(CALLBACK)) {
    const cookie = [...cookies].map((pair) => pair.join("=")).join("; ");
    const response = await fetch(address, { redirect: "manual", headers: { cookie }, ...form });
    for (const line of response.headers.getSetCookie()) cookies.set(...line.split(";")[0].split("="));
    const page = await response.text();
    const request = /name="request" value="([^"]+)"/.exec(page)?.[1];
    if (!request && !response.headers.has("location")) throw new Error(page);
    form = request && { method: "POST", body: new URLSearchParams({ request, choice: "allow" }) };
    address = new URL(request ? "consent" : response.headers.get("location"), address);
  }
  return address.searchParams;
}

let signIns = 0;
const kept = {};
const keep = (name) => (value) => {
  kept[name] = value;
};
const authProvider = {
  redirectUrl: CALLBACK,
  clientMetadata: { redirect_uris: [CALLBACK], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: keep("client"),
  tokens: () => kept.tokens,
  saveTokens: keep("tokens"),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: keep("verifier"),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: keep("discovery"),
  redirectToAuthorization: async (address) => keep("callback")(await browse(address)),
};
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const newClient = () =>
  new Client({ name: "interop", version: "1.0.0" }, { versionNegotiation: { mode: "auto" } });

const first = newTransport();
const refusal = await newClient()
  .connect(first)
  .catch((error) => error);
if (!(refusal instanceof UnauthorizedError)) throw refusal ?? new Error("it got in without signing in");
await first.finishAuth(sdk === "sdk" ? kept.callback.get("code") : kept.callback);

const client = newClient();
await client.connect(newTransport());
const tools = (await client.listTools()).tools.map(({ name }) => name);
const result = await client.callTool({ name: tool, arguments: {} });
if (directory) {
  writeFileSync(directory, JSON.stringify({ [person]: [] }));
  // A toolset with nothing in it for this person is like one that does not exist.
  const noToolset = (error) => (error.code === -32602 ? { tools: [] } : Promise.reject(error));
  while ((await client.listTools({}, { cacheMode: "bypass" }).catch(noToolset)).tools.length) {
    await sleep(200);
  }
}
await client.close();
console.log(JSON.stringify({ tools, result, signIns }));
