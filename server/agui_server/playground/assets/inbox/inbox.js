// A durable server's open interrupts, from every thread that the person may answer: a list beside the open item.

import { withQuery } from "../api.js";
import { button, empty, h, notice, setChildren, setText, slot } from "../dom.js";
import { refresher } from "../refresher.js";
import { Item, lastingId } from "./item.js";
import { Row } from "./row.js";

const PAGE = 200;
/** Out of view, one small page is enough for the count. */
const GLANCE = 50;
const MAX_ITEMS = 5000;
const STEPS = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };

const option = (label) => h("option", {}, label);

export class Inbox {
  /** For the tab: how many items are open. */
  count = "";
  item = null;
  #desk;
  #isShown = false;
  #tidying = false;
  #refreshList = refresher(4000, () => this.#load());
  /** By batch, in the order in which they came. One that has gone keeps its place until the person tidies. */
  #rows = new Map();
  /** By id. Each keeps what was typed into it. */
  #items = new Map();
  #search = h("input", { type: "search", "aria-label": "Search", placeholder: "Search" });
  #whose = h("select", { "aria-label": "Show" }, ["All", "For me to answer", "My requests"].map(option));
  #tool = h("select", { "aria-label": "Tool" }, h("option", { value: "" }, "Any tool"));
  #list = h("ul.rows", { "aria-label": "Items", onkeydown: (event) => this.#onKey(event) });
  #status = h("p.hint", { role: "status" });
  #isWhole = null;
  #detail = h("div.detail-body");
  #nothing = empty("Choose an item to read it.");
  #note = h("div.toast");
  #showError = slot(this.#note, (message) => message && notice("bad", message));

  /** `desk` is `Item`'s, with `linkTo(id)`, and `moved`, to call when `count` or `item` may have changed. */
  constructor(desk) {
    this.#desk = desk;
    const tidy = button("quiet", "Refresh", () => this.#tidy());
    const filters = h("div.filters", { oninput: () => this.#filter() }, this.#search, this.#whose, this.#tool);
    const back = button("quiet.back", "← All items", () => this.#close());
    const onkeydown = (event) => event.key === "Escape" && !event.isComposing && this.#close();
    this.element = h(
      "div.split",
      {},
      h("div.listing", {}, h("header", {}, h("h2", {}, "Inbox"), tidy), filters, this.#status, this.#list),
      h("div.detail", { onkeydown }, back, this.#detail),
      this.#note,
    );
    this.#detail.append(this.#nothing);
  }

  refresh({ shown, now = false }) {
    if (shown && !this.#isShown) {
      this.#isShown = true;
      return this.#tidy();
    }
    this.#isShown = shown;
    this.#refreshList({ now });
    if (shown) this.item?.refresh({ now });
  }

  open(id, { focus = false } = {}) {
    const key = lastingId(id);
    if (this.#items.get(key)?.isGone !== false) this.#items.set(key, new Item(key, this.#desk, this.#desk.linkTo(key)));
    this.#select(this.#items.get(key));
    this.item.refresh({ now: true });
    if (focus) this.item.focus();
  }

  #select(item) {
    this.item = item;
    this.element.classList.toggle("reading", Boolean(item));
    setChildren(this.#detail, [item?.element ?? this.#nothing]);
    this.#filter();
    this.#desk.moved();
  }

  #close() {
    const row = this.#current();
    this.#select(null);
    (row?.link ?? this.#search).focus();
  }

  #current() {
    return this.item && [...this.#rows.values()].find((row) => row.ids.includes(this.item.id));
  }

  #tidy() {
    this.#tidying = true;
    this.item?.refresh({ now: true });
    return this.#refreshList({ now: true });
  }

  async #load() {
    const [isShown, tidying, items] = [this.#isShown, this.#tidying, []];
    try {
      let cursor;
      do {
        const query = { cursor, limit: isShown ? PAGE : GLANCE };
        const page = await this.#desk.api.get(withQuery(`${this.#desk.path}/interrupts`, query));
        items.push(...page.interrupts);
        cursor = page.nextCursor;
        if (isShown) this.#add(page.interrupts);
      } while (cursor && isShown && items.length < MAX_ITEMS);
      this.count = items.length ? `${items.length}${cursor ? "+" : ""}` : "";
      if (isShown) this.#strikeAllBut(new Set(items.map(({ batchId }) => batchId)), { tidying, isWhole: !cursor });
      this.#showError(null);
    } catch (error) {
      this.#showError(error.message);
    }
    this.#desk.moved();
  }

  #add(items) {
    const tools = new Set([...this.#tool.options].map(({ value }) => value));
    for (const [batchId, batch] of Map.groupBy(items, (item) => item.batchId)) {
      if (!this.#rows.has(batchId)) {
        this.#rows.set(batchId, new Row(batch[0], this.#desk.linkTo, (id) => this.open(id, { focus: true })));
        this.#list.append(this.#rows.get(batchId).element);
      }
      this.#rows.get(batchId).update(batch, this.#desk.me);
      for (const name of this.#rows.get(batchId).tools) {
        if (!tools.has(name)) this.#tool.append(option(name));
        tools.add(name);
      }
    }
    this.#filter();
  }

  #strikeAllBut(open, { tidying, isWhole }) {
    for (const [batchId, row] of this.#rows) {
      if (open.has(batchId)) continue;
      row.strike();
      if (!tidying) continue;
      row.element.remove();
      this.#rows.delete(batchId);
    }
    if (tidying) this.#tidying = false;
    this.#isWhole = isWhole;
    this.#filter();
  }

  #filter() {
    const words = this.#search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const [whose, tool, current] = [this.#whose.selectedIndex, this.#tool.value, this.#current()];
    const rows = [...this.#rows.values()];
    const fits = (row) =>
      [true, row.canAnswer, row.isOwn][whose] &&
      (!tool || row.tools.includes(tool)) &&
      words.every((word) => row.text.includes(word));
    const shown = new Set(rows.filter(fits));
    // The list is one stop for Tab, and the arrow keys move within it.
    const stop = shown.has(current) ? current : shown.values().next().value;
    for (const row of rows) row.mark({ hidden: !shown.has(row), current: row === current, isStop: row === stop });
    const [open, matching] = [rows, [...shown]].map((list) => list.filter((row) => !row.isGone).length);
    const count = `${matching === open ? "" : `${matching} of `}${open} waiting`;
    const more = this.#isWhole === false ? ". More follow once these are answered." : "";
    setText(this.#status, open ? count + more : this.#isWhole === null ? "Loading…" : "Nothing is waiting for you.");
  }

  #onKey(event) {
    if (!Object.hasOwn(STEPS, event.key)) return;
    event.preventDefault();
    const links = [...this.#list.querySelectorAll("li:not([hidden]) > a")];
    links[Math.min(Math.max(links.indexOf(event.target) + STEPS[event.key], 0), links.length - 1)]?.focus();
  }
}
