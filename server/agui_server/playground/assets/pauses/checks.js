// What is wrong with a value, in plain words, so that all of a form's faults show at once. The server still decides.

import { asDouble, isNumber, pretty } from "../json.js";

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

const BOUNDS = [
  ["minimum", "at least", (value, bound) => value < bound],
  ["exclusiveMinimum", "more than", (value, bound) => value <= bound],
  ["maximum", "at most", (value, bound) => value > bound],
  ["exclusiveMaximum", "less than", (value, bound) => value >= bound],
];

function numberFault(number, schema) {
  if (schema.type === "integer" && !Number.isInteger(number)) return "Enter a whole number.";
  if (Math.abs(number) > 1e13) return undefined; // Out here, a double may not tell it from its bound.
  const [keyword, words] = BOUNDS.find(([name, , breaks]) => breaks(number, asDouble(schema[name]))) ?? [];
  return keyword && `This must be ${words} ${pretty(asDouble(schema[keyword]))}.`;
}

function sizeFault(size, least, most, noun) {
  if (size < least) return `This needs at least ${counted(least, noun)}.`;
  return size > most ? `This takes at most ${counted(most, noun)}.` : undefined;
}

/** Beyond ASCII, and in some patterns, Python and JavaScript differ. That is left to the server. */
function matches(pattern, text) {
  try {
    return typeof pattern !== "string" || /[^ -~]/.test(text) || new RegExp(pattern, "u").test(text);
  } catch {
    return true;
  }
}

export function faultOf(value, schema) {
  if (schema.decimal) {
    const text = typeof value === "string" ? value : pretty(value);
    const tooLong = !matches(schema.decimal.pattern, text) && "This has too many digits, before or after the point.";
    return numberFault(Number(text), schema) || tooLong;
  }
  if (isNumber(value)) return numberFault(asDouble(value), schema);
  if (Array.isArray(value)) return sizeFault(value.length, schema.minItems, schema.maxItems, "item");
  if (typeof value !== "string") return undefined;
  const misfit = !matches(schema.pattern, value) && `This must have the form ${schema.pattern}`;
  return sizeFault([...value].length, schema.minLength, schema.maxLength, "character") || misfit;
}
