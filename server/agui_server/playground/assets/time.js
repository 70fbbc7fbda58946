// How long ago something was.

import { h } from "./dom.js";

const DATE = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const IN_FULL = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

function tick(element) {
  const then = Date.parse(element.dateTime);
  const minutes = Math.floor((Date.now() - then) / 60_000);
  const recent = minutes < 1 ? "just now" : minutes < 60 ? `${minutes} min ago` : `${Math.floor(minutes / 60)} h ago`;
  const text = minutes < 24 * 60 ? recent : DATE.format(then);
  if (element.textContent !== text) element.textContent = text;
}

export const inFull = (time) => IN_FULL.format(Date.parse(time));

setInterval(() => document.querySelectorAll("time.ago").forEach(tick), 30_000);

/** An element for an ISO 8601 time, which keeps itself up to date. */
export function ago(time) {
  const element = h("time.ago", { datetime: time, title: inFull(time) });
  tick(element);
  return element;
}
