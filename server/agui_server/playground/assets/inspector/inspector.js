// The thread's runs, and all that was sent and received in the chosen one.

import { badge, byId, empty, h, setChildren, slot } from "../dom.js";
import { asCurl } from "./curl.js";
import { bindingsPanel, requestPanel, statePanel, usagePanel } from "./panels.js";
import { counted, duration, Timeline } from "./timeline.js";

const TONES = { running: "busy", success: "good", interrupt: "wait", cancelled: "plain", stopped: "plain" };

export class Inspector {
  #thread = null;
  #run = null;
  #latest = null;
  #tab = "events";
  #read = 0;
  #tabs = [...byId("tabs").children];
  #rows = new WeakMap();
  #timelines = new WeakMap();
  #fill = slot(byId("panel"), () => this.#panel());

  constructor() {
    for (const tab of this.#tabs) tab.addEventListener("click", () => this.#openTab(tab));
    byId("tabs").addEventListener("keydown", (event) => this.#onTabKey(event));
    byId("copy-curl").addEventListener("click", () => this.#copyCurl());
  }

  show(thread) {
    this.#thread = thread;
    const latest = thread.runs.at(-1) ?? null;
    const isNew = latest !== this.#latest;
    if (isNew) this.#run = this.#latest = latest;
    const run = this.#run;
    setChildren(
      byId("runs"),
      thread.runs.map((each) => this.#row(each)),
    );
    if (isNew) byId("runs").scrollTop = byId("runs").scrollHeight;
    byId("copy-curl").disabled = !run;

    const panel = byId("panel");
    const atEnd = panel.scrollHeight - panel.scrollTop - panel.clientHeight < 30;
    const before = this.#read;
    this.#fill(run, this.#tab, run?.status, this.#tab === "state" && thread.transcript.state);
    if (!run || this.#tab !== "events") return;
    this.#timelines.get(run).update();
    this.#read = run.events.length;
    if (atEnd && run === latest && before !== this.#read) panel.scrollTop = panel.scrollHeight;
  }

  #panel() {
    const run = this.#run;
    if (!run) return empty("Send something, and each event of its run shows here as it arrives.");
    if (this.#tab === "bindings") return bindingsPanel(run.interrupts);
    if (this.#tab === "state") return statePanel(this.#thread.transcript.state);
    if (this.#tab === "usage") return usagePanel(run, this.#thread.runs);
    if (this.#tab === "request") return requestPanel(run, this.#curl());
    if (!this.#timelines.has(run)) this.#timelines.set(run, new Timeline(run));
    return [
      this.#timelines.get(run).element,
      run.status === "refused" && empty(`No stream began. ${run.error.message}`),
    ];
  }

  #row(run) {
    if (!this.#rows.has(run)) {
      const choose = () => {
        this.#run = run;
        this.show(this.#thread);
      };
      const element = h("button.run", {
        type: "button",
        title: run.title,
        onclick: choose,
      });
      this.#rows.set(run, { element, fill: slot(element, () => this.#summary(run)) });
    }
    const { element, fill } = this.#rows.get(run);
    fill(run.status, run.parentRunId);
    element.classList.toggle("child", Boolean(run.parentRunId));
    element.setAttribute("aria-current", run === this.#run);
    return element;
  }

  #summary(run) {
    const parent = this.#thread.runs.find(({ id }) => id === run.parentRunId);
    const facts = [
      run.parentRunId && `parent: ${parent ? `run ${parent.number}` : run.parentRunId}`,
      run.duration !== null && `${counted(run.events.length, "event")} · ${duration(run.duration)}`,
    ];
    return [
      h("span.number", {}, String(run.number)),
      h("span.title", {}, run.title),
      badge(run.status, TONES[run.status] ?? "bad"),
      h("span.muted", {}, facts.filter(Boolean).join(" · ") || "streaming"),
    ];
  }

  #openTab(chosen) {
    for (const tab of this.#tabs) {
      tab.setAttribute("aria-selected", tab === chosen);
      tab.tabIndex = tab === chosen ? 0 : -1;
    }
    this.#tab = chosen.dataset.tab;
    byId("panel").setAttribute("aria-label", chosen.textContent);
    if (this.#thread) this.show(this.#thread);
    byId("panel").scrollTop = 0;
  }

  #onTabKey(event) {
    const at = this.#tabs.indexOf(event.target);
    const next = { ArrowLeft: at - 1, ArrowRight: (at + 1) % this.#tabs.length, Home: 0, End: -1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    this.#tabs.at(next).focus();
    this.#openTab(this.#tabs.at(next));
  }

  #curl() {
    return asCurl(this.#run, { withKey: Boolean(this.#thread.api.key) });
  }

  async #copyCurl() {
    const note = byId("copied");
    try {
      await navigator.clipboard.writeText(this.#curl());
      note.textContent = "Copied";
    } catch {
      // A page served over plain HTTP from another machine has no clipboard.
      this.#openTab(this.#tabs.find((tab) => tab.dataset.tab === "request"));
      getSelection().selectAllChildren(byId("panel").querySelector(".curl"));
      note.textContent = "Selected, ready to copy";
    }
    setTimeout(() => (note.textContent = ""), 2500);
  }
}
