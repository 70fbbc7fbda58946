// A form from a JSON Schema. A field is `{element, read(), blame(path, message)}`.

import { button, h, uniqueId } from "../dom.js";
import { own } from "../json.js";
import { faultOf } from "./checks.js";
import { CONTROLS } from "./controls.js";
import { Invalid, readAll } from "./invalid.js";
import { controlFor, simplify } from "./schema.js";

/** Past these, as in a recursive schema, the rest is edited as JSON. */
const MAX_DEPTH = 4;
const MAX_FIELDS = 200;
const CONTAINERS = { object: group, list };

const humanised = (name) => name.replace(/[_-]+/g, " ").replace(/^./, (first) => first.toUpperCase());

/** `form` is shared by all fields: it has the `root` that `$ref` points into, and how many fields are `left`. */
function field({ schema: given, value, label, required, depth, form, raw, touched = false }) {
  const schema = simplify(given, form.root);
  const shown = value === undefined ? schema.default : value;
  let control = raw ? "json" : controlFor(schema, shown, form.root);
  const size = control === "object" ? Object.keys(schema.properties).length : (shown?.length ?? 0);
  if (control in CONTAINERS && (depth >= MAX_DEPTH || (form.left -= size) < 0)) control = "json";
  const spec = { schema, value: shown, label: (depth && schema.title) || label, required, depth, form };
  const built = control in CONTAINERS ? CONTAINERS[control](spec) : single(spec, CONTROLS[control](spec));

  built.element.addEventListener("input", () => (touched = true));
  const readEntered = () => {
    const entered = built.read();
    const fault = entered != null && control !== "json" && faultOf(entered, schema);
    if (fault) throw new Invalid(fault, entered);
    if (entered !== undefined) return entered;
    if (schema.nullable) return required || shown != null ? null : undefined;
    if (required) throw new Invalid("This is required.");
    if (!depth || shown === undefined) return undefined;
    // Left out, it would get the tool's default, which is not what the card shows.
    if (control === "text" && !schema.format && !faultOf("", schema)) return "";
    throw new Invalid("Enter a value. Left empty, this would go back to a default.");
  };
  const read = () => {
    // What nobody touched goes back exactly as it came, or stays out.
    const halfTyped = [...built.element.querySelectorAll("input")].some((input) => input.validity.badInput);
    if (!touched && !halfTyped && (value !== undefined || !required)) return value;
    try {
      return readEntered();
    } catch (error) {
      if (!(error instanceof Invalid) || !error.message) throw error;
      if (!form.peeking) built.blame([], error.message);
      throw new Invalid("", error.typed);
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

function single({ schema, label, required }, { element: control, input = control, read }) {
  const [id, labelId] = [uniqueId(), uniqueId()];
  const optional = (!required || schema.nullable) && h("span", {}, "optional");
  const caption = h("div.caption", {}, h("label", { id: labelId, for: id }, label), optional);
  input.id = id;
  if (input.matches("div")) input.setAttribute("aria-labelledby", labelId);
  const element = h(input.matches("input, select") ? "div.field" : "div.field.wide", {}, caption, control, hint(schema));
  const show = faultLine(element, input);
  return { element, read, blame: (_, message) => show(message) };
}

/** What an object and a list share: a legend, and a box to tick if the whole may be left out. */
function container({ schema, value, label, required, depth }, body, read, childAt) {
  const optional = depth > 0 && (schema.nullable || (!required && value === undefined));
  const included =
    optional &&
    h("input", { type: "checkbox", checked: value != null, onchange: () => (body.hidden = !included.checked) });
  body.hidden = optional && !included.checked;
  const legend = h("legend", {}, optional ? h("label", {}, included, label) : label);
  const element = depth ? h("fieldset.field.wide", {}, legend, hint(schema), body) : h("div", {}, body);
  const show = faultLine(element, element);
  return {
    element,
    read: () => (body.hidden ? undefined : read()),
    blame: ([step, ...deeper], message) =>
      childAt(step) && !body.hidden ? childAt(step).blame(deeper, message) : show(message),
  };
}

function group(spec) {
  const { schema, value, depth, form } = spec;
  const needed = new Set(Array.isArray(schema.required) ? schema.required : []);
  const fields = new Map(
    Object.entries(schema.properties).map(([name, property]) => {
      const child = { schema: property, value: own(value, name), label: humanised(name), required: needed.has(name) };
      return [name, field({ ...child, depth: depth + 1, form })];
    }),
  );
  if (!depth && form.editable) for (const [name, child] of fields) if (!form.editable.includes(name)) fix(child.element);
  const [names, children] = [[...fields.keys()], [...fields.values()]];
  const assemble = (values) =>
    Object.fromEntries(values.map((each, at) => [names[at], each]).filter(([, each]) => each !== undefined));
  const body = h("div.fields", {}, ...children.map((child) => child.element));
  const readers = children.map((child) => child.read);
  return container(spec, body, () => readAll(readers, assemble), fields.get.bind(fields));
}

function fix(element) {
  element.classList.add("fixed");
  for (const control of element.querySelectorAll("input, select, textarea, button")) {
    if (control.matches("textarea, input:not([type=radio], [type=checkbox])")) control.readOnly = true;
    else control.disabled = true;
  }
  const caption = element.querySelector(".caption, legend");
  caption.querySelector(":scope > span")?.remove();
  caption.append(h("span", {}, "cannot be edited"));
}

function list(spec) {
  const { schema, value, label, depth, form } = spec;
  const items = [];
  let made = 0;
  const changed = () => body.dispatchEvent(new Event("input", { bubbles: true }));
  const addItem = (start) => {
    const name = `${label} ${++made}`;
    const item = field({ schema: schema.items, value: start, label: name, required: true, depth: depth + 1, form });
    const remove = button("link", "Remove", () => {
      items.splice(items.indexOf(item), 1);
      row.remove();
      changed();
      add.focus();
    });
    remove.ariaLabel = `Remove ${name}`;
    const row = h("div.list-item", {}, item.element, remove);
    items.push(item);
    add.before(row);
    return row;
  };
  const add = button("secondary", "Add", () => {
    addItem().querySelector("input, select, textarea")?.focus();
    changed();
  });
  add.ariaLabel = `Add to ${label}`;
  const body = h("div.list", {}, add);
  for (const start of value ?? []) addItem(start);
  const readers = () => items.map((item) => item.read);
  return container(spec, body, () => readAll(readers(), Array.from), (step) => items[step]);
}

/** A field for a whole value, with a switch between its form and raw JSON. `editable` names all that may change. */
export function schemaForm({ schema, root = schema, value, label, title, required = true, editable }) {
  const form = { root, editable, peeking: false };
  const build = (start, options) => {
    form.left = MAX_FIELDS;
    return field({ schema, value: start, label, required, depth: 0, form, ...options });
  };
  const peek = () => {
    form.peeking = true;
    try {
      return current.read();
    } catch (error) {
      if (error instanceof Invalid) return error.typed ?? value;
      throw error;
    } finally {
      form.peeking = false;
    }
  };
  const hasForm = controlFor(simplify(schema, root), value, root) !== "json";
  let raw = false;
  let current = build(value);

  const toggle = button("link", "Edit as JSON", () => {
    let entered;
    try {
      entered = current.read();
    } catch (error) {
      if (!(error instanceof Invalid)) throw error;
      if (raw && current.element.querySelector("textarea").value.trim()) return;
      entered = error.typed;
    }
    raw = !raw;
    const next = build(entered, { raw, touched: entered !== undefined });
    current.element.replaceWith(next.element);
    current = next;
    toggle.textContent = raw ? "Edit as a form" : "Edit as JSON";
  });
  const head = h("div.form-head", {}, title && h("span.label", {}, title), hasForm && !editable && toggle);
  return {
    element: h("div.schema-form", { role: "group", "aria-label": title }, head, current.element),
    read: () => current.read(),
    /** What there is so far, with no fault shown. */
    peek,
    blame: (path, message) => current.blame(path, message),
  };
}
