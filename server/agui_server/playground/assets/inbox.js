// A durable server's open interrupts, from every thread that the caller may answer.

import { agentPath } from "./api.js";
import { badge, button, byId, empty, h, setChildren } from "./dom.js";
import { Batch } from "./pauses/batch.js";

export class Inbox {
  #api;
  #onResume;
  #path = null;
  #pages = 1;
  #requests = 0;
  #lastRun = null;
  /** By batch id. An entry outlives a refresh, with what was typed into it. */
  #entries = new Map();
  #more = button("secondary", "Show more", () => {
    this.#pages++;
    this.refresh();
  });

  /** `onResume` is given the `threadId` and `runId` of each run that an answer starts. */
  constructor(api, onResume) {
    this.#api = api;
    this.#onResume = onResume;
    byId("inbox-refresh").addEventListener("click", () => this.refresh());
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

  async refresh() {
    if (!this.#path) return;
    const request = ++this.#requests;
    try {
      const { items, more } = await this.#list();
      if (request !== this.#requests) return;
      byId("inbox-count").textContent = items.length ? `${items.length}${more ? "+" : ""}` : "";
      if (document.body.dataset.view !== "inbox") return;
      const firsts = new Map(items.toReversed().map((item) => [item.batchId, item]));
      const batchIds = [...new Set(items.map((item) => item.batchId))];
      this.#entries = new Map(batchIds.map((id) => [id, this.#entries.get(id) ?? this.#entry(firsts.get(id))]));
      const shown = [...this.#entries.values(), ...(more ? [this.#more] : [])];
      setChildren(byId("inbox-list"), shown.length ? shown : [empty("Nothing is waiting for you.")]);
    } catch (error) {
      if (request !== this.#requests) return;
      byId("inbox-count").textContent = "";
      setChildren(byId("inbox-list"), [notice("bad", error.message)]);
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

  #entry({ id, batchId, requester, threadId, createdAt, canAnswer }) {
    const path = `${this.#path}/${encodeURIComponent(id)}`;
    const asked = h("time", { datetime: createdAt }, new Date(createdAt).toLocaleString());
    const locked = canAnswer === false && badge("for someone else to answer", "wait");
    const header = h("header", {}, h("strong", {}, requester), h("code", {}, threadId), locked, asked);
    const element = h("article.inbox-entry", {}, header);
    this.#api.get(path).then(
      ({ batch: items }) => {
        const batch = new Batch(items, (resume) => this.#answer(path, resume, batch));
        element.append(h("fieldset", { disabled: Boolean(locked) }, batch.element));
      },
      (error) => {
        element.append(notice("bad", error.message));
        this.#entries.delete(batchId); // the next refresh tries again
      },
    );
    return element;
  }

  async #answer(path, resume, batch) {
    try {
      const { threadId, runId } = await this.#api.post(path, { resume });
      this.#onResume(threadId, runId);
      setChildren(byId("inbox-note"), [notice("good", `Answered. The run goes on in ${threadId}.`)]);
    } catch (error) {
      const atFault = (entry) => !error.interruptId || error.interruptId === entry.interruptId;
      const fault = { code: error.code, message: error.message, path: error.field?.split(".") };
      batch.refuse(resume.map((entry) => atFault(entry) && fault));
      batch.focusFault();
      // The refresh takes away a pause that someone else has answered, so the reason must show outside it.
      setChildren(byId("inbox-note"), [404, 409, 410].includes(error.status) ? [notice("bad", error.message)] : []);
    }
    this.refresh();
  }
}

const notice = (tone, text) => h("div.notice", { "data-tone": tone }, h("p", {}, text));
