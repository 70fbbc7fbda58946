// The list of the person's chats.

import { button, byId, empty, h, notice, setChildren, setText, slot } from "../dom.js";
import { ago } from "../time.js";

export class History {
  #threads = null;
  #rows = new Map();
  #opened;
  #showFoot = slot(byId("history-foot"), (threads, error, hasMore, isEmpty) => [
    error ? notice("plain", error) : isEmpty && empty("Your chats will be listed here."),
    hasMore && button("quiet", "Show more", () => threads.showMore()),
  ]);

  constructor(opened) {
    this.#opened = opened;
  }

  show(threads) {
    if (threads !== this.#threads) this.#rows = new Map();
    this.#threads = threads;
    const { headings } = threads;
    this.#rows = new Map(headings.map(({ threadId: id }) => [id, this.#rows.get(id) ?? this.#row(id)]));
    for (const heading of headings) this.#rows.get(heading.threadId).update(heading);
    const elements = [...this.#rows.values()].map((row) => row.element);
    setChildren(byId("history-list"), elements);
    this.#showFoot(threads, threads.error, threads.hasMore, !headings.length);
  }

  #row(id) {
    const [subject, about] = [h("span.subject"), h("span.about")];
    const showTime = slot(about, ago);
    const open = button("row-button", [subject, about], () => {
      this.#threads.open(id);
      this.#opened();
    });
    const update = ({ title, updatedAt }) => {
      setText(subject, title || "Untitled");
      showTime(updatedAt);
      open.ariaCurrent = String(id === this.#threads.current.id);
    };
    return { element: h("li", {}, open), update };
  }
}
