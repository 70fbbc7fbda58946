// One interrupt, and the person's answer to it.

import { badge, button, h, icon, setChildren, slot } from "../dom.js";
import { tryParse } from "../json.js";
import { difference } from "../values.js";
import { readBinding } from "./binding.js";
import { countdown } from "./countdown.js";
import { Invalid } from "./invalid.js";
import { describe } from "./kinds.js";

const CANCEL = { label: "Cancel", chosen: "Cancelled" };

const approvalOf = (interrupt) => interrupt.metadata?.["agui:approval"] ?? {};

export const isForOthers = (interrupt) => (interrupt.canAnswer ?? approvalOf(interrupt).canAnswer) === false;

/** The server adds a fault and an edit to the message, for clients that show nothing else. */
export function promptOf(interrupt) {
  const { editedBy } = approvalOf(interrupt);
  const message = interrupt.message?.replace(interrupt.metadata?.["agui:error"]?.message ?? "", "").trim() ?? "";
  return editedBy ? message.split(` Edited by ${editedBy} to: `)[0] : message;
}

/** All that a card shows of its interrupt. The same for its repeat after a refused answer, whose id is new. */
export function identityOf(interrupt) {
  const binding = readBinding(interrupt);
  const { input, "agui:request": request } = interrupt.metadata ?? {};
  const asked = binding?.kind === "tool-approval" ? [binding.toolName, input] : [promptOf(interrupt), input, request];
  return JSON.stringify([binding?.kind, interrupt.toolCallId, binding?.responseSchemaHash, asked]);
}

function votesView(needed, approvedBy, editedBy, stoppedBy, proposed, input) {
  const soFar = approvedBy && ` Approved by ${approvedBy}.`;
  const before = editedBy && tryParse(proposed);
  return [
    editedBy && h("div.edit", {}, h("span.label", {}, `Edited by ${editedBy}`), before && difference(before, input)),
    (needed > 1 || soFar) && h("p.votes", {}, needed > 1 && `Needs ${needed} approvals.`, soFar),
    stoppedBy && h("p.votes", {}, stoppedBy),
  ];
}

export class Card {
  /** `{status, payload}` once the person has chosen. */
  answer = null;
  onAnswer = () => {};
  #kind;
  #input;
  #fields;
  #fault = h("p.fault", { role: "alert", hidden: true });
  #votes = h("div.decided");
  #showVotes = slot(this.#votes, votesView);
  #footer = h("footer");
  #actions;

  /** A `locked` card is for someone else to answer. */
  constructor(interrupt, { locked, cancellable }) {
    this.locked = locked;
    this.#input = interrupt.metadata?.input;
    const binding = readBinding(interrupt);
    const kind = (this.#kind = describe(interrupt, binding, locked));
    this.isApproval = binding?.kind === "tool-approval";
    this.#fields = h("fieldset", {}, kind.body);
    const choices = kind.choices.map((choice, at) =>
      button(at ? "secondary" : "primary", choice.label, () => this.#choose(choice)),
    );
    this.#actions = [
      ...(locked ? [badge(this.isApproval ? "Waiting for an approver" : "Waiting", "wait")] : [...choices, kind.beside]),
      (!locked || cancellable) && button("quiet", CANCEL.label, () => this.#choose(CANCEL)),
    ].filter(Boolean);
    const prompt = promptOf(interrupt);
    const header = h(
      "header",
      {},
      icon(this.isApproval ? "shield" : "ask"),
      h("strong", {}, kind.title),
      binding?.toolName && h("code", {}, binding.toolName),
      countdown(interrupt.expiresAt ?? interrupt.deadline),
    );
    this.element = h(
      "div.card",
      { role: "group", "aria-label": kind.title, onkeydown: (event) => this.#onKey(event) },
      header,
      prompt && h("p.prompt", {}, prompt),
      this.#fields,
      this.#votes,
      this.#fault,
      this.#footer,
    );
    this.reopen();
  }

  showVotes(interrupt, proposed) {
    const { needed = 1, approvedBy = [], editedBy, deniedBy, cancelledBy } = approvalOf(interrupt);
    const stoppedBy = deniedBy ? `Denied by ${deniedBy}.` : cancelledBy && `Cancelled by ${cancelledBy}.`;
    this.#showVotes(needed, approvedBy.join(", "), editedBy, stoppedBy, editedBy && proposed, this.#input);
  }

  /** Unlike a choice, it does not send the batch. */
  cancel() {
    this.#settle(CANCEL, { status: "cancelled" });
  }

  /** Chooses by a button's label. */
  choose(label) {
    this.#choose(this.#kind.choices.find((choice) => choice.label === label));
  }

  reopen() {
    this.answer = null;
    this.#fields.disabled = this.locked;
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
    (invalid?.querySelector("input, select, textarea, button") ?? invalid)?.focus({ preventScroll: true });
    invalid?.scrollIntoView({ block: "center" });
    return Boolean(invalid);
  }

  #choose(choice) {
    try {
      this.#settle(choice, choice.payload ? { status: "resolved", payload: choice.payload() } : { status: "cancelled" });
    } catch (error) {
      if (error instanceof Invalid) return void this.focusFault();
      throw error;
    }
    this.onAnswer();
  }

  #settle(choice, answer) {
    this.answer = answer;
    this.#fault.hidden = true;
    const change = button("link", "Change", () => {
      this.reopen();
      this.#actions[0].focus();
    });
    const tone = choice === CANCEL ? "plain" : choice === this.#kind.choices[0] ? "good" : "bad";
    setChildren(this.#footer, [badge(choice.chosen, tone), change]);
    change.focus({ preventScroll: true });
    this.#fields.disabled = true;
    this.element.classList.add("answered");
  }

  /** Enter in a field submits a question. It never approves: that takes the button. */
  #onKey(event) {
    const [choice] = this.#kind.choices;
    if (event.key !== "Enter" || event.isComposing || !choice.onEnter || !event.target.matches("input")) return;
    event.preventDefault();
    this.#choose(choice);
  }
}
