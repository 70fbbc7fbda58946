// Who is signed in: the key, and what the server says of it.

import { Api } from "./api.js";
import { byId, h, setText } from "./dom.js";
import { refresher } from "./refresher.js";
import { recall, remember } from "./storage.js";

export class SignIn {
  api;
  /** The server's list of agents for this key, or else the `error`. Both are null until it has answered. */
  listing = null;
  error = null;
  /** Also while nothing is typed: a cookie can come to stand for another person. */
  refresh = refresher(5000, () => this.#load());
  #field = byId("api-key");
  #people = byId("person");
  #changed;

  constructor(changed) {
    this.#changed = changed;
    this.#field.addEventListener("input", () => this.#field.removeAttribute("aria-invalid"));
    this.#field.addEventListener("change", () => this.#use(this.#field.value.trim()));
    this.#people.addEventListener("change", () => this.#use(this.#people.value));
    byId("key-form").addEventListener("submit", (event) => {
      event.preventDefault();
      byId("message").focus();
    });
  }

  start() {
    this.#use(recall("sessionStorage", "key") ?? "");
  }

  #use(key) {
    this.api = new Api(key, (api) => api === this.api && this.#refuse());
    this.#field.value = key;
    remember("sessionStorage", "key", key);
    [this.listing, this.error] = [null, null];
    setText(byId("who"), "");
    this.#changed();
    this.refresh({ now: true });
  }

  #refuse() {
    if (!this.#field.hasAttribute("aria-invalid")) this.#field.focus();
    this.#field.setAttribute("aria-invalid", "true");
  }

  async #load() {
    const { api } = this;
    const answer = await api.get("agents").catch((error) => error);
    if (api !== this.api) return;
    if (answer instanceof Error) {
      // Through an outage, or a token's end, what was open stays open.
      if (this.listing || this.error?.message === answer.message) return;
      this.error = answer;
    } else {
      if (JSON.stringify(answer) === JSON.stringify(this.listing)) return;
      if (answer.people && !answer.people.some(({ key }) => key === api.key)) return this.#use(answer.people[0].key);
      [this.listing, this.error] = [answer, null];
      this.#show(answer);
    }
    this.#changed();
  }

  /** The demo has `people` to choose from. */
  #show({ caller, people = [] }) {
    this.#people.replaceChildren(...people.map(({ id, key }) => h("option", { value: key }, id)));
    this.#people.value = this.api.key;
    byId("people").hidden = !people.length;
    byId("key-form").hidden = people.length > 0;
    setText(byId("who"), caller?.id ?? "");
    byId("who").title = caller ? `Signed in as ${[caller.id, ...caller.roles.map((role) => `role ${role}`)].join(", ")}` : "";
  }
}
