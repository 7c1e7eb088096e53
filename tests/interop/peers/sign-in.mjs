// node sign-in.mjs URL PACKAGE PERSON TOOL
//
// Connects with no credentials, lets the official client sign PERSON in, and calls TOOL. PACKAGE is "sdk"
// or its successor, "client".

const [url, sdk, person, tool] = process.argv.slice(2);
const CALLBACK = "http://127.0.0.1/callback";

const modules =
  sdk === "sdk" ? ["sdk/client/index.js", "sdk/client/streamableHttp.js", "sdk/client/auth.js"] : ["client"];
const loaded = await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)));
const { Client, StreamableHTTPClientTransport, UnauthorizedError } = Object.assign({}, ...loaded);

// Follows redirects as a browser would, and returns the query of the last, which it does not visit.
async function browse(address) {
  const cookies = new Map([["user", person]]);
  while (!address.href.startsWith(CALLBACK)) {
    const cookie = [...cookies].map((pair) => pair.join("=")).join("; ");
    const response = await fetch(address, { redirect: "manual", headers: { cookie } });
    if (!response.headers.has("location")) throw new Error(await response.text());
    for (const line of response.headers.getSetCookie()) cookies.set(...line.split(";")[0].split("="));
    address = new URL(response.headers.get("location"), address);
  }
  return address.searchParams;
}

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
await client.close();
console.log(JSON.stringify({ tools, result }));
