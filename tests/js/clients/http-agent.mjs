// The reference client. It has no UI and runs no tools, so this is the least that an app adds to it.
import { randomUUID } from "node:crypto";
import { HttpAgent } from "@ag-ui/client";
import { describeAgent, describePause, resumeEntries, rewind } from "./views.mjs";

export function connect(session) {
  const { url, headers, threadId, fetch, options } = session;
  const agent = new HttpAgent({ url, headers, threadId, fetch, ...options });
  const tools = session.tools.map(({ name, parameters }) => ({ name, description: name, parameters }));

  async function run(resume) {
    let outcome;
    await agent.runAgent(
      { tools, resume },
      {
        onRunFinishedEvent: ({ event }) => void (outcome = event.outcome),
        onRunErrorEvent: ({ event }) => session.fail(event.message, event.code),
      },
    );
    const unanswered = describeAgent(agent).calls.filter((call) => !call.results.length);
    if (outcome?.type === "interrupt") {
      await runTools(unanswered.filter((call) => !outcome.interrupts.some((pause) => pause.toolCallId === call.id)));
    } else if (outcome?.pendingToolCallIds?.length) {
      await runTools(unanswered.filter((call) => outcome.pendingToolCallIds.includes(call.id)));
      await run();
    }
  }

  async function runTools(calls) {
    for (const call of calls) {
      const tool = session.tools.find(({ name }) => name === call.name);
      if (!tool) continue;
      const result = await session.handler(tool)(JSON.parse(call.arguments || "{}")).then(
        (value) => ({ content: JSON.stringify(value) }),
        ({ message }) => ({ content: message, error: message }),
      );
      agent.addMessage({ id: randomUUID(), role: "tool", toolCallId: call.id, ...result });
    }
  }

  function send(content) {
    agent.addMessage({ id: randomUUID(), role: "user", content });
    return run();
  }

  return {
    send,
    again(content) {
      rewind(agent, content);
      return run();
    },
    sendAnyway(content) {
      agent.pendingInterrupts = [];
      return send(content);
    },
    answer: (answers) => run(resumeEntries(agent.pendingInterrupts, answers)),
    stop: () => agent.abortRun(),
    busy: () => agent.isRunning,
    view: () => ({ ...describeAgent(agent), pauses: agent.pendingInterrupts.map((pause) => describePause(pause, "list")) }),
    close: () => agent.abortRun(),
  };
}
