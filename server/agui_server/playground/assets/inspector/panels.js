// The inspector's panels, other than the timeline.

import { badge, empty, h } from "../dom.js";
import { parse } from "../json.js";
import { readBinding } from "../pauses/binding.js";
import { jsonBlock } from "../values.js";

const TOKEN_COUNTS = {
  inputTokens: "Input",
  outputTokens: "Output",
  totalTokens: "Total",
  reasoningTokens: "Reasoning",
  cachedInputTokens: "Cache read",
  cacheWriteInputTokens: "Cache write",
};

const section = (title, ...children) => h("section.detail", {}, h("h3", {}, title), ...children);

function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value !== undefined);
  const fact = ([name, value]) => [
    h("dt", {}, name),
    h("dd", {}, typeof value === "string" ? value : JSON.stringify(value)),
  ];
  return h("dl.facts", {}, known.flatMap(fact));
}

export function bindingsPanel(interrupts) {
  if (!interrupts.length) return empty("This run did not pause. A pause's binding and its sealed id show here.");
  return interrupts.map((interrupt, at) => {
    const binding = readBinding(interrupt);
    const title = [`Interrupt ${at + 1}`, binding ? badge(binding.kind, "wait") : badge("unbound", "bad")];
    if (!binding) return section(title, jsonBlock(interrupt));
    const { kind: _, interruptId, ...rest } = binding;
    return section(title, facts({ reason: interrupt.reason, ...rest, expiresAt: interrupt.expiresAt, interruptId }));
  });
}

export function statePanel(state) {
  return JSON.stringify(state) === "{}"
    ? empty("The thread has no shared state.")
    : section("The thread's state", jsonBlock(state));
}

function usageTable(entries) {
  const fields = Object.keys(TOKEN_COUNTS).filter((field) => entries.some((entry) => field in entry));
  const sum = (field) => entries.reduce((total, entry) => total + (entry[field] ?? 0), 0);
  return facts(
    Object.fromEntries(fields.map((field) => [`${TOKEN_COUNTS[field]} tokens`, sum(field).toLocaleString("en")])),
  );
}

export function usagePanel(run, runs) {
  const all = runs.flatMap(({ usage }) => usage);
  const name = ({ provider, model }) => [provider, model].filter(Boolean).join(" · ") || "This run";
  return [
    ...(run.usage.length
      ? run.usage.map((entry) => section(name(entry), usageTable([entry])))
      : [empty("This run reported no usage.")]),
    all.length > run.usage.length && section("The whole thread", usageTable(all)),
  ];
}

export function requestPanel(run, curl) {
  return [
    section("Run", facts({ runId: run.id, parentRunId: run.parentRunId })),
    section("As curl", h("pre.json.curl", {}, curl)),
    run.body && section("Body", jsonBlock(parse(run.body))),
  ];
}
