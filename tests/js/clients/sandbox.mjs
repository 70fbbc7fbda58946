// Import this before any client: it turns telemetry off and keeps fetch on loopback.
Object.assign(process.env, { COPILOTKIT_TELEMETRY_DISABLED: "true", DO_NOT_TRACK: "1", SCARF_ANALYTICS: "false" });

const unguardedFetch = globalThis.fetch;
globalThis.fetch = async (target, init) => {
  const { hostname } = new URL(target.url ?? target);
  if (hostname !== "127.0.0.1") throw new Error(`Tests may only reach 127.0.0.1, not ${hostname}`);
  return unguardedFetch(target, init);
};

/** Give React a document. Load React itself, and anything that imports it, only after this. */
export async function installDom() {
  const { JSDOM } = await import("jsdom");
  const { window } = new JSDOM("<body></body>", { url: "http://127.0.0.1/", pretendToBeVisual: true });
  const { document, requestAnimationFrame, cancelAnimationFrame } = window;
  Object.assign(globalThis, { window, document, requestAnimationFrame, cancelAnimationFrame });
  globalThis.navigator ??= window.navigator;
}
