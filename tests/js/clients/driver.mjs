// Holds conversations in one real client for tests/support/clients.py: a JSON command per line in, a reply per line out.
//
//   node driver.mjs <http-agent | tanstack | copilotkit | assistant-ui>
import { createInterface } from "node:readline";
import { format } from "node:util";
import { Session } from "./session.mjs";
import "./sandbox.mjs";

const sessions = new Map();
let warnings = [];
console.log = console.info = console.debug = () => {}; // stdout carries the replies
console.warn = console.error = (...parts) => warnings.push(format(...parts));
// assistant-ui starts runs without awaiting them, so a failed run is also an unhandled rejection.
process.on("unhandledRejection", (reason) => warnings.push(`Unhandled rejection: ${reason?.message ?? reason}`));

const { connect } = await import(`./${process.argv[2]}.mjs`);

async function execute({ chat, action, args = [], wait = true }) {
  if (action === "open") {
    const session = new Session(args[0]);
    session.client = await connect(session);
    sessions.set(chat, session);
  }
  const session = sessions.get(chat);
  if (action === "close") {
    sessions.delete(chat);
    await session.client.close();
    return {};
  }
  if (action === "loseNextReply") session.loseNextReply = true;
  else if (action !== "open" && action !== "look") {
    if (!session.client[action]) throw new Error(`This client has no way to ${action}`);
    session.start(() => session.client[action](...args));
  }
  if (wait) await session.settle();
  const view = { ...session.report(), warnings };
  warnings = [];
  return view;
}

for await (const line of createInterface({ input: process.stdin })) {
  const reply = await execute(JSON.parse(line)).catch((error) => ({ crash: error.stack }));
  process.stdout.write(`${JSON.stringify(reply)}\n`);
}
process.exit(0);
