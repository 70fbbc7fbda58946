// Plays streams to an unmodified HttpAgent. Reads [{body, messages?, state?}] and writes [{error, messages, state}].
import { readFileSync } from "node:fs";
import { HttpAgent } from "@ag-ui/client";

console.warn = console.error = () => {};

async function play({ body, messages = [], state = {} }) {
  const agent = new HttpAgent({
    url: "http://127.0.0.1/unused",
    threadId: "thread",
    initialMessages: messages,
    initialState: state,
    fetch: async () => new Response(Buffer.from(body, "base64"), { headers: { "content-type": "text/event-stream" } }),
  });
  let error = null;
  try {
    await agent.runAgent({ runId: "run" });
  } catch (thrown) {
    error = String(thrown?.message ?? thrown).slice(0, 300);
  }
  return { error, messages: agent.messages, state: agent.state };
}

const verdicts = [];
for (const stream of JSON.parse(readFileSync(0, "utf8"))) verdicts.push(await play(stream));
process.stdout.write(JSON.stringify(verdicts));
