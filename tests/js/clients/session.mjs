// What all clients share: a record of the wire, of errors and of frontend tool runs, and knowing when a client is idle.

const PATIENCE_MS = 60_000;
// Clients hand work on through promises, React's scheduler and zero-delay timers. Counting turns of the event loop,
// not time, waits those out however loaded the machine is.
const QUIET_TURNS = 6;

const nextTurn = () => new Promise((resolve) => setTimeout(() => setImmediate(resolve)));

export async function until(condition, what) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!condition()) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}`);
    await nextTurn();
  }
}

export class Session {
  client;
  loseNextReply = false;
  #errors = [];
  #exchanges = [];
  #toolRuns = [];
  #unfinished = 0;

  constructor({ url, headers, threadId, tools, questions, options }) {
    Object.assign(this, { url, headers, threadId, tools, questions, options });
  }

  /** The fetch that a client is given. It passes the response on as it arrives and keeps a copy. */
  fetch = async (target, init = {}) => {
    const exchange = {
      method: init.method ?? "GET",
      url: String(target),
      headers: Object.fromEntries(new Headers(init.headers)),
      request: init.body ? JSON.parse(init.body) : null,
      status: null,
      body: "",
    };
    this.#exchanges.push(exchange);
    const lose = this.loseNextReply;
    this.loseNextReply = false;
    const response = await this.#track(fetch(target, init));
    exchange.status = response.status;
    if (!response.body) return response;
    const [forClient, forRecord] = response.body.tee();
    const recorded = this.#track(copyText(forRecord, exchange));
    if (!lose) return new Response(forClient, response);
    await recorded;
    throw new TypeError("fetch failed");
  };

  /** The function behind a frontend tool. */
  handler(tool) {
    return async (args) => {
      this.#toolRuns.push({ name: tool.name, arguments: args });
      if (tool.error) throw new Error(tool.error);
      return tool.result;
    };
  }

  /** Note an error that the client gave to the app. Clients report one failure by several routes, so repeats merge. */
  fail(message, code) {
    const known = this.#errors.find((error) => error.message === message);
    if (known) known.code ??= code ?? null;
    else this.#errors.push({ message, code: code ?? null });
  }

  start(action) {
    this.#track((async () => action())()).catch((error) => this.fail(error.message, error.code));
  }

  async settle() {
    let quiet = 0;
    await until(() => {
      quiet = this.#unfinished || this.client.busy() ? 0 : quiet + 1;
      return quiet > QUIET_TURNS;
    }, "the client to go idle");
  }

  report() {
    const shown = this.client.view();
    return { ...shown, errors: this.#errors.splice(0), exchanges: this.#exchanges, toolRuns: this.#toolRuns };
  }

  async #track(work) {
    this.#unfinished++;
    try {
      return await work;
    } finally {
      this.#unfinished--;
    }
  }
}

async function copyText(stream, exchange) {
  try {
    for await (const text of stream.pipeThrough(new TextDecoderStream())) exchange.body += text;
  } catch {
    exchange.broken = true;
  }
}
