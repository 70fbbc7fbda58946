// A conversation with one agent: its history, its runs, and the interrupts that are open.

import { agentPath } from "../api.js";
import { Run } from "./run.js";
import { Transcript } from "./transcript.js";

const PATIENCE = 3000;

// Not crypto.randomUUID, which a page served over plain HTTP from another machine lacks.
function newId(prefix) {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return `${prefix}_${Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

const cancelEntry = ({ id }) => ({ interruptId: id, status: "cancelled" });

export class Thread {
  id = newId("thread");
  transcript = new Transcript();
  runs = [];
  /** A new array each time the person has to answer, even if it is the same pause again. */
  interrupts = [];
  /** By call id, the payload of the person's last answer. */
  answers = new Map();
  /** Repeats the last request, when that may help. Else null. */
  retry = null;
  #api;
  #path;
  #changed;
  #abort = null;
  /** Settles when the server has answered the latest request. */
  #opening = null;
  /** Interrupts whose answers were sent, with no word on what became of them. */
  #unconfirmed = [];

  constructor(api, agent, { durable, changed }) {
    this.#api = api;
    this.#path = agentPath(agent.name);
    this.#changed = changed;
    this.agent = agent;
    this.durable = durable;
  }

  get running() {
    return this.#abort !== null;
  }

  /** A message cancels what is open. The server never takes back a call that ran: it sends the recorded result. */
  send(text) {
    if (this.running) return;
    this.transcript.add({ id: newId("msg"), role: "user", content: text });
    const abandoned = [...this.interrupts, ...this.#unconfirmed];
    return this.#run(text, abandoned, abandoned.map(cancelEntry));
  }

  /** One entry for each open interrupt, in their order. */
  resume(entries) {
    if (this.running) return;
    const paused = this.runs.findLast((run) => run.interrupts.length);
    for (const [at, { toolCallId }] of this.interrupts.entries()) this.answers.set(toolCallId, entries[at].payload);
    return this.#run(`Resume of run ${paused.number}`, this.interrupts, entries);
  }

  async stop() {
    const [abort, run] = [this.#abort, this.runs.at(-1)];
    if (!abort) return;
    if (!this.durable) return abort.abort();
    // A durable run outlives its connection, so it has to be told, and not before the server knows of it.
    await Promise.race([this.#opening.catch(() => {}), new Promise((resolve) => setTimeout(resolve, PATIENCE))]);
    abort.abort();
    try {
      await this.#api.post(`${this.#path}/cancel`, { threadId: this.id, runId: run.id });
    } catch (error) {
      this.#notice("bad", `The run may still be going. ${error.message}`, { code: error.code });
      this.#changed();
    }
  }

  /** Shows a run that the inbox of a durable server started in this thread. */
  async follow(id) {
    if (this.running || this.runs.some((run) => run.id === id)) return;
    const path = `${this.#path}?${new URLSearchParams({ runId: id, offset: -1 })}`;
    await this.#play(
      new Run({ id, number: this.runs.length + 1, title: "Resume from the inbox", path }),
      this.interrupts,
    );
    this.#changed();
  }

  /** While a durable thread waits, someone else may answer for it. */
  async catchUp() {
    if (!this.durable || !this.interrupts.length) return;
    const { checkpoints = [] } = await this.#api.get(`${this.#path}/threads/${this.id}/checkpoints`).catch(() => ({}));
    for (const { runId } of checkpoints) await this.follow(runId);
  }

  async #run(title, answered, resume, id = newId("run")) {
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
    const run = new Run({ id, number: this.runs.length + 1, title, path: this.#path, body });
    await this.#play(run, answered);
    // A repeated resume is safe: the server answers it from its record. After a closing error its pauses are spent.
    const mayHelp = ["refused", "cut-off"].includes(run.status) || (run.status === "error" && !resume.length);
    // Cards that are open again may be changed, so only they may say what is sent.
    if (mayHelp && !this.interrupts.length) {
      this.retry = () => {
        if (this.running) return;
        undo();
        // A durable run has gone on without us, and its id gets its replay.
        this.#run(title, answered, resume, this.durable && run.status !== "error" ? id : undefined);
      };
    }
    this.#changed();
  }

  async #play(run, answered) {
    const wasOpen = this.interrupts;
    this.runs.push(run);
    this.interrupts = [];
    this.retry = null;
    this.#abort = new AbortController();
    this.#changed();
    run.end(await this.#read(run, this.#abort.signal));
    this.#abort = null;
    this.transcript.endRun();
    this.#settlePauses(run, answered, wasOpen);
    this.#report(run);
  }

  /** Reads the stream to its end, and says what to call that end if no terminal event came. */
  async #read(run, signal) {
    let batches;
    try {
      this.#opening = this.#api.stream(run.path, { body: run.body, signal });
      batches = await this.#opening;
      for await (const events of batches) {
        for (const event of events) {
          run.record(event);
          this.transcript.apply(event);
        }
        this.#changed();
      }
    } catch (error) {
      if (signal.aborted) return "stopped";
      if (!batches) run.error = { code: error.code, message: error.message };
    }
    return batches ? "cut-off" : "refused";
  }

  #settlePauses(run, answered, wasOpen) {
    const committed = run.events.some(({ event }) => event.name === "interrupts:committed");
    if (run.finish || committed) {
      this.interrupts = run.interrupts;
      this.#unconfirmed = [];
    } else if (run.error) {
      this.interrupts = wasOpen.map((interrupt) => withFault(interrupt, run.error));
    } else {
      const inDoubt = answered.some(({ toolCallId }) => toolCallId && !this.transcript.resultOf(toolCallId));
      this.#unconfirmed = inDoubt ? answered : [];
    }
  }

  #report({ status, error, finish }) {
    if (error) this.#notice("bad", error.message, { code: error.code });
    else if (status === "cut-off") this.#notice("bad", "The stream ended before the run did.", { code: "cut-off" });
    else if (status === "stopped") this.#notice("plain", "Stopped.");
    else if (status === "cancelled") this.#notice("plain", "The run was cancelled.");
    else if (finish.outcome?.pendingToolCallIds?.length) {
      this.#notice("plain", "The agent left a call to a frontend tool, and the playground runs none.");
    } else if (finish.result !== undefined) this.#notice("plain", "Result", { value: finish.result });
  }

  #notice(tone, content, details = {}) {
    this.transcript.add({ id: newId("notice"), role: "notice", tone, content, ...details });
  }
}

/** With AGUI_DIALECT=tanstack, what was wrong with an answer comes in the `RUN_ERROR`, not in a repeated pause. */
function withFault(interrupt, error) {
  const fault = error.metadata?.tanstack?.interruptErrors?.find(({ interruptId }) => interruptId === interrupt.id);
  return fault ? { ...interrupt, metadata: { ...interrupt.metadata, "agui:error": fault } } : interrupt;
}
