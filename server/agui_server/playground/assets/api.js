// Requests to the server. Paths are relative to the page, so that it works under any prefix.

import { parse, tryParse } from "./json.js";

/** A request that got no answer, or an HTTP error. */
export class RequestError extends Error {
  constructor(code, message, details = {}) {
    super(message);
    Object.assign(this, details, { code });
  }
}

export const agentPath = (name) => `agents/${encodeURIComponent(name)}`;

/** The path with a query of the fields that have a value. */
export function withQuery(path, fields) {
  const query = String(new URLSearchParams(Object.entries(fields).filter(([, value]) => value)));
  return query ? `${path}?${query}` : path;
}

/** Longer than the server waits for a thread to change. */
const PATIENCE = 40_000;

/** One key's requests. The key never changes, so what was begun for one person is never sent as another. */
export class Api {
  #onUnauthorized;

  constructor(key, onUnauthorized) {
    this.key = key;
    this.#onUnauthorized = onUnauthorized;
  }

  async get(path, stop) {
    const signal = AbortSignal.any([AbortSignal.timeout(PATIENCE), stop].filter(Boolean));
    return this.#json(await this.#fetch(path, { signal }));
  }

  async post(path, value) {
    return this.#json(await this.#fetch(path, { body: JSON.stringify(value), signal: AbortSignal.timeout(PATIENCE) }));
  }

  async delete(path) {
    await this.#fetch(path, { method: "DELETE" });
  }

  /** Resolves once the server has accepted the request, to its events in batches. */
  async stream(path, { body, signal } = {}) {
    const response = await this.#fetch(path, { accept: "text/event-stream", body, signal });
    if (!response.headers.get("Content-Type")?.startsWith("text/event-stream")) {
      throw new RequestError("not-a-stream", "The answer is not an event stream. Is a proxy or a login in the way?");
    }
    return readEvents(response.body);
  }

  async #json(response) {
    const value = tryParse(await response.text().catch(() => ""));
    if (value === undefined) throw new RequestError("not-json", "The answer is not JSON. Is a proxy in the way?");
    return value;
  }

  async #fetch(path, { accept = "application/json", body, signal, method = body === undefined ? "GET" : "POST" }) {
    const headers = { Accept: accept };
    if (body !== undefined) headers["Content-Type"] = "application/json";
    if (/[^\x20-\x7e]/.test(this.key)) {
      throw this.#unauthorized("The API key has a character that a header cannot carry.");
    }
    if (this.key) headers.Authorization = `Bearer ${this.key}`;
    let response;
    try {
      response = await fetch(path, { method, headers, body, signal, cache: "no-store" });
    } catch {
      throw new RequestError("unreachable", "The server cannot be reached.");
    }
    if (response.ok) return response;
    if (response.status === 401) {
      throw this.#unauthorized(this.key ? "The server does not accept this API key." : "This server needs an API key.");
    }
    const { code, message, ...details } = tryParse(await response.text().catch(() => ""))?.error ?? {};
    const wait = response.headers.get("Retry-After");
    const text = message ?? `The server answered with status ${response.status}.`;
    const advice = /^\d+$/.test(wait) ? ` Retry in ${wait} s.` : "";
    throw new RequestError(code ?? `http-${response.status}`, text + advice, { ...details, status: response.status });
  }

  #unauthorized(message) {
    this.#onUnauthorized(this);
    return new RequestError("unauthorized", message, { status: 401 });
  }
}

/** One batch for each read. The server puts each event on one `data:` line; a line that was cut off is dropped. */
async function* readEvents(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  try {
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      const lines = read.value.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop();
      yield lines.filter((line) => line.startsWith("data:")).map((line) => parse(line.slice(5)));
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}
