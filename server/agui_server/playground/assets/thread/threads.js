// One person's threads with one agent. A durable server keeps them; otherwise this tab does.

import { agentPath, withQuery } from "../api.js";
import { tryParse } from "../json.js";
import { refresher } from "../refresher.js";
import { recall, remember } from "../storage.js";
import { StoredThread } from "./stored.js";
import { Thread } from "./thread.js";

const PAGE = 50;

export class Threads {
  current;
  /** `{threadId, title, updatedAt}`, the newest first. */
  headings = [];
  hasMore = false;
  error = null;
  #api;
  #agent;
  #durable;
  #me;
  #shelf;
  #changed;
  #stepped;
  #opened = new Map();
  #pages = 1;
  #refreshList = refresher(8000, () => this.#load());

  /** `shelf` starts the names of what the tab keeps for this person and agent. */
  constructor(api, agent, { durable, me, shelf, changed, stepped }) {
    this.#api = api;
    this.#agent = agent;
    this.#durable = durable;
    this.#me = me;
    this.#shelf = shelf;
    this.#changed = changed;
    this.#stepped = stepped;
    if (!durable) this.headings = this.#recall("list") ?? [];
    this.open(this.#recall("current"));
  }

  /** With no id, a new one. A thread that is left goes on running. */
  open(id) {
    this.current?.unwatch();
    this.current = this.#opened.get(id) ?? this.#make(id);
    this.#opened.set(this.current.id, this.current);
    this.#remember("current", this.current.transcript.messages.length || this.current.loading ? this.current.id : null);
    this.current.watch();
    this.#changed();
  }

  showMore() {
    this.#pages++;
    this.#refreshList({ now: true });
  }

  refresh({ shown, now = false }) {
    if (!shown) return this.current.unwatch();
    this.current.watch();
    if (this.#durable) this.#refreshList({ now });
  }

  #make(id) {
    const options = { me: this.#me, changed: this.#changed, stepped: (thread) => this.#note(thread) };
    if (this.#durable) return new StoredThread(this.#api, this.#agent, options, id);
    return new Thread(this.#api, this.#agent, options, (id && this.#recall(id)) || undefined);
  }

  /** A run of the thread has begun or ended. */
  #note(thread) {
    const earlier = this.headings.find(({ threadId }) => threadId === thread.id);
    const heading = { threadId: thread.id, title: earlier?.title ?? thread.title, updatedAt: new Date().toISOString() };
    this.headings = [heading, ...this.headings.filter((each) => each !== earlier)];
    if (thread === this.current) this.#remember("current", thread.id);
    if (this.#durable) return thread.running || this.#stepped();
    this.#remember("list", this.headings);
    this.#remember(thread.id, thread.saved());
  }

  async #load() {
    const [before, listed] = [this.headings, []];
    try {
      let cursor;
      for (let page = 0; page < this.#pages && (cursor || !page); page++) {
        const answer = await this.#api.get(withQuery(`${agentPath(this.#agent.name)}/threads`, { cursor, limit: PAGE }));
        listed.push(...answer.threads);
        cursor = answer.nextCursor;
      }
      // A run that began meanwhile may be missing from the answer.
      if (this.headings === before) this.headings = listed;
      [this.hasMore, this.error] = [Boolean(cursor), null];
    } catch (error) {
      this.error = error.message;
    }
    this.#changed();
  }

  #recall(name) {
    return tryParse(recall("sessionStorage", `${this.#shelf}.${name}`));
  }

  #remember(name, value) {
    remember("sessionStorage", `${this.#shelf}.${name}`, JSON.stringify(value));
  }
}
