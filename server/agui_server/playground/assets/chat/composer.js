// The message box.

import { byId } from "../dom.js";

/** For when the focused button goes away. Not on a touch screen, where the keyboard would cover the reply. */
export function focusComposer() {
  if (!matchMedia("(pointer: coarse)").matches) byId("message").focus();
}

export class Composer {
  #box = byId("message");
  #thread = null;
  #sendOnAttach = false;

  constructor() {
    byId("composer").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#send();
    });
    byId("stop").addEventListener("click", () => {
      this.#thread.stop();
      focusComposer();
    });
    this.#box.addEventListener("keydown", (event) => this.#onKey(event));
    this.#box.addEventListener("input", () => this.#fit());
  }

  attach(thread) {
    this.#thread = thread;
    this.update();
    if (this.#sendOnAttach) this.#send();
  }

  update() {
    const thread = this.#thread;
    byId("send").hidden = Boolean(thread?.running);
    byId("send").disabled = !thread;
    byId("stop").hidden = !thread?.running;
    this.#box.placeholder = thread?.interrupts.length
      ? "Answer above, or write to cancel"
      : `Write to ${thread?.agent.name ?? "the agent"}`;
  }

  #onKey(event) {
    // Enter also ends a composition in an input method, and Safari reports that only by the key code.
    if (event.isComposing || event.keyCode === 229) return;
    if (event.key === "Enter" && !event.shiftKey) {
      event.preventDefault();
      this.#send();
    } else if (event.key === "ArrowUp" && !this.#box.value) {
      const last = this.#thread?.transcript.messages.findLast(({ role }) => role === "user");
      if (typeof last?.content !== "string") return;
      event.preventDefault();
      this.#box.value = last.content;
      this.#fit();
    }
  }

  #send() {
    const text = this.#box.value.trim();
    this.#sendOnAttach = Boolean(text) && !this.#thread; // Enter came before the list of agents
    if (!text || !this.#thread || this.#thread.running) return;
    this.#box.value = "";
    this.#fit();
    this.#thread.send(text);
  }

  #fit() {
    this.#box.style.height = "auto";
    this.#box.style.height = `${this.#box.scrollHeight}px`;
  }
}
