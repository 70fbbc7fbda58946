// The message box. Each thread has a draft of its own.

import { button, byId, setText, slot } from "../dom.js";
import { nameOf } from "../values.js";
import { attachmentView, bytesOf, MAX_BYTES, readAttachment } from "./attachments.js";

/** For when the focused button goes away. Not on a touch screen, where the keyboard would cover the reply. */
export function focusComposer() {
  if (!matchMedia("(pointer: coarse)").matches) byId("message").focus();
}

export class Composer {
  #box = byId("message");
  #thread = null;
  #drafts = new WeakMap();
  #draft = { text: "", parts: [], reading: 0 };
  #sendWhenReady = false;
  #showParts = slot(byId("attached"), (parts) => parts.map((part) => attachmentView(part, this.#remover(part))));

  constructor() {
    byId("composer").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#send();
    });
    byId("stop").addEventListener("click", (event) => {
      if (event.detail > 1) return; // The second half of a double click on Send.
      this.#thread.stop();
      focusComposer();
    });
    byId("attach").addEventListener("click", () => byId("files").click());
    byId("files").addEventListener("change", ({ target }) => {
      this.#add([...target.files]);
      target.value = "";
    });
    this.#box.addEventListener("paste", ({ clipboardData }) => {
      if (!clipboardData.getData("text/plain")) this.#add([...clipboardData.files]);
    });
    this.#box.addEventListener("keydown", (event) => this.#onKey(event));
    this.#box.addEventListener("input", () => this.#fit());
  }

  /** What is typed before there is any thread goes to the first. */
  show(thread) {
    if (thread !== this.#thread) {
      this.#draft.text = this.#box.value;
      if (this.#thread) this.#drafts.set(this.#thread, this.#draft);
      if (this.#thread || this.#drafts.has(thread)) {
        this.#draft = this.#drafts.get(thread) ?? { text: "", parts: [], reading: 0 };
        this.#box.value = this.#draft.text;
        this.#sendWhenReady = false;
        setText(byId("attach-fault"), "");
        this.#fit();
      }
      this.#thread = thread;
    }
    byId("send").hidden = Boolean(thread?.running);
    byId("send").disabled = !thread;
    byId("stop").hidden = !thread?.running;
    this.#showParts(this.#draft.parts);
    this.#box.placeholder = thread?.interrupts.length
      ? "Writing here cancels it"
      : `Write to ${thread?.agent.name ?? "the agent"}`;
    if (this.#sendWhenReady) this.#send();
  }

  async #add(files) {
    const draft = this.#draft;
    const sent = this.#thread?.transcript.messages.flatMap(({ content }) => (Array.isArray(content) ? content : []));
    const faults = [];
    draft.reading++;
    for (const file of files) {
      const used = [...(sent ?? []), ...draft.parts].reduce((sum, part) => sum + bytesOf(part), 0);
      try {
        if (!file.size) throw new Error(`${file.name} is empty.`);
        if (used + file.size > MAX_BYTES) throw new Error(`${file.name} is too large: a chat takes 10 MB of files.`);
        const part = await readAttachment(file);
        draft.parts = [...draft.parts, part];
      } catch (error) {
        faults.push(error.message);
      }
    }
    draft.reading--;
    if (faults.length) this.#sendWhenReady = false;
    setText(byId("attach-fault"), faults.join(" "));
    this.show(this.#thread);
  }

  #remover(part) {
    const remove = button("link", "Remove", () => {
      this.#draft.parts = this.#draft.parts.filter((each) => each !== part);
      this.show(this.#thread);
      focusComposer();
    });
    remove.ariaLabel = `Remove ${nameOf(part)}`;
    return remove;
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
    const [text, { parts, reading }] = [this.#box.value.trim(), this.#draft];
    const hasContent = Boolean(text || parts.length || reading);
    // Enter may come before the list of agents, the thread's history, or the end of a file.
    this.#sendWhenReady = hasContent && (!this.#thread || this.#thread.loading || reading > 0);
    if (!hasContent || this.#sendWhenReady || this.#thread.running) return;
    this.#box.value = "";
    this.#draft.parts = [];
    setText(byId("attach-fault"), "");
    this.#fit();
    this.#thread.send(parts.length ? [...(text ? [{ type: "text", text }] : []), ...parts] : text);
  }

  #fit() {
    this.#box.style.height = "auto";
    if (this.#box.value) this.#box.style.height = `${this.#box.scrollHeight}px`;
  }
}
