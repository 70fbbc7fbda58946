// Arranges a thread's flat history as a tree: results and progress inside their call, subagents inside theirs.

import {
  activityEntry,
  asideEntry,
  assistantEntry,
  callEntry,
  noticeEntry,
  subagentEntry,
  userEntry,
} from "./entries.js";

const ASIDE_TITLES = { reasoning: "Reasoning", system: "System", developer: "Developer" };

/** One pass over a thread. `entries` are those of the pass before, whose elements are reused. */
export class Layout {
  entries = new Map();
  #earlier;
  #thread;
  #results = new Map();
  #progress = new Map();
  #calls = new Set();
  /** Calls since the last user message, which may still get their result. */
  #live = new Set();
  #messagesByOwner = new Map();
  #subagentsByCall = new Map();
  #placed = new Set();

  constructor(thread, earlier) {
    this.#thread = thread;
    this.#earlier = earlier;
    const { messages, subagents } = thread.transcript;
    for (const message of messages) {
      if (message.role === "user" && !message.subagentRunId) this.#live.clear();
      if (message.role === "tool") this.#results.set(message.toolCallId, message);
      if (message.activityType === "progress") this.#progress.set(message.content.toolCallId, message.content);
      for (const { id } of message.toolCalls ?? []) {
        this.#calls.add(id);
        this.#live.add(id);
      }
      append(this.#messagesByOwner, undefined, message);
      if (message.subagentRunId) append(this.#messagesByOwner, message.subagentRunId, message);
    }
    for (const [id, { parentToolCallId }] of subagents) append(this.#subagentsByCall, parentToolCallId, id);
  }

  /** The elements for one owner's messages. A subagent that no call has shown stands where it first spoke. */
  elements(owner) {
    return (this.#messagesByOwner.get(owner) ?? []).flatMap((message) =>
      message.subagentRunId === owner ? this.#message(message) : this.#subagent(message.subagentRunId),
    );
  }

  #message(message) {
    const { id, role, content } = message;
    const key = `${role} ${id}`;
    switch (role) {
      case "user":
        return this.#show(key, userEntry, content);
      case "assistant": {
        const calls = (message.toolCalls ?? []).map((call) => this.#call(call.id, call.function));
        return content ? [this.#show(key, assistantEntry, content), ...calls] : calls;
      }
      case "tool":
        return this.#calls.has(message.toolCallId) ? [] : this.#call(message.toolCallId, { name: message.toolCallId });
      case "activity":
        if (message.activityType === "progress" && this.#calls.has(content.toolCallId)) return [];
        return this.#show(key, activityEntry, message.activityType, content);
      case "notice": {
        const isLast = message === this.#thread.transcript.messages.at(-1);
        return this.#show(key, noticeEntry, message, isLast && this.#thread.retry);
      }
      default:
        return content ? this.#show(key, () => asideEntry(ASIDE_TITLES[role] ?? role), content) : [];
    }
  }

  #call(id, { name, arguments: text }) {
    const result = this.#results.get(id);
    const status = this.#statusOf(id, result);
    const decided = status === "waiting" ? undefined : this.#thread.decisions.get(id);
    const given = decided ? decided.answer.payload : this.#thread.answers.get(id);
    const answer = ["done", "error"].includes(status) ? given : undefined;
    const edit = answer?.approved === true ? answer.editedArgs : undefined;
    return this.#show(`call ${id}`, callEntry, {
      name,
      status,
      decided,
      decision: !decided && (edit ? "edited" : answer?.approved === true && "approved"),
      arguments: edit ? JSON.stringify(edit) : text, // without snapshots, the history keeps the model's
      progress: result ? undefined : this.#progress.get(id),
      subagents: (this.#subagentsByCall.get(id) ?? []).flatMap((subagent) => this.#subagent(subagent)),
      result: result && (result.content || (result.error ?? "")),
    });
  }

  #statusOf(id, result) {
    if (result) return String(result.metadata?.["agui:status"] ?? (result.error ? "error" : "done"));
    const { running, interrupts } = this.#thread;
    if (interrupts.some(({ toolCallId }) => toolCallId === id || this.#live.has(id))) return "waiting";
    if (running && this.#live.has(id)) return "running";
    return this.#thread.decisions.get(id)?.answer.outcome ?? (this.#thread.isInDoubt(id) ? "unknown" : "no-result");
  }

  #subagent(id) {
    if (this.#placed.has(id)) return [];
    this.#placed.add(id);
    const subagent = this.#thread.transcript.subagents.get(id) ?? { status: "done" };
    return this.#show(`subagent ${id}`, subagentEntry, subagent, this.elements(id));
  }

  #show(key, create, ...inputs) {
    const entry = this.#earlier.get(key) ?? create();
    this.entries.set(key, entry);
    entry.update(...inputs);
    return entry.element;
  }
}

function append(lists, key, item) {
  if (!lists.has(key)) lists.set(key, []);
  lists.get(key).push(item);
}
