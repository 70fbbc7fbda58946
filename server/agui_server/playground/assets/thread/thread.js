// A conversation with one agent: its history, its runs, and the interrupts that are open.

import { agentPath } from "../api.js";
import { textOf } from "../values.js";
import { Run } from "./run.js";
import { Transcript } from "./transcript.js";

// Not crypto.randomUUID, which a page served over plain HTTP from another machine lacks.
function newId(prefix) {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return `${prefix}_${Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

const cancelEntry = ({ id }) => ({ interruptId: id, status: "cancelled" });

/** On a server that keeps no threads. Then the page has the only copy, and `saved` gives it. */
export class Thread {
  transcript = new Transcript();
  runs = [];
  /** A new array each time the person has to answer, even if it is the same pause again. */
  interrupts = [];
  /** `{interrupts, error}` as the person's own last request left them. Others may have changed them since. */
  ownStep = null;
  /** By call id, the payload of the person's last answer. */
  answers = new Map();
  /** By call id, `{entry, answer}` from the server's decisions. */
  decisions = new Map();
  /** Repeats the last request, when that may help. Else null. */
  retry = null;
  /** Its history has yet to come. */
  loading = false;
  /** Why it may be out of date. */
  trouble = null;
  /** Settles when the server has answered the latest request. */
  opening = null;
  #abort = null;
  #stepped;
  /** Interrupts whose answers were sent, with no word on what became of them. */
  #unconfirmed = [];

  /** `changed` is called often, and `stepped` when a run begins or ends. */
  constructor(api, agent, { changed, stepped }, saved = {}) {
    Object.assign(this, { api, agent, changed, path: agentPath(agent.name), id: saved.id ?? newId("thread") });
    this.#stepped = stepped;
    this.transcript.restore(saved.messages ?? [], saved.state);
    this.interrupts = saved.interrupts ?? [];
    this.answers = new Map(saved.answers);
    this.#unconfirmed = saved.unconfirmed ?? [];
  }

  saved() {
    const { id, interrupts, transcript } = this;
    const { messages, state } = transcript;
    return { id, messages, state, interrupts, answers: [...this.answers], unconfirmed: this.#unconfirmed };
  }

  get running() {
    return this.#abort !== null;
  }

  get title() {
    return textOf(this.transcript.messages.find(({ role }) => role === "user")?.content).slice(0, 200);
  }

  isInDoubt(callId) {
    return this.#unconfirmed.some(({ toolCallId }) => toolCallId === callId);
  }

  /** Keeps it up to date with the server, which here has nothing to add. */
  watch() {}

  unwatch() {}

  /** A message cancels what is open. The server never takes back a call that ran: it sends the recorded result. */
  send(content) {
    if (this.running) return;
    this.transcript.add({ id: newId("msg"), role: "user", content });
    const abandoned = [...this.interrupts, ...this.#unconfirmed];
    return this.#run(textOf(content), abandoned, abandoned.map(cancelEntry));
  }

  /** One entry for each open interrupt, in their order. */
  resume(entries) {
    // The cards may be a frame behind.
    if (this.running || entries.some(({ interruptId }, at) => interruptId !== this.interrupts[at]?.id)) return;
    for (const [at, { toolCallId }] of this.interrupts.entries()) this.answers.set(toolCallId, entries[at].payload);
    const paused = this.runs.findLast((run) => run.interrupts.length);
    return this.#run(paused ? `Resume of run ${paused.number}` : "Resume", this.interrupts, entries);
  }

  stop() {
    this.#abort?.abort();
  }

  /** What the server has now is the whole truth. */
  restore({ messages, state, interrupts }) {
    this.transcript.restore(messages, state);
    [this.interrupts, this.#unconfirmed] = [interrupts, []];
  }

  /** The id for a request that is sent again. */
  idForRetry() {
    return undefined;
  }

  notice(tone, content, details = {}) {
    this.transcript.add({ id: newId("notice"), role: "notice", tone, content, ...details });
  }

  async #run(title, answered, resume, id = newId("run"), isRetry = false) {
    const { transcript } = this;
    const body = JSON.stringify({
      threadId: this.id,
      runId: id,
      protocolVersion: "1.0",
      messages: transcript.outgoing(),
      state: transcript.state,
      resume: resume.length ? resume : undefined,
    });
    const undo = transcript.checkpoint();
    const run = await this.play({ id, title, path: this.path, body }, answered);
    // A repeated resume is safe: the server answers it from its record. After a closing error its pauses are spent.
    const mayHelp = ["refused", "cut-off"].includes(run.status) || (run.status === "error" && !resume.length);
    // Cards that are open again may be changed, so only they may say what is sent.
    if (mayHelp && !this.interrupts.length) {
      this.retry = () => {
        if (this.running) return;
        undo();
        this.#run(title, answered, resume, this.idForRetry(run), true);
      };
      // The server has closed a pause that this page no longer knew of, and asks for the message again.
      if (run.error?.code === "unanswered-interrupt" && !isRetry) this.retry();
    }
    this.changed();
  }

  /** Shows a run from its first event to its last. `request` is what a `Run` is made of. */
  async play(request, answered) {
    const run = new Run({ ...request, number: this.runs.length + 1 });
    const [wasOpen, wasUnconfirmed] = [this.interrupts, this.#unconfirmed];
    this.runs.push(run);
    [this.interrupts, this.retry, this.#unconfirmed] = [[], null, answered];
    this.#abort = new AbortController();
    this.#step(run);
    run.end(await this.#read(run, this.#abort.signal));
    this.#abort = null;
    this.transcript.endRun();
    this.#settlePauses(run, wasOpen, wasUnconfirmed);
    this.#report(run);
    this.#step(run);
    return run;
  }

  #step({ body, error }) {
    if (body) this.ownStep = { interrupts: this.interrupts, error };
    this.#stepped(this);
    this.changed();
  }

  /** Reads the stream to its end, and says what to call that end if no terminal event came. */
  async #read(run, signal) {
    let batches;
    try {
      this.opening = this.api.stream(run.path, { body: run.body, signal });
      batches = await this.opening;
      for await (const events of batches) {
        for (const event of events) {
          run.record(event);
          this.transcript.apply(event);
        }
        this.changed();
      }
    } catch (error) {
      if (signal.aborted) return "stopped";
      if (!batches) run.error = { code: error.code, message: error.message };
    }
    return batches ? "cut-off" : "refused";
  }

  #settlePauses(run, wasOpen, wasUnconfirmed) {
    const committed = run.events.some(({ event }) => event.name === "interrupts:committed");
    if (run.finish || committed) {
      [this.interrupts, this.#unconfirmed] = [run.interrupts, []];
    } else if (run.error) {
      this.interrupts = wasOpen.map((interrupt) => withFault(interrupt, run.error));
      this.#unconfirmed = wasUnconfirmed;
    } else if (!this.#unconfirmed.some(({ toolCallId }) => toolCallId && !this.transcript.resultOf(toolCallId))) {
      this.#unconfirmed = [];
    }
  }

  #report({ status, error, finish }) {
    // What the server did not hear of is no part of its thread, so word of it goes when that is restored.
    const transient = status === "refused" || status === "cut-off";
    if (error && this.interrupts.length) return; // It shows on the cards.
    if (error) this.notice("bad", error.message, { code: error.code, transient });
    else if (status === "cut-off") this.notice("bad", "The stream ended before the run did.", { code: status, transient });
    else if (status === "stopped" && this.#unconfirmed.length) {
      this.notice("plain", "Stopped. An approved tool runs to its end, and its result comes with the next reply.");
    } else if (status === "stopped") this.notice("plain", "Stopped.");
    else if (status === "cancelled") this.notice("plain", "The run was cancelled.");
    else if (finish.outcome?.pendingToolCallIds?.length) {
      this.notice("plain", "The agent left a call to a frontend tool, and the playground runs none.");
    } else if (finish.result !== undefined) this.notice("plain", "Result", { value: finish.result });
  }
}

/** With AGUI_DIALECT=tanstack, what was wrong with an answer comes in the `RUN_ERROR`, not in a repeated pause. */
function withFault(interrupt, error) {
  const fault = error.metadata?.tanstack?.interruptErrors?.find(({ interruptId }) => interruptId === interrupt.id);
  return fault ? { ...interrupt, metadata: { ...interrupt.metadata, "agui:error": fault } } : interrupt;
}
