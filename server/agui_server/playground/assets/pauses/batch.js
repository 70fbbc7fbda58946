// The interrupts of one pause. They are answered one by one, and sent together when the last has its answer.

import { button, h } from "../dom.js";
import { Card, identityOf } from "./card.js";

export class Batch {
  #interrupts;
  #cards;
  #submit;
  #locked;
  #count = h("span", { role: "status" });

  /** `earlier` is the batch whose answers were not taken. Its cards are reused, with what was typed and chosen. */
  constructor(interrupts, submit, earlier = null) {
    this.#interrupts = interrupts;
    this.#submit = submit;
    this.#locked = interrupts.every(({ metadata }) => metadata?.["agui:approval"]?.canAnswer === false);
    this.#cards = interrupts.map((interrupt, at) => {
      const before = earlier?.#locked === this.#locked && earlier.#interrupts[at];
      const isSame = before && identityOf(before) === identityOf(interrupt);
      return isSame ? earlier.#cards[at] : new Card(interrupt, this.#locked);
    });
    this.showVotes(interrupts);
    for (const card of this.#cards) card.onAnswer = () => this.#answered();
    this.element = h(
      "div.batch",
      {},
      this.#cards.map((card) => card.element),
      interrupts.length > 1 && this.#bar(),
    );
    this.element.addEventListener("click", () => this.#recount());
    this.refuse(interrupts.map((interrupt) => interrupt.metadata?.["agui:error"]));
  }

  /** Opens the cards that have a fault in `faults`, or all if none has. */
  refuse(faults) {
    const blameless = !faults.some(Boolean);
    for (const [at, card] of this.#cards.entries()) {
      if (faults[at]) card.refuse(faults[at]);
      else if (blameless) card.reopen();
    }
    this.element.inert = false;
    this.#recount();
  }

  /** Brings the cards' votes up to date from these interrupts, and moves nothing. */
  showVotes(interrupts) {
    for (const [at, own] of this.#interrupts.entries()) {
      this.#cards[at].showVotes(interrupts.find(({ id }) => id === own.id) ?? own);
    }
  }

  focusFault() {
    this.#cards.some((card) => card.focusFault());
  }

  #bar() {
    const all = (style, label) =>
      button(style, `${label} all`, () => {
        // "Approve all" leaves a denial standing. The others take back every approval, before any card is sent.
        if (label !== "Approve") for (const card of this.#cards) card.reopen();
        for (const card of this.#cards) if (!card.answer) card.choose(label);
      });
    const bulk = !this.#locked && this.#cards.every((card) => card.isApproval)
      ? [all("secondary", "Approve"), all("secondary", "Deny")]
      : [];
    return h("div.batch-bar", {}, this.#count, bulk, all("quiet", "Cancel"));
  }

  #recount() {
    const answered = this.#cards.filter((card) => card.answer).length;
    this.#count.textContent = `${answered} of ${this.#cards.length} answered. They are sent together.`;
  }

  #answered() {
    this.#recount();
    if (!this.#cards.every((card) => card.answer)) return;
    this.element.inert = true;
    this.#submit(this.#cards.map((card, at) => ({ interruptId: this.#interrupts[at].id, ...card.answer })));
  }
}
