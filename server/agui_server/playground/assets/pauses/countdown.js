// The time left to answer. It only informs: the server's clock decides.

import { h } from "../dom.js";

function remaining(milliseconds) {
  const seconds = Math.ceil(milliseconds / 1000);
  const [days, hours, minutes] = [seconds / 86_400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  if (days) return `${days} d ${hours} h`;
  return hours ? `${hours} h ${minutes} min` : `${minutes}:${String(seconds % 60).padStart(2, "0")}`;
}

function tick(element) {
  const left = Date.parse(element.dateTime) - Date.now();
  element.textContent = left > 0 ? `${remaining(left)} left` : "Expired";
  element.dataset.tone = left > 30_000 ? "plain" : "bad";
}

setInterval(() => document.querySelectorAll("time.countdown").forEach(tick), 500);

/** An element that counts down to an ISO 8601 time, or null if there is none. */
export function countdown(deadline) {
  if (Number.isNaN(Date.parse(deadline))) return null;
  const element = h("time.badge.countdown", {
    datetime: deadline,
    role: "timer",
    title: new Date(deadline).toLocaleString(),
  });
  tick(element);
  return element;
}
