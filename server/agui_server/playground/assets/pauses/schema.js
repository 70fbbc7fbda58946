// Reads as much of a JSON Schema as a form needs.

import { isNumber, isObject, own, same } from "../json.js";
import { isMoment } from "./moments.js";

const MAX_HOPS = 16;

/** The schema with its local `$ref`, lone `allOf` and "or null" taken off. `nullable` tells of the last. */
export function simplify(schema, root) {
  let current = isObject(schema) ? schema : {};
  for (let hop = 0; hop < MAX_HOPS; hop++) {
    const { $ref, allOf, anyOf, oneOf, ...rest } = current;
    const union = anyOf ?? oneOf;
    const branches = Array.isArray(union) ? union.filter((branch) => branch?.type !== "null") : [];
    if (typeof $ref === "string") current = { ...withoutTitle(lookUp($ref, root)), ...rest };
    else if (allOf?.length === 1) current = { ...allOf[0], ...rest };
    else if (branches.length === 1) current = { nullable: union.length > 1, ...branches[0], ...rest };
    else if (isDecimal(branches)) return { nullable: union.length > 2, ...branches[0], ...rest, decimal: branches[1] };
    else if (branches.length) return { ...rest, nullable: branches.length < union.length, branches };
    else break;
  }
  if (!Array.isArray(current.type)) return current;
  const types = current.type.filter((type) => type !== "null");
  return { ...current, type: types.length === 1 ? types[0] : undefined, nullable: current.type.includes("null") };
}

/** How pydantic describes one: a number, or its digits as text. */
const isDecimal = ([first, second, ...others]) =>
  first?.type === "number" && second?.type === "string" && !others.length && !optionsOf(second);

function lookUp(reference, root) {
  if (!/^#(\/|$)/.test(reference)) return {};
  const keys = reference.split("/").slice(1);
  return keys.reduce((parent, key) => own(parent, key.replaceAll("~1", "/").replaceAll("~0", "~")), root) ?? {};
}

/** A definition's title names its type, not the field. */
const withoutTitle = ({ title: _, ...rest }) => rest;

const labelOf = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** `[{value, label}]` if the schema lists its values, else null. */
export function optionsOf(schema) {
  if (Array.isArray(schema.enum)) {
    return schema.enum.filter((value) => value !== null).map((value) => ({ value, label: labelOf(value) }));
  }
  const constants = schema.branches ?? [schema];
  if (!constants.every((branch) => isObject(branch) && "const" in branch)) return null;
  return constants.map((branch) => ({
    value: branch.const,
    label: (schema.branches && branch.title) || labelOf(branch.const),
  }));
}

export const indexOfOption = (options, value) => options.findIndex((option) => same(option.value, value));

/** Which control shows all of `value` under this simplified schema. "json" can show anything. */
export function controlFor(schema, value, root) {
  const unless = (fits, control) => (value == null || fits ? control : "json");
  const options = optionsOf(schema);
  if (options) return unless(indexOfOption(options, value) >= 0, "choice");
  switch (schema.type ?? (schema.properties && "object")) {
    case "string":
      return unless(typeof value === "string", isMoment(schema, value) ? "moment" : "text");
    case "number":
    case "integer":
      return unless(isNumber(value) || (schema.decimal && typeof value === "string" && /^-?[\d.]+$/.test(value)), "number");
    case "boolean":
      return unless(typeof value === "boolean", "boolean");
    case "array": {
      const item = simplify(schema.items, root);
      const choices = optionsOf(item);
      if (!choices) {
        const hasControl = item.type !== "array" && !schema.prefixItems && controlFor(item, undefined, root) !== "json";
        return hasControl ? unless(Array.isArray(value), "list") : "json";
      }
      const indexes = Array.isArray(value) ? value.map((each) => indexOfOption(choices, each)) : [-1];
      return unless(!indexes.includes(-1) && new Set(indexes).size === indexes.length, "choices");
    }
    case "object": {
      if (!isObject(schema.properties)) return "json";
      return unless(
        isObject(value) && Object.keys(value).every((key) => Object.hasOwn(schema.properties, key)),
        "object",
      );
    }
    default:
      return "json";
  }
}
