// What was decided, and the approvals that the person asked to have remembered.

import { withQuery } from "../api.js";
import { button, empty, h, notice, setChildren, slot } from "../dom.js";
import { refresher } from "../refresher.js";
import { inFull } from "../time.js";
import { decisionView } from "./entry.js";

const PAGE = 50;

export class Decisions {
  refresh = refresher(4000, () => this.#load());
  #api;
  #path;
  #pages = 1;
  /** By their JSON, so that only an entry that has changed is drawn again. */
  #drawn = new Map();
  #grantRows = new Map();
  #person = h("input", { type: "search", "aria-label": "Person", placeholder: "Person" });
  #tool = h("input", { type: "search", "aria-label": "Tool", placeholder: "Tool" });
  #list = h("div.decision-list");
  #grants = h("ul.grants");
  #remembered = h("div", { hidden: true }, h("h3", {}, "Remembered approvals"), this.#grants, h("h3", {}, "History"));
  #note = h("div.toast");
  #showError = slot(this.#note, (message) => message && notice("bad", message));
  #more = button("secondary", "Show more", () => {
    this.#pages++;
    this.refresh({ now: true });
  });

  constructor(api, path) {
    this.#api = api;
    this.#path = path;
    const oninput = () => {
      this.#pages = 1;
      this.refresh({ now: true });
    };
    this.element = h(
      "div.column",
      {},
      h("h2", {}, "Decisions"),
      this.#remembered,
      h("div.filters", { oninput }, this.#person, this.#tool),
      this.#list,
      this.#note,
    );
  }

  async #load() {
    try {
      const [{ entries, cursor }, { grants }] = await Promise.all([
        this.#entries(),
        this.#api.get(`${this.#path}/grants`),
      ]);
      const keyed = entries.map((entry) => [JSON.stringify(entry), entry]);
      this.#drawn = new Map(keyed.map(([key, entry]) => [key, this.#drawn.get(key) ?? decisionView(entry)]));
      const isFiltered = this.#person.value || this.#tool.value;
      const none = empty(isFiltered ? "No decision has exactly this person and tool." : "Nothing has been decided yet.");
      setChildren(this.#list, [...this.#drawn.values(), ...(cursor ? [this.#more] : entries.length ? [] : [none])]);
      this.#showGrants(grants);
      this.#showError(null);
    } catch (error) {
      this.#showError(error.message);
    }
  }

  async #entries() {
    const wanted = { person: this.#person.value.trim(), toolName: this.#tool.value.trim(), limit: PAGE };
    const entries = [];
    let cursor;
    for (let page = 0; page < this.#pages && (cursor || !page); page++) {
      const answer = await this.#api.get(withQuery(`${this.#path}/decisions`, { ...wanted, cursor }));
      entries.push(...answer.decisions);
      cursor = answer.nextCursor;
    }
    return { entries, cursor };
  }

  /** One that has ended keeps its place, so that no other's Revoke moves under the pointer. */
  #showGrants(grants) {
    const ids = new Set(grants.map(({ id }) => id));
    for (const [id, row] of this.#grantRows) {
      if (ids.has(id)) continue;
      row.querySelector("button")?.replaceWith(h("span.muted", {}, "Ended"));
      this.#grantRows.delete(id);
    }
    for (const grant of grants) {
      if (!this.#grantRows.has(grant.id)) this.#grantRows.set(grant.id, this.#grants.appendChild(this.#grantRow(grant)));
    }
    this.#remembered.hidden = !this.#grants.childElementCount;
  }

  #grantRow({ id, toolName, remember, expiresAt }) {
    const fault = h("p.fault", { role: "alert" });
    const revoke = button("secondary", "Revoke", async () => {
      try {
        await this.#api.delete(`${this.#path}/grants/${encodeURIComponent(id)}`);
      } catch (error) {
        if (error.code !== "unknown-grant") return void (fault.textContent = `It was not revoked. ${error.message}`);
      }
      fault.remove();
      revoke.replaceWith(h("span.muted", { role: "status" }, "Revoked"));
      this.#grantRows.delete(id);
    });
    const terms = ` runs unasked in ${remember === "thread" ? "one chat" : "all your chats"}, until ${inFull(expiresAt)}`;
    return h("li", {}, h("div", {}, h("code", {}, toolName), terms, fault), revoke);
  }
}
