// The controls of a form. Each gives `{element, read}`; `read` gives undefined for "left empty", or throws `Invalid`.

import { h, uniqueId } from "../dom.js";
import { asDouble, exactNumber, parse, pretty } from "../json.js";
import { Invalid } from "./invalid.js";
import { moment } from "./moments.js";
import { indexOfOption, optionsOf, simplify } from "./schema.js";

const MAX_PILLS = 6;
const MAX_ONE_LINE = 40;
const DIGITS_OF_A_DOUBLE = 15;
const NUMBER = /^([+-]?)(\d*)(?:\.(\d*))?(e[+-]?\d+)?$/i;
const YES_NO = [
  { value: true, label: "Yes" },
  { value: false, label: "No" },
];

function textArea(tag, text) {
  return h(tag, { rows: Math.min(Math.max(text.split("\n").length, Math.ceil(text.length / 60), 2), 12) }, text);
}

function text({ value }) {
  const long = value?.length > MAX_ONE_LINE || /[\r\n]/.test(value ?? "");
  const element = long ? textArea("textarea", value) : h("input", { value, autocomplete: "off" });
  return { element, read: () => (element.value.trim() ? element.value : undefined) };
}

function number({ schema, value }) {
  // Not type=number, which rounds long numbers and changes its value under the scroll wheel.
  const inputmode = schema.type === "integer" ? "numeric" : "decimal";
  const signed = !(asDouble(schema.minimum ?? schema.exclusiveMinimum) >= 0); // a phone's number pad has no minus
  const shown = typeof value === "string" ? value : pretty(value ?? undefined);
  const element = h("input", { value: shown, inputmode: !signed && inputmode, autocomplete: "off" });
  const read = () => {
    const typed = element.value.trim();
    if (!typed) return undefined;
    const [, sign, whole, fraction, exponent = ""] = NUMBER.exec(typed) ?? [];
    if (!(whole || fraction) || !Number.isFinite(Number(typed))) {
      // "1,000" is a thousand to some and one to others.
      throw new Invalid(typed.includes(",") ? "Enter a number with no comma, such as 1000.50." : "Enter a number.", typed);
    }
    const digits = `${sign === "-" ? sign : ""}${BigInt(whole)}${fraction ? `.${fraction}` : ""}${exponent}`;
    const isSafe = JSON.rawJSON && digits.length <= DIGITS_OF_A_DOUBLE;
    return schema.decimal && (typeof value === "string" || !isSafe) ? digits : exactNumber(digits);
  };
  return { element, read };
}

function pills(type, options, isChosen) {
  const name = uniqueId();
  const inputs = options.map((_, at) => h("input", { type, name, checked: isChosen(at) }));
  const labels = options.map(({ label }, at) => h("label.pill", {}, inputs[at], label));
  return {
    element: h("div.pills", { role: type === "radio" ? "radiogroup" : "group" }, labels),
    chosen: () => options.filter((_, at) => inputs[at].checked).map((option) => option.value),
  };
}

function choice({ schema, value, required }, listed = optionsOf(schema)) {
  const many = listed.length > MAX_PILLS;
  const clearable = many || schema.nullable || !(required || "default" in schema);
  const options = clearable ? [{ value: undefined, label: many ? "" : "None" }, ...listed] : listed;
  const first = indexOfOption(options, value ?? undefined);
  if (many) {
    const element = h(
      "select",
      {},
      options.map(({ label }, at) => h("option", { selected: at === first }, label)),
    );
    return { element, read: () => options[element.selectedIndex].value };
  }
  const { element, chosen } = pills("radio", options, (at) => at === first);
  return { element, read: () => chosen()[0] };
}

function choices({ schema, value, form }) {
  const options = optionsOf(simplify(schema.items, form.root));
  const first = new Set((value ?? []).map((item) => indexOfOption(options, item)));
  const { element, chosen } = pills("checkbox", options, (at) => first.has(at));
  return { element, read: chosen };
}

function json({ value }) {
  const element = textArea("textarea.code", pretty(value));
  element.spellcheck = false;
  element.placeholder = "JSON";
  const read = () => {
    try {
      return element.value.trim() ? parse(element.value) : undefined;
    } catch (error) {
      throw new Invalid(`This is not JSON. ${error.message}`);
    }
  };
  return { element, read };
}

export const CONTROLS = { text, number, moment, choice, choices, json, boolean: (spec) => choice(spec, YES_NO) };
