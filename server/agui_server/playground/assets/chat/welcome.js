// What an empty conversation shows.

import { button, h, icon } from "../dom.js";

const hero = (symbol, title, ...rest) => [h("div.mark", {}, icon(symbol)), h("h2", {}, title), ...rest];

export function welcome(thread) {
  const { name, description, examples = [] } = thread.agent;
  const example = (text) => button("example", [h("span", {}, text), icon("send")], () => !thread.running && thread.send(text));
  return hero(
    "logo",
    name,
    h("p", {}, description || "Say something, and watch the events arrive in the inspector."),
    examples.length > 0 && h("div.examples", { role: "group", "aria-label": "Examples" }, examples.map(example)),
  );
}

/** The list of agents could not be had. */
export function unavailable(error, retry) {
  if (error.status === 401) {
    return hero("key", "A key, please", h("p", { role: "alert" }, error.message), h("p", {}, "Enter it at the top."));
  }
  return hero("logo", "No agents to show", h("p", { role: "alert" }, error.message), button("secondary", "Retry", retry));
}
