// All that one person has open with one agent. Another person, or another agent, has a desk of their own.

import { agentPath, withQuery } from "./api.js";
import { Decisions } from "./decisions/decisions.js";
import { Inbox } from "./inbox/inbox.js";
import { Threads } from "./thread/threads.js";

const CHAT_VIEWS = ["history", "chat", "inspector"];

export class Desk {
  inbox = null;
  decisions = null;
  #view = null;

  constructor(api, agent, { durable, me, changed }) {
    const path = agentPath(agent.name);
    this.agent = agent;
    const shelf = JSON.stringify([me, agent.name]);
    const stepped = () => this.#view && this.inbox.refresh({ shown: this.#view === "inbox", now: true });
    this.threads = new Threads(api, agent, { durable, me, shelf, changed, stepped });
    if (!durable) return;
    const linkTo = (item) => new URL(withQuery(location.pathname, { agent: agent.name, item }), location).href;
    this.inbox = new Inbox({ api, path, me, linkTo, stepped, moved: changed });
    this.decisions = new Decisions(api, path);
  }

  /** Asks the server for what `view` shows, if that is due. With no view, the desk is out of sight. */
  refresh(view, { now = view !== this.#view } = {}) {
    this.#view = view;
    this.threads.refresh({ shown: CHAT_VIEWS.includes(view), now });
    if (view) this.inbox?.refresh({ shown: view === "inbox", now });
    if (view === "decisions") this.decisions?.refresh({ now });
  }
}
