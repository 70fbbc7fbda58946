// Shows JSON values.

import { h } from "./dom.js";
import { isObject, own, pretty, same, tryParse } from "./json.js";

const MAX_COLOURED = 20_000;
const MAX_PAIRS = 40;
const MAX_ONE_LINE = 100;
const TOKEN = /("(?:[^"\\]|\\.)*")(:?)|-?\d[\d.eE+-]*|true|false|null/g;

function coloured(text) {
  if (text.length > MAX_COLOURED) return [text];
  const nodes = [];
  let from = 0;
  for (const { 0: token, 1: string, 2: colon, index } of text.matchAll(TOKEN)) {
    const kind = colon ? "key" : string ? "string" : "literal";
    nodes.push(text.slice(from, index), h(`span.json-${kind}`, {}, token));
    from = index + token.length;
  }
  return [...nodes, text.slice(from)];
}

export const jsonBlock = (value) => h("pre.json", {}, coloured(pretty(value)));

export const oneLine = (value) => pretty(value).replace(/,\n\s*/g, ", ").replace(/\n\s*/g, "");

function compact(value) {
  const line = oneLine(value);
  return coloured(line.length <= MAX_ONE_LINE ? line : pretty(value));
}

/** An object as names with their values; anything else as it is. */
export function valueView(value) {
  if (typeof value === "string") return h("div.value", {}, value);
  const entries = isObject(value) ? Object.entries(value) : [];
  if (!entries.length || entries.length > MAX_PAIRS) return h("div.value", {}, compact(value));
  const pair = ([name, item]) => h("div", {}, h("dt", {}, name), h("dd", {}, compact(item)));
  return h("dl.value.pairs", {}, entries.map(pair));
}

/** The leaves that differ, each with its path. A list whose length has changed counts as one value. */
function changes(before, after, path) {
  if (Array.isArray(before) && Array.isArray(after) && before.length === after.length) {
    return before.flatMap((item, at) => changes(item, after[at], [...path, at + 1]));
  }
  if (!isObject(before) || !isObject(after)) return same(before, after) ? [] : [{ path, before, after }];
  const names = [...new Set([...Object.keys(before), ...Object.keys(after)])];
  return names.flatMap((name) => changes(own(before, name), own(after, name), [...path, name]));
}

/** What an edit changed. */
export function difference(before, after) {
  const side = (tag, value) => h(tag, {}, value === undefined ? "(none)" : oneLine(value));
  const row = (change) =>
    h("li", {}, h("span", {}, `${change.path.join(".")} `), side("del", change.before), " → ", side("ins", change.after));
  return h("ul.difference", {}, changes(before, after, []).map(row));
}

/** Text that may hold a JSON object or array. */
export function textOrJsonView(text) {
  return valueView(/^\s*[[{].*[\]}]\s*$/s.test(text) ? (tryParse(text) ?? text) : text);
}

export const nameOf = (part) => String(part.metadata?.filename ?? part.metadata?.name ?? part.type);

/** A message's content. Media is named, never loaded. */
export function textOf(content) {
  if (!Array.isArray(content)) return content ?? "";
  return content.map((part) => (part.type === "text" ? part.text : `[${nameOf(part)}]`)).join("\n");
}
