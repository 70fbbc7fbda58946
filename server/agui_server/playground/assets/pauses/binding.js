// Whose pause an interrupt is. Its binding decides that, never its `reason`.

const KINDS = new Set(["tool-approval", "client-tool-execution", "question", "limit", "generic"]);

/** The binding, or null if there is none that this page understands. */
export function readBinding({ id, metadata }) {
  const binding = metadata?.["agui:binding"];
  return binding?.v === 1 && binding.interruptId === id && KINDS.has(binding.kind) ? binding : null;
}
