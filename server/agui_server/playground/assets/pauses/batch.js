// The interrupts of one pause. They are answered one by one, and sent together when the last has its answer.

import { button, h } from "../dom.js";
import { Card, identityOf, isForOthers } from "./card.js";

export class Batch {
  #interrupts;
  #cards;
  #submit;
  #count = h("span", { role: "status" });
  #fault = h("p.notice", { "data-tone": "bad", role: "alert", hidden: true });

  /**
   * `earlier` is the batch whose answers were not taken. Its cards are reused, with what was typed and chosen.
   * `inParts`: it is answered where each approver may send their own part. `isOwn`: the reader is its requester.
   */
  constructor(interrupts, { submit, inParts = false, isOwn = true }, earlier = null) {
    this.#interrupts = interrupts;
    this.#submit = submit;
    const isShared = !inParts && interrupts.some(isForOthers);
    this.#cards = interrupts.map((interrupt, at) => {
      const [before, locked] = [earlier?.#interrupts[at], isShared || isForOthers(interrupt)];
      const isSame = before && identityOf(before) === identityOf(interrupt) && earlier.#cards[at].locked === locked;
      return isSame ? earlier.#cards[at] : new Card(interrupt, { locked, cancellable: isOwn && interrupts.length < 2 });
    });
    for (const card of this.#cards) card.onAnswer = () => this.#answered();
    const hasPart = isShared && !interrupts.every(isForOthers);
    this.element = h(
      "div.batch",
      { onclick: () => this.#recount() },
      this.#cards.map((card) => card.element),
      hasPart && h("p.hint", {}, "Different people answer these. Answer yours in the inbox."),
      interrupts.length > 1 && this.#bar(isOwn),
      this.#fault,
    );
    this.refuse(interrupts.map((interrupt) => interrupt.metadata?.["agui:error"]));
  }

  /** The cards that the reader may answer. */
  get open() {
    return this.#cards.filter((card) => !card.locked);
  }

  /** Whether these are the interrupts that it shows, apart from their ids and votes. */
  shows(interrupts) {
    const looks = (list) => JSON.stringify(list.map((each) => [identityOf(each), isForOthers(each)]));
    return looks(interrupts) === looks(this.#interrupts);
  }

  /** For interrupts that it `shows`. `proposed` gives a call's arguments as the model wrote them. */
  update(interrupts, proposed) {
    this.#interrupts = interrupts;
    for (const [at, card] of this.#cards.entries()) card.showVotes(interrupts[at], proposed(interrupts[at].toolCallId));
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

  /** Says, beside the buttons, why the answers were not taken. */
  fail({ code, message, interruptId, field }) {
    const faults = this.#interrupts.map(({ id }) => id === interruptId && { code, message, path: field?.split(".") });
    this.refuse(faults);
    this.#fault.hidden = faults.some(Boolean);
    this.#fault.textContent = message;
  }

  showFault() {
    if (this.#cards.some((card) => card.focusFault())) return;
    this.element.querySelector("[role=alert]:not([hidden])")?.scrollIntoView({ block: "nearest" });
  }

  #bar(isOwn) {
    const all = (label) =>
      button("secondary", `${label} all`, () => {
        // "Approve all" leaves a denial standing. "Deny all" takes back every approval, before any card is sent.
        if (label === "Deny") for (const card of this.open) card.reopen();
        for (const card of this.open) if (!card.answer) card.choose(label);
        if (!this.element.inert) this.showFault();
      });
    const cancel = button("quiet", "Cancel all", () => {
      const cancelled = isOwn ? this.#cards : this.open;
      for (const card of cancelled) card.cancel();
      this.#send(cancelled);
    });
    const bulk = this.open.length > 1 && this.open.every((card) => card.isApproval) && [all("Approve"), all("Deny")];
    return h("div.batch-bar", {}, this.#count, bulk, (isOwn || this.open.length > 0) && cancel);
  }

  #recount() {
    const answered = this.open.filter((card) => card.answer).length;
    const count = `${answered} of ${this.open.length} answered. They are sent together.`;
    this.#count.textContent = this.open.length > 1 ? count : "";
  }

  #answered() {
    this.#recount();
    if (this.open.every((card) => card.answer)) this.#send(this.#cards.filter((card) => card.answer));
  }

  #send(cards) {
    this.element.inert = true;
    this.#fault.hidden = true;
    this.#submit(cards.map((card) => ({ interruptId: this.#interrupts[this.#cards.indexOf(card)].id, ...card.answer })));
  }
}
