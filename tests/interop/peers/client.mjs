// Runs the job in the first argument with an official TypeScript client, and prints what it saw.
// The second argument picks the package: "1" is @modelcontextprotocol/sdk, "2" is its successor.

const job = JSON.parse(process.argv[2]);

async function load(generation) {
  const modules =
    generation === "1"
      ? ["sdk/client/index.js", "sdk/client/streamableHttp.js", "sdk/client/stdio.js"]
      : ["client", "client/stdio"];
  const loaded = await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)));
  return Object.assign({}, ...loaded);
}

const { Client, StreamableHTTPClientTransport, StdioClientTransport } = await load(process.argv[3]);

const transport = job.url
  ? new StreamableHTTPClientTransport(new URL(job.url), {
      requestInit: { headers: { Authorization: `Bearer ${job.key}` } },
    })
  : new StdioClientTransport({ command: job.command, args: job.args });
const client = new Client(
  { name: "interop", version: "1.0.0" },
  { versionNegotiation: { mode: job.modern ? "auto" : "legacy" } },
);

await client.connect(transport);
const seen = {
  revision: client.getNegotiatedProtocolVersion?.() ?? transport.protocolVersion,
  tools: (await client.listTools()).tools,
  results: [],
};
for (const call of job.calls) {
  seen.results.push(await client.callTool(call).catch((error) => ({ error: error.code ?? error.message })));
}
await client.close();
console.log(JSON.stringify(seen));
