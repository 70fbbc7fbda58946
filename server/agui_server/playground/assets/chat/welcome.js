// What an empty conversation shows, and the examples that are left after a turn.

import { button, h, icon } from "../dom.js";
import { focusComposer } from "./composer.js";

const hero = (symbol, title, ...rest) => [h("div.mark", {}, icon(symbol)), h("h2", {}, title), ...rest];

function tryExample(thread, text) {
  thread.send(text);
  focusComposer();
}

export function welcome(thread) {
  const { name, description, examples = [] } = thread.agent;
  const example = (text) => button("example", [h("span", {}, text), icon("send")], () => tryExample(thread, text));
  return hero(
    "logo",
    name,
    h("p", {}, description || "Say something, and watch the events arrive in the inspector."),
    examples.length > 0 && h("div.examples", { role: "group", "aria-label": "Examples" }, examples.map(example)),
  );
}

export function suggestions(thread) {
  const tried = new Set(thread.transcript.messages.map(({ role, content }) => role === "user" && content));
  const left = (thread.agent.examples ?? []).filter((text) => !tried.has(text));
  return left.map((text) => button("suggestion", text, () => tryExample(thread, text)));
}

/** The list of agents could not be had. */
export function unavailable(error, retry) {
  if (error.status === 401) {
    return hero("key", "A key, please", h("p", { role: "alert" }, error.message), h("p", {}, "Enter it at the top."));
  }
  return hero(
    "logo",
    "No agents to show",
    h("p", { role: "alert" }, error.message),
    button("secondary", "Retry", retry),
  );
}
