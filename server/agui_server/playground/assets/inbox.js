// A durable server's open interrupts, from every thread that the caller may answer.

import { agentPath } from "./api.js";
import { button, byId, empty, h, setChildren } from "./dom.js";
import { Batch } from "./pauses/batch.js";

const GONE = [404, 409, 410];

export class Inbox {
  #api;
  #onResume;
  #path = null;
  #pages = 1;
  #requests = 0;
  #lastRun = null;
  /** An entry outlives a refresh, with what was typed into it. */
  #entries = new Map();
  #more = button("secondary", "Show more", () => {
    this.#pages++;
    this.refresh();
  });

  /** The id of the item that a link named. While it is set, only its batch is shown, so that no other is taken for it. */
  linked = null;
  #all = button("secondary", "Show the whole inbox", () => {
    this.linked = null;
    this.tidy();
  });

  /** `onResume` is given the `threadId` and `runId` of each run that an answer starts. */
  constructor(api, onResume) {
    this.#api = api;
    this.#onResume = onResume;
    byId("inbox-refresh").addEventListener("click", () => this.tidy());
  }

  /** Shows this agent's inbox. Null means that there is none. */
  watch(agent) {
    this.#path = agent === null ? null : `${agentPath(agent)}/interrupts`;
    this.#pages = 1;
    this.#entries = new Map();
    byId("inbox-list").replaceChildren();
    byId("inbox-note").replaceChildren();
    this.refresh();
  }

  /** A run that ended in the chat may have opened or closed something. */
  noteRun(run) {
    if (run !== this.#lastRun) this.refresh();
    this.#lastRun = run;
  }

  /** Clears away what is no longer waiting. Only the person may ask for that, since it moves the rest. */
  tidy() {
    for (const [key, entry] of this.#entries) if (entry.gone) this.#entries.delete(key);
    return this.refresh();
  }

  async refresh() {
    if (!this.#path) return;
    const request = ++this.#requests;
    try {
      const [{ items, more }, linked] = await Promise.all([this.#list(), this.linked && this.#linkedBatch()]);
      if (request !== this.#requests) return;
      byId("inbox-note").replaceChildren();
      byId("inbox-count").textContent = items.length ? `${items.length}${more ? "+" : ""}` : "";
      if (document.body.dataset.view === "inbox") this.#show(linked || items, more);
    } catch (error) {
      if (request === this.#requests) setChildren(byId("inbox-note"), [notice("bad", error.message)]);
    }
  }

  /** Nothing moves: an entry that has gone keeps its place, and a new one comes last. So a click is for what was read. */
  #show(items, more) {
    const batches = [...Map.groupBy(items, (item) => item.batchId).values()];
    // An edit gives an item a new id, and a vote changes who may answer. Either makes it another entry.
    const open = new Map(batches.map((batch) => [batch.map((item) => `${item.id} ${item.canAnswer}`).join(), batch]));
    for (const [key, entry] of this.#entries) if (!open.has(key)) retire(entry);
    for (const [key, batch] of open) {
      if (this.#entries.get(key)?.gone) this.#entries.set(`${key} ${this.#requests}`, this.#entries.get(key));
      if (this.#entries.get(key)?.gone !== false) this.#entries.set(key, this.#entry(batch));
      this.#entries.get(key).batch.showVotes(batch);
    }
    const list = byId("inbox-list");
    const wanted = new Set([...this.#entries.values()].map((entry) => entry.element));
    const shown = new Set([...[...list.children].filter((element) => wanted.has(element)), ...wanted]);
    setChildren(list, [...shown, ...this.#footer(open.size, more)]);
  }

  #footer(waiting, more) {
    if (!this.linked) return more ? [this.#more] : waiting ? [] : [empty("Nothing is waiting for you.")];
    return waiting ? [this.#all] : [empty("The linked item is no longer waiting, or is not for you."), this.#all];
  }

  async #linkedBatch() {
    try {
      return (await this.#api.get(`${this.#path}/${encodeURIComponent(this.linked)}`)).batch;
    } catch (error) {
      if (GONE.includes(error.status)) return [];
      throw error;
    }
  }

  async #list() {
    const items = [];
    let cursor;
    for (let page = 0; page < this.#pages && (cursor || !page); page++) {
      const answer = await this.#api.get(this.#path + (cursor ? `?${new URLSearchParams({ cursor })}` : ""));
      items.push(...answer.interrupts);
      cursor = answer.nextCursor;
    }
    return { items, more: Boolean(cursor) };
  }

  #entry(items) {
    const [{ requester, threadId, createdAt }] = items;
    const mine = items.filter((item) => item.canAnswer);
    const asked = h("time", { datetime: createdAt }, new Date(createdAt).toLocaleString());
    const locked = !mine.length;
    const header = h("header", {}, h("strong", {}, requester), h("code", {}, threadId), asked);
    const entry = { gone: false, path: `${this.#path}/${encodeURIComponent((mine[0] ?? items[0]).id)}` };
    const batch = new Batch(locked ? items : mine, (resume) => this.#answer(entry, resume, batch));
    entry.batch = batch;
    entry.element = h("article.inbox-entry", {}, header, h("fieldset", { disabled: locked }, batch.element));
    return entry;
  }

  async #answer(entry, resume, batch) {
    try {
      const { threadId, runId } = await this.#api.post(entry.path, { resume });
      if (runId) this.#onResume(threadId, runId);
      retire(entry, notice("good", runId ? `Answered. The run goes on in ${threadId}.` : "Answered. Others have yet to."));
    } catch (error) {
      if (GONE.includes(error.status)) {
        retire(entry, notice("bad", `Your answer was not taken. ${error.message}`));
      } else {
        const atFault = ({ interruptId }) => !error.interruptId || error.interruptId === interruptId;
        const fault = { code: error.code, message: error.message, path: error.field?.split(".") };
        batch.refuse(resume.map((answer) => atFault(answer) && fault));
        batch.focusFault();
      }
    }
    this.refresh();
  }
}

/** Puts word of what became of an entry where its cards were, at the same height. */
function retire(entry, outcome = null) {
  if (entry.gone && !outcome) return;
  entry.element.style.minHeight = `${entry.element.getBoundingClientRect().height}px`;
  entry.element.lastChild.replaceWith(outcome ?? notice("plain", "This is no longer waiting as it was shown."));
  entry.gone = true;
}

const notice = (tone, text) => h("div.notice", { "data-tone": tone, role: "status" }, h("p", {}, text));
