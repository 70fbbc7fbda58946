// Folds events into messages and state. The server has expanded chunks and checked the order already.

import { parse } from "../json.js";
import { applyPatch } from "./patch.js";

/** Shown, but never sent. A notice is the page's own: an error, a stop, a run's result. */
const LOCAL_ROLES = new Set(["activity", "notice"]);

export class Transcript {
  messages = [];
  state = {};
  /** By `subagentRunId`: the start event, with a `status`. */
  subagents = new Map();
  #byId = new Map();
  #calls = new Map();

  /** The history as a request carries it. */
  outgoing() {
    return this.messages.filter((message) => !LOCAL_ROLES.has(message.role));
  }

  /** A function that undoes all that happens from now on. */
  checkpoint() {
    const [messages, state] = [JSON.stringify(this.messages), this.state];
    return () => {
      this.#replace(parse(messages));
      this.state = state;
    };
  }

  add(message) {
    this.messages.push(message);
    this.#byId.set(message.id, message);
    for (const call of message.toolCalls ?? []) this.#calls.set(call.id, call);
    return message;
  }

  /** The history as the server has it. Notices stay where they were, unless they are `transient`. */
  restore(messages, state = {}) {
    this.messages = this.messages.filter((message) => !message.transient);
    this.#takeSnapshot(messages);
    this.state = state;
  }

  argumentsOf(callId) {
    return this.#calls.get(callId)?.function.arguments;
  }

  resultOf(callId) {
    return this.messages.findLast((message) => message.role === "tool" && message.toolCallId === callId);
  }

  /** A stream that breaks off does not finish its subagents. */
  endRun() {
    for (const subagent of this.subagents.values()) if (subagent.status === "running") subagent.status = "stopped";
  }

  apply(event) {
    const message = this.#byId.get(event.messageId);
    const call = this.#calls.get(event.toolCallId);
    switch (event.type) {
      case "TEXT_MESSAGE_START":
      case "REASONING_MESSAGE_START": {
        const fresh = { id: event.messageId, role: event.role ?? "assistant", content: "", name: event.name };
        return mergeMetadata(message ?? this.add({ ...fresh, subagentRunId: event.subagentRunId }), event);
      }
      case "TEXT_MESSAGE_CONTENT":
      case "REASONING_MESSAGE_CONTENT":
        if (message) message.content = (message.content ?? "") + event.delta;
        return mergeMetadata(message, event);
      case "TEXT_MESSAGE_END":
      case "REASONING_MESSAGE_END":
        return mergeMetadata(message, event);
      case "TOOL_CALL_START":
        if (call) call.function.arguments = "";
        return mergeMetadata(call ?? this.#addCall(event), event);
      case "TOOL_CALL_ARGS":
        if (call) call.function.arguments += event.delta;
        return mergeMetadata(call, event);
      case "TOOL_CALL_END":
        return mergeMetadata(call, event);
      case "TOOL_CALL_RESULT":
        return this.#addResult(event);
      case "REASONING_ENCRYPTED_VALUE": {
        const entity = (event.subtype === "tool-call" ? this.#calls : this.#byId).get(event.entityId);
        if (entity) entity.encryptedValue = event.encryptedValue;
        return;
      }
      case "MESSAGES_SNAPSHOT":
        return this.#takeSnapshot(parse(JSON.stringify(event.messages))); // a copy: the inspector keeps the event
      case "STATE_SNAPSHOT":
        this.state = event.snapshot;
        return;
      case "STATE_DELTA":
        this.state = applyPatch(this.state, event.delta);
        return;
      case "ACTIVITY_SNAPSHOT": {
        const { messageId: id, activityType, content, subagentRunId } = event;
        if (!message) this.add({ id, role: "activity", activityType, content, subagentRunId });
        else if (message.role === "activity" && event.replace !== false)
          Object.assign(message, { activityType, content });
        return;
      }
      case "ACTIVITY_DELTA":
        if (message?.role === "activity") message.content = applyPatch(message.content, event.patch);
        return;
      case "SUBAGENT_STARTED":
        return void this.subagents.set(event.subagentRunId, { ...event, status: "running" });
      case "SUBAGENT_FINISHED":
        return this.#endSubagent(event, event.outcome?.type === "suspended" ? "paused" : "done");
      case "SUBAGENT_ERROR":
        return this.#endSubagent(event, "failed");
    }
  }

  #addCall({ toolCallId: id, toolCallName: name, parentMessageId, subagentRunId }) {
    let parent = this.#byId.get(parentMessageId);
    if (parent?.role !== "assistant") {
      parent = this.add({ id: (!parent && parentMessageId) || id, role: "assistant", subagentRunId });
    }
    const call = { id, type: "function", function: { name, arguments: "" } };
    (parent.toolCalls ??= []).push(call);
    this.#calls.set(id, call);
    return call;
  }

  /** A result goes right behind its call, as models want it, even when a new message has come since. */
  #addResult({ messageId: id, toolCallId, content, subagentRunId, metadata }) {
    const fields = { content, subagentRunId, metadata };
    const known = this.#byId.get(id);
    if (known?.toolCallId === toolCallId) return void Object.assign(known, fields);
    this.add({ id, role: "tool", toolCallId, ...fields });
    let seat = this.messages.findLastIndex((message) => message.toolCalls?.some((call) => call.id === toolCallId)) + 1;
    if (!seat) return;
    const result = this.messages.pop();
    while (this.messages[seat]?.role === "tool") seat++;
    this.messages.splice(seat, 0, result);
  }

  /** The snapshot's messages, in its order. What it cannot speak for stays behind the message that it followed. */
  #takeSnapshot(snapshot) {
    const roles = new Set(snapshot.map((message) => message.role));
    const followers = new Map([[null, []], ...snapshot.map((message) => [message.id, []])]);
    let last = null;
    for (const message of this.messages) {
      const optional = message.role === "reasoning" || LOCAL_ROLES.has(message.role);
      if (followers.has(message.id)) last = message.id;
      else if (optional && !roles.has(message.role)) followers.get(last).push(message);
    }
    this.#replace([...followers.get(null), ...snapshot.flatMap((message) => [message, ...followers.get(message.id)])]);
  }

  #replace(messages) {
    this.messages = [];
    this.#byId.clear();
    this.#calls.clear();
    for (const message of messages) this.add(message);
  }

  #endSubagent({ subagentRunId, message }, status) {
    this.subagents.set(subagentRunId, { ...this.subagents.get(subagentRunId), status, error: message });
  }
}

function mergeMetadata(target, { metadata }) {
  if (target && metadata) target.metadata = { ...target.metadata, ...metadata };
}
