// The conversation: its entries, the open pause, and a scroll position that follows the stream.

import { byId, setChildren, slot } from "../dom.js";
import { Batch } from "../pauses/batch.js";
import { focusComposer } from "./composer.js";
import { Layout } from "./layout.js";
import { suggestions } from "./welcome.js";

const NEAR_THE_END = 40;

export class Chat {
  #scroller = byId("scroller");
  #entries = new Map();
  #thread = null;
  #batch = null;
  #interrupts = null;
  #runs = 0;
  #following = true;
  #lastTop = 0;
  #suggest = slot(byId("suggestions"), (thread) => thread && suggestions(thread));

  constructor() {
    this.#scroller.addEventListener("scroll", () => this.#noteScroll());
    byId("to-end").addEventListener("click", () => this.#follow());
    new ResizeObserver(() => this.#following && this.#follow()).observe(this.#scroller);
  }

  show(thread) {
    if (thread !== this.#thread) {
      this.#thread = thread;
      this.#entries = new Map();
      this.#batch = null;
      this.#following = true;
    }
    this.#noteScroll(); // the scroll event may not have come yet
    if (thread.runs.length !== this.#runs) this.#following = true;
    this.#runs = thread.runs.length;

    const layout = new Layout(thread, this.#entries);
    setChildren(byId("entries"), layout.elements());
    this.#entries = layout.entries;
    byId("entries").setAttribute("aria-busy", thread.running);
    byId("working").hidden = !thread.running;
    this.#showPause(thread);
    const idle = thread.runs.length && !thread.running && !thread.interrupts.length && !thread.retry;
    this.#suggest(idle && thread, this.#runs);
    if (this.#following && thread.runs.length) this.#follow();
  }

  #showPause(thread) {
    if (thread.interrupts === this.#interrupts) return;
    this.#interrupts = thread.interrupts;
    const hadFocus = document.activeElement.matches("body, #pause *"); // a batch that was sent has let go of it
    if (thread.interrupts.length) {
      // If the answers were not taken, the same pauses come back, and what was typed into them must not be lost.
      const again = thread.runs.at(-1).error || thread.interrupts.some(({ metadata }) => metadata?.["agui:error"]);
      this.#batch = new Batch(thread.interrupts, (entries) => thread.resume(entries), again ? this.#batch : null);
    }
    setChildren(byId("pause"), thread.interrupts.length ? [this.#batch.element] : []);
    if (thread.interrupts.length) this.#batch.focusFault();
    else if (hadFocus) focusComposer();
  }

  #noteScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    if (scrollHeight - scrollTop - clientHeight < NEAR_THE_END) this.#following = true;
    else if (scrollTop < this.#lastTop) this.#following = false;
    this.#lastTop = scrollTop;
    byId("to-end").hidden = this.#following;
  }

  #follow() {
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#noteScroll();
  }
}
