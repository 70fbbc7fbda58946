// The things that a conversation is drawn from. Each has an `element` and an `update` that is cheap when nothing changed.

import { verdictView } from "../decisions/entry.js";
import { badge, button, h, icon, setChildren, slot } from "../dom.js";
import { asDouble } from "../json.js";
import { Markdown } from "../markdown/view.js";
import { textOf, textOrJsonView, valueView } from "../values.js";
import { attachmentView } from "./attachments.js";

const TONES = {
  running: "busy",
  waiting: "wait",
  paused: "wait",
  done: "good",
  error: "bad",
  failed: "bad",
  denied: "bad",
  unknown: "wait",
};

const statusBadge = (status) => badge(status === "unknown" ? "outcome unknown" : status.replace("-", " "), TONES[status]);

function partsView(content) {
  if (!Array.isArray(content)) return h("p", {}, content);
  return content.map((part) => (part.type === "text" ? h("p", {}, part.text) : attachmentView(part)));
}

export function userEntry() {
  const element = h("div.user");
  return { element, update: slot(element, partsView) };
}

export function assistantEntry() {
  const markdown = new Markdown();
  markdown.element.classList.add("assistant");
  return { element: markdown.element, update: (content) => markdown.update(textOf(content)) };
}

/** Reasoning, and system or developer messages: open, but quiet. */
export function asideEntry(title) {
  const markdown = new Markdown();
  const element = h("details.aside", { open: true }, h("summary", {}, icon("spark"), title), markdown.element);
  return { element, update: (content) => markdown.update(textOf(content)) };
}

export function noticeEntry() {
  const element = h("div");
  const update = slot(element, ({ tone, content, code, value }, retry) =>
    h(
      "div.notice",
      { "data-tone": tone, role: tone === "bad" ? "alert" : null },
      h("div", {}, h("p", {}, content, code && h("code", {}, code)), value !== undefined && valueView(value)),
      retry && button("secondary", "Retry", retry),
    ),
  );
  return { element, update };
}

function progressView({ message, ...counts }) {
  const [done, total] = [counts.done, counts.total].map(asDouble);
  const measured = Number.isFinite(done) && total > 0;
  return h(
    "div.progress",
    {},
    h("span", {}, typeof message === "string" ? message : "Working"),
    measured && h("span.muted", {}, `${done} of ${total}`),
    measured && h("progress", { value: done, max: total, "aria-label": "Progress" }),
  );
}

export function activityEntry() {
  const element = h("div.activity");
  const update = slot(element, (type, content) =>
    type === "progress" ? progressView(content) : [h("span.label", {}, type), valueView(content)],
  );
  return { element, update };
}

export function callEntry() {
  const [head, progress, inner] = ["header", "div", "div"].map((tag) => h(tag));
  const [input, decided, output] = [h("div.row"), h("div.row"), h("div.row")];
  const labelled = (label, text) => [h("span.label", {}, label), textOrJsonView(text)];
  const showHead = slot(head, (name, decision, status) => [
    icon("tool"),
    h("code", {}, name),
    decision && badge(decision),
    statusBadge(status),
  ]);
  const showInput = slot(input, (text) => text && labelled("Arguments", text));
  const showDecided = slot(decided, (it) => it && [h("span.label", {}, "Decided"), verdictView(it.entry, it.answer)]);
  const showProgress = slot(progress, (content) => content && progressView(content));
  const showOutput = slot(output, (content) => content !== undefined && labelled("Result", textOf(content)));
  return {
    element: h("article.call", {}, head, input, decided, progress, inner, output),
    update(call) {
      showHead(call.name, call.decision, call.status);
      showInput(call.arguments);
      showDecided(call.decided);
      showProgress(call.progress);
      setChildren(inner, call.subagents);
      showOutput(call.result);
    },
  };
}

export function subagentEntry() {
  const [head, body] = [h("header"), h("div.entries")];
  const showHead = slot(head, (name, about, status) => [
    icon("agent"),
    h("strong", {}, name),
    h("span.muted", {}, about),
    statusBadge(status),
  ]);
  return {
    element: h("div.subagent", {}, head, body),
    update({ name = "Subagent", description = "", error, status }, children) {
      showHead(name, error ?? description, status);
      setChildren(body, children);
    },
  };
}
