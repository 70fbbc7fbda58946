// Drives the AI SDK's `Chat`, which `useChat` wraps: one JSON command to a line in, and what the chat holds out.
import { createInterface } from "node:readline";

const line = process.argv[2];
const { Chat } = await import(`ai-sdk-react-${line}`);
const ai = await import(`ai-${line}`);
const chats = new Map();

function open({ id, api, headers, body, messages, outputs = {} }) {
  const session = { requests: [], toolRuns: [], errors: [], data: [] };
  const counted = (url, init) => {
    session.requests.push(init?.body ? JSON.parse(init.body) : null);
    if (session.requests.length > 25) throw new Error("the client is in a loop");
    return fetch(url, init);
  };
  session.chat = new Chat({
    id,
    messages,
    transport: new ai.DefaultChatTransport({ api, headers, body, fetch: counted }),
    sendAutomaticallyWhen: (state) =>
      ai.lastAssistantMessageIsCompleteWithApprovalResponses(state) ||
      ai.lastAssistantMessageIsCompleteWithToolCalls(state),
    onError: (error) => session.errors.push(error.message),
    onData: (part) => session.data.push(part),
    onToolCall: ({ toolCall: { toolName: tool, toolCallId, input } }) => {
      session.toolRuns.push([tool, input]);
      const result = outputs[tool] instanceof Object && "throws" in outputs[tool];
      const given = result ? { state: "output-error", errorText: outputs[tool].throws } : { output: outputs[tool] };
      void session.chat.addToolOutput({ tool, toolCallId, ...given });
    },
  });
  return session;
}

const actions = {
  send: (chat, message) => chat.sendMessage(message ?? undefined),
  regenerate: (chat) => chat.regenerate(),
  rejoin: (chat) => chat.resumeStream(),
  stop: (chat) => chat.stop(),
  look: () => {},
  set: (chat, messages) => void (chat.messages = messages),
  async answer(chat, answers) {
    for (const answer of answers) await chat.addToolApprovalResponse(answer);
  },
};

async function idle(session) {
  for (let seen = -1; seen !== session.requests.length || ["submitted", "streaming"].includes(session.chat.status); ) {
    seen = session.requests.length;
    await new Promise((done) => setTimeout(done, 10));
  }
}

for await (const text of createInterface({ input: process.stdin })) {
  const { tab, action, argument, wait } = JSON.parse(text);
  if (action === "open") chats.set(tab, open(argument));
  const session = chats.get(tab);
  session.errors = [];
  const work = actions[action]?.(session.chat, argument);
  if (wait) await Promise.resolve(work).then(() => idle(session));
  const { chat, ...seen } = session;
  console.log(JSON.stringify({ ...seen, messages: chat.messages, status: chat.status }));
}
