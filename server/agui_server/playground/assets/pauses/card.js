// One interrupt, and the person's answer to it.

import { badge, button, h, icon, setChildren } from "../dom.js";
import { readBinding } from "./binding.js";
import { Invalid } from "./controls.js";
import { countdown } from "./countdown.js";
import { describe } from "./kinds.js";

const CANCEL = { label: "Cancel", chosen: "Cancelled" };

/** The same for a pause and its repeat after a refused answer, whose id is new. */
export function identityOf(interrupt) {
  const binding = readBinding(interrupt);
  return JSON.stringify([binding?.kind, interrupt.toolCallId, binding?.responseSchemaHash]);
}

export class Card {
  /** `{status, payload}` once the person has chosen. */
  answer = null;
  onAnswer = () => {};
  #kind;
  #locked;
  #fields;
  #fault = h("p.fault", { role: "alert", hidden: true });
  #votes = h("p.hint");
  #footer = h("footer");
  #actions;

  /** A `locked` card is for someone else to answer, and can only be cancelled. */
  constructor(interrupt, locked) {
    this.#locked = locked;
    const binding = readBinding(interrupt);
    const kind = (this.#kind = describe(interrupt, binding));
    this.isApproval = binding?.kind === "tool-approval";
    this.#fields = h("fieldset", {}, kind.body);
    const choices = kind.choices.map((choice, at) =>
      button(at ? "secondary" : "primary", choice.label, () => this.#choose(choice)),
    );
    this.#actions = [
      ...(locked ? [badge("for someone else to answer", "wait")] : [...choices, kind.beside]),
      button("quiet", CANCEL.label, () => this.#choose(CANCEL)),
    ].filter(Boolean);
    // The server puts a fault in front of the message, for clients that show nothing else.
    const prompt = interrupt.message?.replace(interrupt.metadata?.["agui:error"]?.message ?? "", "").trim();
    const header = h(
      "header",
      {},
      icon(this.isApproval ? "shield" : "ask"),
      h("strong", {}, kind.title),
      binding?.toolName && h("code", {}, binding.toolName),
      countdown(interrupt.expiresAt ?? interrupt.deadline),
    );
    this.element = h(
      "section.card",
      { "aria-label": kind.title, onkeydown: (event) => this.#onKey(event) },
      header,
      prompt && h("p.prompt", {}, prompt),
      this.#fields,
      this.#votes,
      this.#fault,
      this.#footer,
    );
    this.reopen();
  }

  showVotes(interrupt) {
    const { needed = 1, approvedBy = [] } = interrupt.metadata?.["agui:approval"] ?? {};
    this.#votes.hidden = needed < 2;
    const soFar = approvedBy.length ? ` Approved by ${approvedBy.join(", ")}.` : "";
    this.#votes.textContent = needed < 2 ? "" : `Needs ${needed} approvals.${soFar}`;
  }

  /** Chooses by a button's label. */
  choose(label) {
    this.#choose([...this.#kind.choices, CANCEL].find((choice) => choice.label === label));
  }

  reopen() {
    this.answer = null;
    this.#fields.disabled = this.#locked;
    this.#fault.hidden = true;
    this.element.classList.remove("answered");
    setChildren(this.#footer, this.#actions);
  }

  /** Shows why the server did not take the answer, beside the field if it names one. */
  refuse({ code = "", path = [], message }) {
    this.reopen();
    if (this.#kind.blame({ code, path, message })) return;
    this.#fault.textContent = message;
    this.#fault.hidden = false;
  }

  /** Puts the cursor in the first field at fault, and says whether there is one. */
  focusFault() {
    const invalid = this.element.querySelector("[aria-invalid=true]");
    (invalid?.querySelector("input, select, textarea") ?? invalid)?.focus();
    return Boolean(invalid);
  }

  #choose(choice) {
    try {
      this.answer = choice.payload ? { status: "resolved", payload: choice.payload() } : { status: "cancelled" };
    } catch (error) {
      if (error instanceof Invalid) return void this.focusFault();
      throw error;
    }
    const change = button("link", "Change", () => {
      this.reopen();
      this.#actions[0].focus();
    });
    const tone = choice === CANCEL ? "plain" : choice === this.#kind.choices[0] ? "good" : "bad";
    setChildren(this.#footer, [badge(choice.chosen, tone), change]);
    change.focus({ preventScroll: true });
    this.#fields.disabled = true;
    this.element.classList.add("answered");
    this.onAnswer();
  }

  /** Enter in a field submits a question. It never approves: that takes the button. */
  #onKey(event) {
    const [choice] = this.#kind.choices;
    if (event.key !== "Enter" || event.isComposing || !choice.onEnter || !event.target.matches("input")) return;
    event.preventDefault();
    this.#choose(choice);
  }
}
