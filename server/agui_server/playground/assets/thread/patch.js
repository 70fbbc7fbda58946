// JSON Patch (RFC 6902). It copies along each path, so earlier values stay as they were.

import { isObject, same } from "../json.js";

/** The patched document. As in the reference client, a patch that does not apply is skipped whole. */
export function applyPatch(document, patch) {
  try {
    return patch.reduce(applyOperation, document);
  } catch {
    return document;
  }
}

function applyOperation(document, { op, path, from, value }) {
  const keys = keysOf(path);
  if (op === "add" || op === "replace" || op === "remove") return change(document, keys, op, value);
  if (op === "test" && same(keys.reduce(child, document), value)) return document;
  if (op !== "copy" && op !== "move") throw new Error(`${op} failed`);
  const source = keysOf(from);
  const rest = op === "move" ? change(document, source, "remove") : document;
  return change(rest, keys, "add", source.reduce(child, document));
}

const keysOf = (pointer) =>
  pointer
    .split("/")
    .slice(1)
    .map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));

const isIndex = (key) => /^(0|[1-9]\d*)$/.test(key);

function child(parent, key) {
  if ((Array.isArray(parent) ? isIndex(key) : isObject(parent)) && Object.hasOwn(parent, key)) return parent[key];
  throw new Error("no such path");
}

function change(parent, [key, ...deeper], op, value) {
  if (key === undefined) return op === "remove" ? null : value;
  if (deeper.length) return change(parent, [key], "replace", change(child(parent, key), deeper, op, value));
  if (op !== "add") child(parent, key);
  if (Array.isArray(parent)) {
    const at = key === "-" ? parent.length : isIndex(key) ? Number(key) : Infinity;
    if (at > parent.length) throw new Error("no such index");
    return op === "remove" ? parent.toSpliced(at, 1) : parent.toSpliced(at, op === "add" ? 0 : 1, value);
  }
  if (!isObject(parent)) throw new Error("no such path");
  const copy = { ...parent, [key]: value }; // a computed key is an own property, even `__proto__`
  if (op === "remove") delete copy[key];
  return copy;
}
