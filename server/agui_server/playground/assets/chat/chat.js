// The conversation: its entries, the open pause, and a scroll position that follows the stream.

import { byId, notice, setChildren, slot } from "../dom.js";
import { Pause } from "../pauses/pause.js";
import { focusComposer } from "./composer.js";
import { Layout } from "./layout.js";
import { suggestions } from "./welcome.js";

const NEAR_THE_END = 40;

export class Chat {
  #scroller = byId("scroller");
  #entries = new Map();
  #thread = null;
  /** For each thread, its `Pause`, with what was typed into it, and what it was last given. */
  #pauses = new WeakMap();
  #runs = 0;
  #following = true;
  #lastTop = 0;
  #suggest = slot(byId("suggestions"), (thread) => thread && suggestions(thread));
  #showTrouble = slot(byId("trouble"), (message) => message && notice("wait", message));

  constructor() {
    this.#scroller.addEventListener("scroll", () => this.#noteScroll());
    byId("to-end").addEventListener("click", () => this.#follow());
    new ResizeObserver(() => this.#following && this.#follow()).observe(this.#scroller);
  }

  show(thread) {
    if (thread !== this.#thread) {
      this.#thread = thread;
      this.#entries = new Map();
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
    this.#showTrouble(thread.trouble);
    const refused = this.#showPause(thread);
    const begun = thread.transcript.messages.length > 0;
    const idle = begun && !thread.running && !thread.interrupts.length && !thread.retry;
    this.#suggest(idle && thread, this.#runs);
    if (this.#following && begun) this.#follow();
    if (refused) refused.showFault();
  }

  /** Gives the batch if its answers have just been refused. */
  #showPause(thread) {
    if (!this.#pauses.has(thread)) {
      const [submit, proposed] = [(entries) => thread.resume(entries), (id) => thread.transcript.argumentsOf(id)];
      this.#pauses.set(thread, { pause: new Pause({ submit, proposed }) });
    }
    const shown = this.#pauses.get(thread);
    setChildren(byId("pause"), [shown.pause.element]);
    let refused = null;
    if (thread.ownStep && thread.ownStep !== shown.ownStep) {
      refused = showOwnStep(shown.pause, thread.ownStep);
      [shown.ownStep, shown.interrupts] = [thread.ownStep, thread.ownStep.interrupts];
    }
    if (thread.interrupts !== shown.interrupts) shown.pause.follow((shown.interrupts = thread.interrupts));
    return refused;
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

function showOwnStep(pause, { interrupts, error }) {
  const hadFocus = document.activeElement.matches("body, #pause *"); // a batch that was sent has let go of it
  const faulted = interrupts.some(({ metadata }) => metadata?.["agui:error"]);
  pause.show(interrupts, { again: faulted || Boolean(error) });
  if (!interrupts.length) return void (hadFocus && focusComposer());
  if (error && !faulted) pause.batch.fail(error);
  return (faulted || error) && pause.batch;
}
