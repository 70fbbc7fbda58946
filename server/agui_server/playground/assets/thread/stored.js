// A thread that a durable server keeps. Between runs, the page shows what the server says of it, and nothing else.

import { withQuery } from "../api.js";
import { Thread } from "./thread.js";

const PATIENCE = 3000;

export class StoredThread extends Thread {
  /** Of what the server last said. Null when that has to be asked at once. */
  #version = null;
  /** The server may have it. */
  #exists;
  #watching = null;
  #owner;

  constructor(api, agent, options, id) {
    super(api, agent, options, { id });
    this.#owner = options.me;
    this.loading = this.#exists = Boolean(id);
  }

  /** Waits for the thread's next change, and shows it. To be called again and again. */
  async watch() {
    if (this.running || this.#watching || !this.#exists) return;
    const { signal } = (this.#watching = new AbortController());
    const after = this.trouble ? null : this.#version;
    try {
      const stored = await this.api.get(withQuery(`${this.path}/threads/${encodeURIComponent(this.id)}`, { after }), signal);
      const decisions = await this.#decisions(stored, signal);
      if (signal.aborted) return;
      this.#take(stored, decisions);
    } catch (error) {
      if (signal.aborted) return;
      if (error.code === "unknown-thread") this.#forget();
      else this.trouble = `${error.message} This chat may be out of date.`;
    }
    if (this.#watching?.signal === signal) this.#watching = null;
    this.changed();
  }

  unwatch() {
    this.#watching?.abort();
    this.#watching = null;
  }

  /** The run outlives its connection, so it has to be told. Its stream then says how it ended. */
  async stop() {
    const run = this.runs.at(-1);
    if (!this.running) return;
    await Promise.race([this.opening.catch(() => {}), new Promise((resolve) => setTimeout(resolve, PATIENCE))]);
    try {
      await this.api.post(`${this.path}/cancel`, { threadId: this.id, runId: run.id });
    } catch (error) {
      if (run.status === "running") super.stop();
      this.notice("bad", `The run may still be going. ${error.message}`, { code: error.code, transient: true });
    }
    this.changed();
  }

  /** A run that has gone on without us is replayed under its id. */
  idForRetry(run) {
    return run.status === "error" ? undefined : run.id;
  }

  async play(request, answered) {
    this.unwatch();
    this.#exists = true;
    const run = await super.play(request, answered);
    if (run.status === "cut-off" || run.status === "stopped") this.#version = null; // It may be there to join.
    queueMicrotask(() => run.finish && this.watch());
    return run;
  }

  async #decisions({ messages }, signal) {
    if (!messages.some((message) => message.toolCalls?.length)) return [];
    try {
      const path = withQuery(`${this.path}/decisions`, { threadId: this.id, limit: 200 });
      // An approver also gets those of other people, whose threads may have the same id.
      return (await this.api.get(path, signal)).decisions.filter(({ requester }) => requester === this.#owner);
    } catch (error) {
      if (error.code === "loopback-only") return [];
      throw error;
    }
  }

  #take(stored, entries) {
    [this.trouble, this.loading] = [null, false];
    // A call's approval says more than a question that it asked afterwards.
    const answers = entries.toReversed().flatMap((entry) => entry.answers.map((answer) => ({ entry, answer })));
    const ranked = [...answers, ...answers.filter(({ answer }) => answer.approved !== undefined)];
    this.decisions = new Map(ranked.map((decided) => [decided.answer.toolCallId, decided]));
    if (stored.version === this.#version) return;
    this.#version = stored.version;
    const active = stored.activeRun?.runId;
    // While a run is active the server gives the history that it began with, and the page has seen more.
    if (this.runs.some((run) => run.id === active && (run.finish || run.status === "error"))) return;
    const wasOpen = this.interrupts;
    this.restore(stored);
    if (this.runs.at(-1)?.status !== "error") this.retry = null;
    if (active) return void this.#join(active);
    const isLeft = ({ toolCallId: id }) => !this.transcript.resultOf(id) && !this.decisions.has(id);
    if (!this.interrupts.length && wasOpen.some((interrupt) => interrupt.toolCallId && isLeft(interrupt))) {
      this.notice("plain", "This is no longer waiting for an answer. It has expired, or was closed.");
    }
  }

  #join(id) {
    return this.play({ id, title: "Joined under way", path: withQuery(this.path, { runId: id, offset: -1 }) }, []);
  }

  #forget() {
    const wasKnown = this.loading || this.#version !== null;
    [this.#exists, this.loading, this.trouble, this.#version] = [false, false, null, null];
    if (!wasKnown) return;
    const hadAny = this.transcript.messages.length;
    this.restore({ messages: [], interrupts: [] });
    if (hadAny) this.notice("plain", "This chat has been deleted, or has expired.");
  }
}
