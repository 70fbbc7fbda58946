// The parts of a view that several clients build alike. tests/support/clients.py describes the fields.

export function describePause({ id, reason, message, toolCallId, responseSchema, metadata }, ui) {
  return { id, reason, message, toolCallId, responseSchema, metadata, ui };
}

/** Cuts an `AbstractAgent` back to its last user message, which gets `content` if that is given. */
export function rewind(agent, content) {
  const at = agent.messages.findLastIndex((message) => message.role === "user");
  agent.setMessages([...agent.messages.slice(0, at), { ...agent.messages[at], ...(content && { content }) }]);
}

/** The view of an `AbstractAgent`, which is what both HttpAgent and CopilotKit render from. */
export function describeAgent({ messages, state }) {
  const own = messages.filter((message) => message.role === "assistant" && !message.subagentRunId);
  const resultsOf = (call) => messages.filter((message) => message.toolCallId === call.id);
  return {
    texts: own.map((message) => message.content).filter(Boolean),
    calls: own
      .flatMap((message) => message.toolCalls ?? [])
      .map((call) => ({ id: call.id, ...call.function, results: resultsOf(call).map((result) => result.content) })),
    messages,
    state,
  };
}

/** Pair the open pauses with their answers, as AG-UI resume entries. */
export function resumeEntries(pauses, answers) {
  if (pauses.length !== answers.length) throw new Error(`${answers.length} answers for ${pauses.length} pauses`);
  return pauses.map((pause, index) => ({ interruptId: pause.id, ...answers[index] }));
}
