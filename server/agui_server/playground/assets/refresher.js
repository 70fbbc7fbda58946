// Keeps something up to date with the server.

const REST_FOR_WORK = 5;

/** A function to call often. It runs `load` when that is due, or `now`, and never twice at once. */
export function refresher(milliseconds, load) {
  let [busy, again, due] = [false, false, 0];
  return async function refresh({ now = false } = {}) {
    again ||= busy && now;
    const began = performance.now();
    if (busy || (!now && began < due)) return;
    busy = true;
    try {
      await load();
    } finally {
      // A slow load earns a longer rest, so that a large inbox does not keep the server busy.
      const ended = performance.now();
      [busy, due] = [false, ended + Math.min(Math.max(milliseconds, REST_FOR_WORK * (ended - began)), 30_000)];
    }
    if (!again) return;
    again = false;
    await refresh({ now: true });
  };
}
