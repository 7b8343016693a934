// An agent on the official TypeScript client: `agent.mjs URL ISSUER CLIENT legacy|tasks`.
// It answers each line of standard input, as `../README.md` says.
import { createInterface } from 'node:readline';
import { Client, ClientCredentialsProvider, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { TasksClientExtension } from '@modelcontextprotocol/client/ext/tasks';

const [url, expectedIssuer, clientId, mode] = process.argv.slice(2);
const tasks = mode === 'tasks' ? new TasksClientExtension() : undefined;
const options = tasks ? { extensions: [tasks], versionNegotiation: { mode: 'auto' } } : {};
const client = new Client({ name: 'typescript-agent', version: '1' }, options);
const authProvider = new ClientCredentialsProvider({ clientId, clientSecret: 'test', expectedIssuer });
await client.connect(new StreamableHTTPClientTransport(new URL(url), { authProvider }));
// From then on, the client holds each result against its tool's output schema.
const { tools } = await client.listTools();
console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion(), tools: tools.map((it) => it.name) }));

async function obey({ task, ...call }) {
  if (task) return (await tasks.waitFor(task, { pollIntervalMs: 50 })).result;
  if (!tasks) return client.callTool(call);
  const outcome = await tasks.callTool(call);
  return outcome.task ?? outcome.result;
}

for await (const line of createInterface({ input: process.stdin })) {
  const answer = (call) => obey(call).catch((error) => ({ error: String(error) }));
  console.log(JSON.stringify(await Promise.all(JSON.parse(line).map(answer))));
}
await client.close();
