// assistant-ui's AG-UI runtime under jsdom: its built-in tool approval where that can carry the answer, else its hooks.
import { HttpAgent } from "@ag-ui/client";
import { installDom } from "./sandbox.mjs";
import { until } from "./session.mjs";
import { describePause, resumeEntries } from "./views.mjs";

await installDom();
const { createElement } = await import("react");
const { createRoot } = await import("react-dom/client");
const { AssistantRuntimeProvider, useAssistantTool } = await import("@assistant-ui/react");
const { useAgUiInterrupts, useAgUiRuntime, useAgUiState, useAgUiSteerAway, useAgUiSubmitInterruptResponses } =
  await import("@assistant-ui/react-ag-ui");

function isYesOrNo({ payload }) {
  const { approved, reason: _, ...rest } = payload ?? {};
  return typeof approved === "boolean" && Object.keys(rest).length === 0;
}

function Tool({ tool }) {
  useAssistantTool(tool);
  return null;
}

export async function connect(session) {
  const { url, headers, threadId, fetch, options } = session;
  const agent = new HttpAgent({ url, headers, threadId, fetch });
  const tools = session.tools.map((tool) => ({
    toolName: tool.name,
    description: tool.name,
    parameters: tool.parameters,
    execute: session.handler(tool),
  }));
  let runtime, hooks;
  function Hooks() {
    hooks = {
      interrupts: useAgUiInterrupts(),
      submit: useAgUiSubmitInterruptResponses(),
      steerAway: useAgUiSteerAway(),
      state: useAgUiState(),
    };
    return tools.map((tool) => createElement(Tool, { tool, key: tool.toolName }));
  }
  function App() {
    runtime = useAgUiRuntime({ agent, onError: (error) => session.fail(error.message, error.code), ...options });
    return createElement(AssistantRuntimeProvider, { runtime }, createElement(Hooks));
  }
  const root = createRoot(document.createElement("div"));
  root.render(createElement(App));
  await until(() => hooks, "the first render");

  const messages = () => runtime.thread.getState().messages;

  /** The tool-call part that shows Allow and Deny buttons for an interrupt. */
  function approvalPart(interruptId) {
    for (const [index, { content }] of messages().entries()) {
      const part = content.find(
        ({ approval }) => approval?.id === interruptId && approval.approved === undefined && !approval.resolution,
      );
      if (part) return runtime.thread.getMessageByIndex(index).getMessagePartByToolCallId(part.toolCallId);
    }
  }

  function view() {
    const parts = messages().flatMap((message) => (message.role === "assistant" ? message.content : []));
    return {
      pauses: hooks.interrupts.map((pause) => describePause(pause, approvalPart(pause.id) ? "approval" : "hook")),
      texts: parts.filter((part) => part.type === "text" && part.text).map((part) => part.text),
      calls: parts
        .filter((part) => part.type === "tool-call")
        .map(({ toolCallId, toolName, argsText, result }) => ({
          id: toolCallId,
          name: toolName,
          arguments: argsText,
          results: result === undefined ? [] : [typeof result === "string" ? result : JSON.stringify(result)],
        })),
      messages: messages(),
      state: hooks.state,
    };
  }

  return {
    send: (text) => runtime.thread.append(text),
    again(text) {
      const at = messages().findLastIndex((message) => message.role === "user");
      if (!text) return runtime.thread.getMessageByIndex(at + 1).reload();
      const { composer } = runtime.thread.getMessageByIndex(at);
      composer.beginEdit();
      composer.setText(text);
      return composer.send();
    },
    sendAnyway(text) {
      if (!hooks.interrupts.length) agent.pendingInterrupts = [];
      return hooks.steerAway(text);
    },
    async answer(answers) {
      const entries = resumeEntries(hooks.interrupts, answers);
      if (!entries.every((entry) => isYesOrNo(entry) && approvalPart(entry.interruptId))) return hooks.submit(entries);
      for (const { interruptId, payload } of entries) await approvalPart(interruptId).respondToToolApproval(payload);
    },
    stop: () => runtime.thread.cancelRun(),
    busy: () => agent.isRunning || runtime.thread.getState().isRunning,
    view,
    close: () => root.unmount(),
  };
}
