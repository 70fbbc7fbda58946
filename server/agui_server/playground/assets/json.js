// JSON that keeps a number's digits: a person must approve the number that will run, not a rounded one.

/** A number as it was written, where a double would lose a digit of it or drop the zero of 19.90. */
export const exactNumber = (text) =>
  JSON.rawJSON && String(Number(text)) !== text ? JSON.rawJSON(text) : Number(text);

const keepDigits = (_, value, context) => (typeof value === "number" ? exactNumber(context.source) : value);

export const parse = (text) => JSON.parse(text, JSON.rawJSON && /\d\.\d|\d{16}/.test(text) ? keepDigits : undefined);

/** The value, or undefined if the text is not JSON. */
export function tryParse(text) {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

const isExact = (value) => JSON.isRawJSON?.(value) ?? false;

export const isNumber = (value) => typeof value === "number" || isExact(value);

/** For arithmetic. NaN if the value is no number. */
export const asDouble = (value) => (isNumber(value) ? Number(JSON.stringify(value)) : Number.NaN);

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !isExact(value);

export const own = (object, key) => (isObject(object) && Object.hasOwn(object, key) ? object[key] : undefined);

export const pretty = (value) => JSON.stringify(value, null, 2) ?? "";

/** A number's text without the zeros that end its fraction. */
const canonical = (value) => (isExact(value) ? value.rawJSON.replace(/(\.\d*[1-9])0+$|\.0+$/, "$1") : pretty(value));

/** Whether two values are the same JSON, whatever the order of their keys. */
export function same(a, b) {
  if (Array.isArray(a) && Array.isArray(b)) return a.length === b.length && a.every((item, at) => same(item, b[at]));
  if (!isObject(a) || !isObject(b)) return canonical(a) === canonical(b);
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => same(a[key], own(b, key)));
}
