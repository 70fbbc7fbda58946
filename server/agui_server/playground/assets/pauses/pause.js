// Where a batch stands on the page. A card that can be answered never gives way to another unless the person asks.

import { button, h, notice, setChildren } from "../dom.js";
import { Batch } from "./batch.js";

export class Pause {
  element = h("div.pause");
  batch = null;
  #options;
  #interrupts = [];
  #mustAsk = false;
  #changed = notice(
    "wait",
    "What is waiting has changed since you opened it.",
    button("secondary", "Show it as it is now", () => this.show(this.#interrupts)),
  );

  /** The options are `Batch`'s, and `proposed`. */
  constructor(options) {
    this.#options = options;
  }

  /** For what the person's own request led to. `again`: it was refused, so what they typed is kept. */
  show(interrupts, { again = false } = {}) {
    this.#interrupts = interrupts;
    this.#mustAsk = false;
    if (interrupts.length) {
      this.batch = new Batch(interrupts, this.#options, again ? this.batch : null);
      this.batch.update(interrupts, this.#options.proposed);
    }
    setChildren(this.element, interrupts.length ? [this.batch.element] : []);
  }

  /** For what the server says now, which somebody else may have changed. */
  follow(interrupts) {
    const isShown = this.batch?.element.parentNode === this.element;
    if (isShown && this.batch.shows(interrupts)) return this.batch.update(interrupts, this.#options.proposed);
    this.#interrupts = interrupts;
    // It holds even while none is open: the next may come a moment later, just where this one's Approve was.
    this.#mustAsk ||= isShown && this.batch.open.length > 0;
    if (this.#mustAsk) setChildren(this.element, interrupts.length ? [this.#changed] : []);
    else this.show(interrupts);
  }
}
