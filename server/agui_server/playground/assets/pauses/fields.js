// A form from a JSON Schema. A field is `{element, read(), blame(path, message)}`.

import { button, h, uniqueId } from "../dom.js";
import { own } from "../json.js";
import { CONTROLS, Invalid } from "./controls.js";
import { controlFor, simplify } from "./schema.js";

/** Past these, as in a recursive schema, the rest is edited as JSON. */
const MAX_DEPTH = 4;
const MAX_FIELDS = 200;

const humanised = (name) => name.replace(/[_-]+/g, " ").replace(/^./, (first) => first.toUpperCase());

function field({ schema: given, value, label, required, root, depth, budget, raw }) {
  const schema = simplify(given, root);
  const shown = value === undefined ? schema.default : value;
  let control = raw ? "json" : controlFor(schema, shown, root);
  if (control === "object" && (depth >= MAX_DEPTH || (budget.left -= Object.keys(schema.properties).length) < 0)) {
    control = "json";
  }
  const spec = { schema, value: shown, label: (depth && schema.title) || label, required, root, depth, budget };
  const built = control === "object" ? group(spec) : single(spec, CONTROLS[control](spec));

  let touched = false;
  built.element.addEventListener("input", () => (touched = true));
  const read = () => {
    // What nobody touched goes back exactly as it came, or stays out.
    const halfTyped = [...built.element.querySelectorAll("input")].some((input) => input.validity.badInput);
    if (!touched && !halfTyped && (value !== undefined || !required)) return value;
    try {
      const entered = built.read();
      if (entered !== undefined) return entered;
      if (schema.nullable) return required || shown != null ? null : undefined;
      if (required) throw new Invalid("This is required.");
      // Left out, it would get the tool's default, which is not what the card shows.
      if (depth && shown !== undefined) {
        if (control === "text" && !schema.format) return "";
        throw new Invalid("Enter a value. Left empty, this would go back to a default.");
      }
      return undefined;
    } catch (error) {
      if (error instanceof Invalid && !error.shown) built.blame([], error.message);
      error.shown = true;
      throw error;
    }
  };
  return { ...built, read };
}

/** The line under a field that says what is wrong with it, until the field is changed. */
function faultLine(container, control) {
  const line = h("p.fault", { id: uniqueId(), role: "alert", hidden: true });
  const show = (message) => {
    line.textContent = message;
    line.hidden = !message;
    control.setAttribute("aria-invalid", Boolean(message));
  };
  container.append(line);
  container.addEventListener("input", () => show(""));
  control.setAttribute("aria-describedby", line.id);
  return show;
}

const hint = ({ description }) => typeof description === "string" && h("p.hint", {}, description);

function single({ schema, label, required }, control) {
  const [id, labelId] = [uniqueId(), uniqueId()];
  const optional = !required || schema.nullable;
  const caption = h(
    "div.caption",
    {},
    h("label", { id: labelId, for: id }, label),
    optional && h("span", {}, "optional"),
  );
  control.element.id = id;
  if (control.element.matches("div")) control.element.setAttribute("aria-labelledby", labelId);
  const element = h(
    control.element.matches("input, select") ? "div.field" : "div.field.wide",
    {},
    caption,
    control.element,
    hint(schema),
  );
  const show = faultLine(element, control.element);
  return { element, read: control.read, blame: (_, message) => show(message) };
}

function group({ schema, value, label, required, root, depth, budget }) {
  const needed = new Set(Array.isArray(schema.required) ? schema.required : []);
  const fields = new Map(
    Object.entries(schema.properties).map(([name, property]) => {
      const spec = { schema: property, value: own(value, name), label: humanised(name), required: needed.has(name) };
      return [name, field({ ...spec, root, depth: depth + 1, budget })];
    }),
  );
  const body = h(
    "div.fields",
    {},
    [...fields.values()].map((child) => child.element),
  );
  const optional = depth > 0 && (!required || schema.nullable);
  const included =
    optional &&
    h("input", { type: "checkbox", checked: value != null, onchange: () => (body.hidden = !included.checked) });
  body.hidden = optional && !included.checked;
  const legend = h("legend", {}, optional ? h("label", {}, included, label) : label);
  const element = depth ? h("fieldset.field.wide", {}, legend, hint(schema), body) : h("div", {}, body);
  const show = faultLine(element, element);
  return {
    element,
    read: () => (body.hidden ? undefined : readAll(fields)),
    blame: ([name, ...deeper], message) =>
      fields.has(name) && !body.hidden ? fields.get(name).blame(deeper, message) : show(message),
  };
}

/** Reads every field before it gives up, so that all faults show at once. */
function readAll(fields) {
  let failure = null;
  const entries = [...fields].map(([name, child]) => {
    try {
      return [name, child.read()];
    } catch (error) {
      failure ??= error;
      return [name, undefined];
    }
  });
  if (failure) throw failure;
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

/** A field for a whole value, with a switch between its form and raw JSON. `root` holds what `$ref` points to. */
export function schemaForm({ schema, root = schema, value, label, title, required = true }) {
  const build = (start, raw) =>
    field({ schema, value: start, label, required, root, depth: 0, budget: { left: MAX_FIELDS }, raw });
  const hasForm = controlFor(simplify(schema, root), value, root) !== "json";
  let raw = false;
  let current = build(value, raw);

  const toggle = button("link", "Edit as JSON", () => {
    let entered;
    try {
      entered = current.read();
    } catch (error) {
      if (!(error instanceof Invalid)) throw error;
      if (raw) return;
    }
    raw = !raw;
    const next = build(entered ?? value, raw);
    current.element.replaceWith(next.element);
    current = next;
    toggle.textContent = raw ? "Edit as a form" : "Edit as JSON";
  });
  const head = h("div.form-head", {}, title && h("span.label", {}, title), hasForm && toggle);
  return {
    element: h("div.schema-form", { role: "group", "aria-label": title }, head, current.element),
    read: () => current.read(),
    blame: (path, message) => current.blame(path, message),
  };
}
