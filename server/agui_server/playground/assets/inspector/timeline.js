// A run's events, one row each. A stretch of deltas shares a row, and rows come a page at a time.

import { button, h } from "../dom.js";
import { jsonBlock, textOf } from "../values.js";

const PAGE = 300;
const MAX_SHOWN_DELTAS = 200;
const MAX_PREVIEW = 120;

export const duration = (milliseconds) =>
  milliseconds < 1000 ? `${Math.floor(milliseconds)} ms` : `${(milliseconds / 1000).toFixed(1)} s`;

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

const isDelta = (event) => typeof event.delta === "string";

const continues = (first, event) =>
  isDelta(event) && ["type", "messageId", "toolCallId"].every((field) => first[field] === event[field]);

function preview(event) {
  if (event.type === "RUN_FINISHED") return event.outcome?.type ?? "success";
  if (event.type === "MESSAGES_SNAPSHOT") return counted(event.messages.length, "message");
  if (event.type === "STATE_DELTA") return event.delta.map(({ op, path }) => `${op} ${path}`).join(", ");
  if (event.type === "TOOL_CALL_RESULT") return textOf(event.content);
  return event.toolCallName ?? event.activityType ?? event.stepName ?? event.name ?? event.code ?? "";
}

class Row {
  events = [];
  #text = "";
  #count = h("span.count");
  #preview = h("span.preview");
  #body = h("div");

  constructor({ event, at }) {
    const family = event.type === "RUN_ERROR" ? "error" : event.type.split("_")[0].toLowerCase();
    const summary = h(
      "summary",
      {},
      h("span.at", {}, duration(at)),
      h("span.type", {}, event.type),
      this.#count,
      this.#preview,
    );
    this.element = h("details.event", { "data-family": family, ontoggle: () => this.#expand() }, summary, this.#body);
  }

  add(event) {
    this.events.push(event);
    if (this.#text.length < MAX_PREVIEW)
      this.#text += (isDelta(event) ? event.delta : preview(event)).slice(0, MAX_PREVIEW);
  }

  draw() {
    this.#count.textContent = this.events.length > 1 ? `×${this.events.length}` : "";
    this.#preview.textContent = this.#text;
  }

  #expand() {
    if (!this.element.open) return this.#body.replaceChildren();
    const { events } = this;
    const more = events.length - MAX_SHOWN_DELTAS;
    this.#body.replaceChildren(jsonBlock(events.length > 1 ? events.slice(0, MAX_SHOWN_DELTAS) : events[0]));
    if (more > 0) this.#body.append(h("p.hint", {}, `And ${more} more.`));
  }
}

export class Timeline {
  #list = h("div");
  #more = button("link", "", () => {
    this.#room += PAGE;
    this.update();
  });
  element = h("div.timeline", {}, this.#list, this.#more);
  #run;
  #read = 0;
  #room = PAGE;
  #last = null;

  constructor(run) {
    this.#run = run;
  }

  update() {
    const { events } = this.#run;
    const changed = new Set();
    for (; this.#read < events.length; this.#read++) {
      const { event } = events[this.#read];
      if (!this.#last || !continues(this.#last.events[0], event)) {
        if (!this.#room) break;
        this.#room--;
        this.#last = new Row(events[this.#read]);
        this.#list.append(this.#last.element);
      }
      this.#last.add(event);
      changed.add(this.#last);
    }
    for (const row of changed) row.draw();
    this.#more.hidden = this.#read === events.length;
    this.#more.textContent = `Show more (${counted(events.length - this.#read, "event")} left)`;
  }
}
