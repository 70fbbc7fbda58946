// CopilotKit's hooks under jsdom, through its Node runtime, which can front any AG-UI server. With the option
// `direct` they use our /copilotkit routes in its place.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { HttpAgent } from "@ag-ui/client";
import { CopilotRuntime } from "@copilotkit/runtime/v2";
import { createCopilotNodeListener } from "@copilotkit/runtime/v2/node";
import { installDom } from "./sandbox.mjs";
import { toZod } from "./schemas.mjs";
import { until } from "./session.mjs";
import { describeAgent, describePause, resumeEntries, rewind } from "./views.mjs";

await installDom();
const { createElement } = await import("react");
const { createRoot } = await import("react-dom/client");
const { CopilotKitContext, CopilotKitCoreReact } = await import("@copilotkit/react-core/v2/context");
const { useAgent, useFrontendTools, useInterrupt, useThreads } = await import("@copilotkit/react-core/v2/headless");

async function startRuntime({ url, fetch }) {
  const runtime = new CopilotRuntime({ agents: { default: new HttpAgent({ url, fetch }) } });
  const server = createServer(createCopilotNodeListener({ runtime, basePath: "/api" }));
  server.keepAliveTimeout = 0; // never close a connection just as the page reuses it
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => server.close().closeAllConnections();
  return { runtimeUrl: `http://127.0.0.1:${server.address().port}/api`, agentId: "default", close };
}

// CopilotKit takes no fetch, so a header says which session is to record a stream.
const sessions = new Map();
const plainFetch = fetch;
globalThis.fetch = (url, init) => {
  const headers = new Headers(init?.headers);
  const session = sessions.get(headers.get("x-session"));
  headers.delete("x-session");
  return session && /\/(run|connect)$/.test(url) ? session.fetch(url, { ...init, headers }) : plainFetch(url, init);
};

function ourRoutes(session) {
  const [, base, agentId] = session.url.match(/(.*)\/agents\/([^/]+)$/);
  const id = randomUUID();
  sessions.set(id, session);
  session.headers = { ...session.headers, "x-session": id };
  return { runtimeUrl: `${base}/copilotkit`, agentId, close: () => sessions.delete(id) };
}

export async function connect(session) {
  const { direct, threadsPerPage, includeArchived, ...options } = session.options;
  const { runtimeUrl, agentId, close } = direct ? ourRoutes(session) : await startRuntime(session);
  const copilotkit = new CopilotKitCoreReact({ runtimeUrl, headers: session.headers, ...options });
  copilotkit.subscribe({ onError: ({ error, context }) => session.fail(error.message, context?.runtimeErrorCode) });
  await until(() => copilotkit.getAgent(agentId), "CopilotKit to list its runtime's agents");

  const tools = session.tools.map((tool) => ({
    name: tool.name,
    description: tool.name,
    parameters: toZod(tool.parameters),
    handler: session.handler(tool),
  }));
  let agent, card, listing;
  function App() {
    agent = useAgent({ agentId }).agent;
    listing = useThreads({ agentId, includeArchived, limit: threadsPerPage, enabled: Boolean(threadsPerPage) });
    useFrontendTools(tools);
    card = useInterrupt({ agentId, renderInChat: false, render: (props) => createElement(Card, props) });
    return card;
  }
  const Card = () => null;
  const root = createRoot(document.createElement("div"));
  const value = { copilotkit, executingToolCallIds: new Set() };
  root.render(createElement(CopilotKitContext.Provider, { value }, createElement(App)));
  await until(() => agent, "the first render");
  agent.threadId = session.threadId;

  const shown = () => card?.props.interrupts ?? [];
  function send(content) {
    agent.addMessage({ id: randomUUID(), role: "user", content });
    return copilotkit.runAgent({ agent });
  }

  return {
    send,
    again(content) {
      rewind(agent, content);
      return copilotkit.runAgent({ agent });
    },
    sendAnyway(content) {
      agent.pendingInterrupts = [];
      return send(content);
    },
    async answer(answers) {
      for (const { interruptId, status, payload } of resumeEntries(shown(), answers)) {
        await (status === "cancelled" ? card.props.cancel(interruptId) : card.props.resolve(payload, interruptId));
      }
    },
    restore: () => copilotkit.connectAgent({ agent }),
    moreThreads: () => listing.fetchMoreThreads(),
    changeThread: (action, ...args) => listing[`${action}Thread`](...args),
    stop: () => copilotkit.stopAgent({ agent }),
    busy: () => agent.isRunning || listing.isLoading || listing.isFetchingMoreThreads,
    view: () => ({
      ...describeAgent(agent),
      pauses: shown().map((pause) => describePause(pause, "useInterrupt")),
      threads: listing.threads,
    }),
    close() {
      root.unmount();
      close();
    },
  };
}
