// Shows JSON values.

import { h } from "./dom.js";
import { isObject, pretty, tryParse } from "./json.js";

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

function compact(value) {
  const spread = pretty(value);
  const line = spread.replace(/,\n\s*/g, ", ").replace(/\n\s*/g, "");
  return coloured(line.length <= MAX_ONE_LINE ? line : spread);
}

/** An object as names with their values; anything else as it is. */
export function valueView(value) {
  if (typeof value === "string") return h("div.value", {}, value);
  const entries = isObject(value) ? Object.entries(value) : [];
  if (!entries.length || entries.length > MAX_PAIRS) return h("div.value", {}, compact(value));
  const pair = ([name, item]) => h("div", {}, h("dt", {}, name), h("dd", {}, compact(item)));
  return h("dl.value.pairs", {}, entries.map(pair));
}

/** Text that may hold a JSON object or array. */
export function textOrJsonView(text) {
  return valueView(/^\s*[[{].*[\]}]\s*$/s.test(text) ? (tryParse(text) ?? text) : text);
}

/** A message's content. Media is named, never loaded. */
export function textOf(content) {
  if (!Array.isArray(content)) return content ?? "";
  return content.map((part) => (part.type === "text" ? part.text : `[${part.type}]`)).join("\n");
}
