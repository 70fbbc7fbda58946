// Controls for dates and times. What is typed is what is sent: nothing is moved to another time zone.

import { h } from "../dom.js";
import { Invalid } from "./invalid.js";

const OFFSET = /^(Z|[+-]([01]\d|2[0-3]):[0-5]\d)?$/i;
const PARTS = {
  date: /^(\d{4}-\d\d-\d\d)$/,
  time: /^(\d\d:\d\d(?::\d\d)?)(Z|[+-]\d\d:\d\d)?$/,
  "date-time": /^(\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d)?)(Z|[+-]\d\d:\d\d)?$/,
};
const INPUT_TYPES = { date: "date", time: "time", "date-time": "datetime-local" };
const NOUNS = { date: "date", time: "time", "date-time": "date and time" };

/** Whether the browser's own control can show all of the value. It shows 30 February as nothing. */
export function isMoment({ format }, value) {
  if (!Object.hasOwn(PARTS, format)) return false;
  if (value == null) return true;
  const [, clock] = PARTS[format].exec(value) ?? [];
  return Boolean(clock && h("input", { type: INPUT_TYPES[format], value: clock }).value);
}

function offsetHere(clock) {
  const minutes = -new Date(clock || Date.now()).getTimezoneOffset();
  const digits = [Math.trunc(minutes / 60), minutes % 60].map((part) => String(Math.abs(part)).padStart(2, "0"));
  return (minutes < 0 ? "-" : "+") + digits.join(":");
}

export function moment({ schema: { format }, value, label }) {
  const [, clock = "", zone = ""] = PARTS[format].exec(value ?? "") ?? [];
  const step = /:\d\d:(?!00)/.test(clock) && 1;
  const input = h("input", { type: INPUT_TYPES[format], value: clock, step, max: format === "date" && "9999-12-31" });
  const offset = h("input.offset", {
    value: zone,
    placeholder: "No zone",
    "aria-label": `${label}: offset from UTC`,
    hidden: format !== "date-time" && !zone,
  });
  if (format === "date-time" && !value) {
    // Summer time makes the offset depend on the date.
    const follow = () => (offset.value = offsetHere(input.value));
    input.addEventListener("input", follow);
    offset.addEventListener("input", () => input.removeEventListener("input", follow));
    follow();
  }
  const read = () => {
    if (input.validity.badInput) throw new Invalid(`Finish the ${NOUNS[format]}, or clear it.`);
    if (!input.value) return undefined;
    const typed = offset.value.trim().toUpperCase();
    if (!OFFSET.test(typed)) throw new Invalid("Give the offset as Z, or such as +01:00.", input.value + typed);
    return input.value.replace(/(?<=^|T)\d\d:\d\d$/, "$&:00") + typed;
  };
  return { element: h("div.moment", {}, input, offset), input, read };
}
