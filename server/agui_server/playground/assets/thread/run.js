// One request, and the events that answered it.

export class Run {
  /** `{event, at}`, where `at` is milliseconds since the request. */
  events = [];
  /** running, success, interrupt, cancelled or error; or, with no terminal event, refused, stopped or cut-off. */
  status = "running";
  parentRunId = undefined;
  interrupts = [];
  usage = [];
  finish = null;
  /** `{code, message}`, from a `RUN_ERROR` or a failed request. */
  error = null;
  duration = null;
  #began = performance.now();

  /** With no `body`, it is a run that was started elsewhere, and `path` replays it. */
  constructor({ id, number, title, path, body }) {
    Object.assign(this, { id, number, title, path, body });
  }

  record(event) {
    this.events.push({ event, at: performance.now() - this.#began });
    if (event.type === "RUN_STARTED") this.parentRunId = event.parentRunId;
    if (event.type === "RUN_FINISHED") this.finish = event;
    if (event.type === "RUN_ERROR") this.error = event;
    if (event.type.startsWith("RUN_") && event.usage) this.usage = event.usage;
  }

  /** Called when the stream has closed, not at `RUN_FINISHED`: a `RUN_ERROR` may follow that. */
  end(statusWithoutTerminalEvent) {
    const outcome = this.finish && (this.finish.outcome?.type ?? "success");
    this.status = this.error?.type ? "error" : (outcome ?? statusWithoutTerminalEvent);
    this.interrupts = this.finish?.outcome?.interrupts ?? [];
    this.duration = performance.now() - this.#began;
  }
}
