// Who is signed in, which thread is open, and the server's routes that every chat needs.
import { useEffect, useState } from "react";

export const AGENT = "/agents/desk";
export const user = JSON.parse(sessionStorage.getItem("user"));
export const headers = { Authorization: `Bearer ${user?.token}` };

const address = new URL(location);
export const threadId = address.searchParams.get("thread") ?? crypto.randomUUID();
address.searchParams.set("thread", threadId);
history.replaceState(null, "", address);

export async function signIn(name) {
  const { token } = await api(`/api/sign-in/${name}`, { body: {} });
  sessionStorage.setItem("user", JSON.stringify({ name, token }));
  location.reload();
}

export function signOut() {
  sessionStorage.removeItem("user");
  location.reload();
}

/** GET, or POST if there is a body. Null for a 404, such as a thread that has not begun. */
export async function api(path, { body, signal } = {}) {
  const post = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(path, { ...post, signal, headers: { ...headers, "Content-Type": "application/json" } });
  if (response.status === 401) signOut();
  if (response.status === 404) return null;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response.json();
}

const THREAD = `${AGENT}/threads/${encodeURIComponent(threadId)}`;
export const loadThread = () => api(THREAD);
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A durable run outlives its connection, so Stop has to tell the server. */
export async function stopRun() {
  const thread = await loadThread();
  if (thread?.activeRun) await api(`${AGENT}/cancel`, { body: thread.activeRun });
}

/** The stored thread, as soon as `isReady` holds of it. The server answers each request when the thread changes. */
export async function threadWhen(isReady, signal) {
  let thread = await api(THREAD, { signal });
  while (thread && !isReady(thread)) thread = await api(`${THREAD}?after=${thread.version}`, { signal });
  return thread;
}

/** What `load` gives, and undefined until then. */
export function useLoaded(load) {
  const [value, setValue] = useState();
  const [error, setError] = useState();
  useEffect(() => void load().then(setValue, setError), []);
  if (error) throw error;
  return value;
}
