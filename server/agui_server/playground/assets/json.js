// JSON that keeps long integers exact: a person must approve the number that will run, not a rounded one.

const keepLongIntegers = (_, value, context) =>
  typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context.source)
    ? JSON.rawJSON(context.source)
    : value;

export const parse = (text) => JSON.parse(text, JSON.rawJSON && /\d{16}/.test(text) ? keepLongIntegers : undefined);

/** The value, or undefined if the text is not JSON. */
export function tryParse(text) {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

export const isLongInteger = (value) => JSON.isRawJSON?.(value) ?? false;

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !isLongInteger(value);

export const own = (object, key) => (isObject(object) && Object.hasOwn(object, key) ? object[key] : undefined);

export const pretty = (value) => JSON.stringify(value, null, 2) ?? "";

/** Whether two values are the same JSON, whatever the order of their keys. */
export function same(a, b) {
  if (Array.isArray(a) && Array.isArray(b)) return a.length === b.length && a.every((item, at) => same(item, b[at]));
  if (!isObject(a) || !isObject(b)) return JSON.stringify(a) === JSON.stringify(b);
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => same(a[key], own(b, key)));
}
