// CopilotKit's hooks under jsdom, through its runtime: hooks -> CopilotRuntime -> HttpAgent -> the server.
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
const { useAgent, useFrontendTools, useInterrupt } = await import("@copilotkit/react-core/v2/headless");

async function startRuntime({ url, fetch }) {
  const runtime = new CopilotRuntime({ agents: { default: new HttpAgent({ url, fetch }) } });
  const server = createServer(createCopilotNodeListener({ runtime, basePath: "/api" }));
  server.keepAliveTimeout = 0; // never close a connection just as the page reuses it
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

export async function connect(session) {
  const runtime = await startRuntime(session);
  const copilotkit = new CopilotKitCoreReact({
    runtimeUrl: `http://127.0.0.1:${runtime.address().port}/api`,
    runtimeTransport: "rest",
    headers: session.headers,
    ...session.options,
  });
  copilotkit.subscribe({ onError: ({ error, context }) => session.fail(error.message, context?.runtimeErrorCode) });
  await until(() => copilotkit.getAgent("default"), "CopilotKit to list its runtime's agents");

  const tools = session.tools.map((tool) => ({
    name: tool.name,
    description: tool.name,
    parameters: toZod(tool.parameters),
    handler: session.handler(tool),
  }));
  let agent, card;
  function App() {
    agent = useAgent().agent;
    useFrontendTools(tools);
    card = useInterrupt({ renderInChat: false, render: (props) => createElement(Card, props) });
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
    stop: () => copilotkit.stopAgent({ agent }),
    busy: () => agent.isRunning,
    view: () => ({ ...describeAgent(agent), pauses: shown().map((pause) => describePause(pause, "useInterrupt")) }),
    close() {
      root.unmount();
      runtime.close();
      runtime.closeAllConnections();
    },
  };
}
