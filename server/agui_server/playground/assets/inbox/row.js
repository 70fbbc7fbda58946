// A batch in the inbox's list. It has no button that answers, so it is safe to click whatever moves.

import { isNamed } from "../decisions/entry.js";
import { badge, h, setText, slot } from "../dom.js";
import { promptOf } from "../pauses/card.js";
import { ago } from "../time.js";
import { oneLine } from "../values.js";
import { lastingId } from "./item.js";

const MAX_SUMMARY = 200;

/** The default message names only the tool, so that all its rows would look alike. */
function summaryOf(item) {
  const { input, "agui:binding": binding } = item.metadata ?? {};
  if (promptOf(item) !== `Allow ${binding?.toolName}?`) return "";
  const pairs = Object.entries(input ?? {}).map(([name, value]) => `${name}: ${oneLine(value)}`);
  return pairs.join(", ").slice(0, MAX_SUMMARY);
}

export class Row {
  isGone = false;
  #prompt = h("span.subject");
  #summary = h("span.summary");
  #tags = h("span.tags");
  #showTags = slot(this.#tags, (text, tone) => text && badge(text, tone));

  constructor({ id, requester, createdAt }, linkTo, open) {
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      open(id);
    };
    const about = h("span.about", {}, isNamed(requester) && h("strong", {}, requester), ago(createdAt), this.#tags);
    const headline = h("span.headline", {}, this.#prompt, " ", this.#summary);
    this.link = h("a", { href: linkTo(lastingId(id)) }, headline, about);
    // Just after a scroll the link is not laid out yet, and a click lands on the row itself.
    this.element = h("li", { onclick }, this.link);
  }

  update(batch, me) {
    const [first] = batch;
    const { needed = 1, approvedBy = [], editedBy } = first.metadata?.["agui:approval"] ?? {};
    this.ids = batch.map(({ id }) => lastingId(id));
    this.tools = batch.map(({ metadata }) => metadata?.["agui:binding"]?.toolName).filter(Boolean);
    this.canAnswer = batch.some(({ canAnswer }) => canAnswer);
    this.isOwn = first.requester === me;
    const said = batch.map(({ message, metadata }) => `${message} ${JSON.stringify(metadata?.input ?? "")}`);
    this.text = [first.requester, first.threadId, ...this.tools, ...said].join(" ").toLowerCase();
    this.isGone = false;
    this.element.classList.remove("gone");
    setText(this.#prompt, `${promptOf(first) || first.reason}${batch.length > 1 ? ` and ${batch.length - 1} more` : ""}`);
    setText(this.#summary, summaryOf(first));
    const tags = [editedBy && "edited", needed > 1 && `${approvedBy.length} of ${needed}`, !this.canAnswer && "for others"];
    this.#showTags(tags.filter(Boolean).join(" · "), this.canAnswer ? "wait" : "plain");
  }

  strike() {
    this.isGone = true;
    this.element.classList.add("gone");
    this.#showTags("no longer waiting", "plain");
  }

  mark({ hidden, current, isStop }) {
    const wanted = { ariaCurrent: String(current), tabIndex: isStop ? 0 : -1 };
    for (const [name, value] of Object.entries(wanted)) if (this.link[name] !== value) this.link[name] = value;
    if (this.element.hidden !== hidden) this.element.hidden = hidden;
  }
}
