// The controls of a form. Each gives `{element, read}`; `read` gives undefined for "left empty", or throws `Invalid`.

import { h, uniqueId } from "../dom.js";
import { parse, pretty } from "../json.js";
import { indexOfOption, optionsOf, simplify } from "./schema.js";

const MAX_PILLS = 6;
const MAX_ONE_LINE = 40;
const YES_NO = [
  { value: true, label: "Yes" },
  { value: false, label: "No" },
];

export class Invalid extends Error {}

function textArea(tag, text) {
  return h(tag, { rows: Math.min(Math.max(text.split("\n").length, Math.ceil(text.length / 60), 2), 12) }, text);
}

function text({ schema, value, required }) {
  const long = value?.length > MAX_ONE_LINE || /[\r\n]/.test(value ?? "");
  const type = schema.format === "date" && !value ? "date" : "text";
  const element = long ? textArea("textarea", value) : h("input", { type, value, autocomplete: "off" });
  const read = () => {
    if (element.validity.badInput) throw new Invalid("Finish the date, or clear it.");
    return element.value || (required && !schema.nullable ? "" : undefined);
  };
  return { element, read };
}

function number({ schema, value }) {
  // Not type=number, which rounds long integers and changes its value under the scroll wheel.
  const inputmode = schema.type === "integer" ? "numeric" : "decimal";
  const signed = !((schema.minimum ?? schema.exclusiveMinimum) >= 0); // a phone's number pad has no minus
  const element = h("input", {
    value: value == null ? "" : pretty(value),
    inputmode: !signed && inputmode,
    autocomplete: "off",
  });
  const read = () => {
    const typed = element.value.trim();
    if (!typed) return undefined;
    if (!/^-?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(typed) || !Number.isFinite(Number(typed)))
      throw new Invalid("Enter a number.");
    return /^-?[1-9]\d*$/.test(typed) ? parse(typed) : Number(typed);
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

function choices({ schema, value, root }) {
  const options = optionsOf(simplify(schema.items, root));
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

export const CONTROLS = { text, number, choice, choices, json, boolean: (spec) => choice(spec, YES_NO) };
