// A batch in the inbox's list. It has no button that answers, so it is safe to click whatever moves.

import { isNamed } from "../decisions/entry.js";
import { badge, h, setText, slot } from "../dom.js";
import { promptOf } from "../pauses/card.js";
import { ago } from "../time.js";
import { lastingId } from "./item.js";

export class Row {
  isGone = false;
  #prompt = h("span.subject");
  #tags = h("span.tags");
  #showTags = slot(this.#tags, (text, tone) => text && badge(text, tone));

  constructor({ id, requester, createdAt }, linkTo, open) {
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      open(id);
    };
    const about = h("span.about", {}, isNamed(requester) && h("strong", {}, requester), ago(createdAt), this.#tags);
    this.link = h("a", { href: linkTo(lastingId(id)), onclick }, this.#prompt, about);
    this.element = h("li", {}, this.link);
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
