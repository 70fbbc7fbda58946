// The open item of the inbox: its cards, the conversation that led to them, and afterwards what came of it.

import { withQuery } from "../api.js";
import { assistantEntry, userEntry } from "../chat/entries.js";
import { decisionView, isNamed } from "../decisions/entry.js";
import { button, h, notice, setChildren, setText, slot } from "../dom.js";
import { Pause } from "../pauses/pause.js";
import { refresher } from "../refresher.js";
import { ago } from "../time.js";

const GONE = [404, 409, 410];

/** An edit adds a third part to an item's id. */
export const lastingId = (id) => id.split(".").slice(0, 2).join(".");

export class Item {
  refresh = refresher(2000, () => this.#load());
  /** As the server last gave it, with its `batch`. */
  #item = null;
  #desk;
  #pause = null;
  #proposed = null;
  #isGone = false;
  #isSettled = false;
  /** Counts answers, so that what was asked for before one is not taken for newer. */
  #steps = 0;
  #isAnswering = false;
  #title = h("h2", { tabindex: -1 }, "Request");
  #about = h("span.muted");
  #body = h("div");
  #outcome = h("div");
  #conversation = h("div.conversation");
  #note = h("div.toast");
  #showError = slot(this.#note, (message) => message && notice("bad", message));
  #showOutcome = slot(this.#outcome, (text) => text && decisionView(this.#decision));
  #decision = null;

  /** `desk` has the `api`, the agent's `path`, who the reader is (`me`), and `stepped`, to call after an answer. */
  constructor(id, desk, link) {
    this.id = id;
    this.#desk = desk;
    const copy = button("link", "Copy link", () =>
      navigator.clipboard.writeText(link).then(() => setText(copy, "Copied"), () => {}),
    );
    const header = h("header", {}, this.#title, this.#about, navigator.clipboard && copy);
    this.element = h("div.item", {}, header, this.#body, this.#outcome, this.#conversation, this.#note);
  }

  get isGone() {
    return this.#isGone;
  }

  focus() {
    this.#title.focus();
  }

  #url(id = this.id) {
    return `${this.#desk.path}/interrupts/${encodeURIComponent(id)}`;
  }

  async #load() {
    if (this.#isAnswering || this.#isSettled) return;
    const steps = this.#steps;
    try {
      if (!this.#isGone) await this.#loadItem(steps);
      if (this.#isGone) await this.#loadOutcome();
      else if (!this.#proposed) await this.#loadConversation();
      this.#showError(null);
    } catch (error) {
      this.#showError(GONE.includes(error.status) ? null : error.message);
    }
  }

  async #loadItem(steps) {
    const item = await this.#desk.api.get(this.#url()).catch((error) => {
      if (!GONE.includes(error.status)) throw error;
      if (error.status === 404) return { why: "This item is no longer waiting, or is not for you." };
      return { why: error.code === "conflict" ? "This item is no longer waiting." : error.message };
    });
    if (steps !== this.#steps) return;
    if (item.why) return this.#retire(notice("plain", item.why));
    this.#item = item;
    if (this.#pause) return this.#pause.follow(item.batch);
    const isOwn = item.requester === this.#desk.me;
    setText(this.#title, isOwn ? "Your request" : `Request from ${item.requester}`);
    this.#about.append(ago(item.createdAt));
    const [submit, proposed] = [(resume) => this.#answer(resume), (id) => this.#proposed?.get(id)];
    this.#pause = new Pause({ submit, proposed, isOwn, inParts: true });
    this.#pause.show(item.batch);
    this.#body.append(this.#pause.element);
  }

  async #loadConversation() {
    const { messages, earlier } = await this.#desk.api.get(`${this.#url()}/conversation`);
    const calls = messages.flatMap((message) => message.toolCalls ?? []);
    this.#proposed = new Map(calls.map((call) => [call.id, call.function.arguments]));
    const said = messages.filter(({ content }) => content).map(({ role, content }) => {
      const entry = role === "user" ? userEntry() : assistantEntry();
      entry.update(content);
      return entry.element;
    });
    const who = isNamed(this.#item.requester) ? `${this.#item.requester}'s` : "the requester's";
    setChildren(this.#conversation, [
      h("h3", {}, "What led to it"),
      h("p.hint", {}, `From ${who} chat`, earlier > 0 && `, without ${earlier} earlier messages`, "."),
      h("div.entries", {}, said),
    ]);
    if (!this.#isGone && !this.#isAnswering) this.#pause.follow(this.#item.batch);
  }

  async #loadOutcome() {
    const { api, path } = this.#desk;
    const { decisions } = await api.get(withQuery(`${path}/decisions`, { threadId: this.#item?.threadId, limit: 200 }));
    const isOurs = ({ interruptId }) => interruptId === lastingId(this.id);
    this.#decision = decisions.find(({ answers }) => answers.some(isOurs));
    this.#showOutcome(this.#decision && JSON.stringify(this.#decision));
    this.#isSettled = !this.#decision?.answers.some(({ outcome }) => outcome === "running" || outcome === "unknown");
  }

  async #answer(resume) {
    const { batch } = this.#pause;
    this.#isAnswering = true;
    this.#steps++;
    try {
      const { runId } = await this.#desk.api.post(this.#url(resume[0].interruptId), { resume });
      if (runId) this.#retire(notice("good", "Your answer was taken."));
      else {
        this.#pause.show([]); // It comes back with the vote in it.
        this.#tell(notice("good", "Your answer was taken. Others have yet to answer."));
      }
    } catch (error) {
      if (GONE.includes(error.status)) {
        // After another's edit it is still open, and the next look brings it back.
        this.#pause.follow([]);
        this.#tell(notice("bad", `Your answer was not taken. ${error.message}`));
      } else {
        const doubt = error.status ? "" : " Your answer may not have arrived.";
        batch.fail({ ...error, message: error.message + doubt });
        batch.showFault();
      }
    }
    this.#isAnswering = false;
    this.#desk.stepped();
    this.refresh({ now: true });
  }

  #tell(word) {
    setChildren(this.#body, [word, this.#pause.element]);
    this.#title.focus();
  }

  #retire(word) {
    const hadFocus = this.#isAnswering || this.#body.contains(document.activeElement);
    const refusal = this.#isAnswering ? null : this.#body.querySelector(":scope > [role=alert]");
    this.#isGone = true;
    setChildren(this.#body, [refusal ?? word]);
    if (hadFocus) this.#title.focus();
  }
}
