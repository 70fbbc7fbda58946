// Builds elements. Strings only ever become text nodes or attribute values; nothing is parsed as HTML.

/** An element. `tag` may end in `.class` names, `on…` attributes are listeners, and empty children are skipped. */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value === true) element.setAttribute(key, "");
    else if (value !== false && value != null) element.setAttribute(key, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

export const byId = (id) => document.getElementById(id);

/** The second half of a double click is ignored: by then another pause's "Approve" may be under the pointer. */
export const button = (classes, label, act) =>
  h(`button.${classes}`, { type: "button", onclick: (event) => event.detail > 1 || act() }, label);

/** Changes nothing, not even a selection, if the text is already there. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const empty = (text) => h("p.empty", {}, text);

/** A small coloured label. The tones are good, bad, wait, busy and plain. */
export const badge = (text, tone = "plain") => h("span.badge", { "data-tone": tone }, text);

export const notice = (tone, text, ...rest) =>
  h("div.notice", { "data-tone": tone, role: tone === "bad" ? "alert" : "status" }, h("p", {}, text), ...rest);

/** One of the symbols in index.html. */
export function icon(name) {
  const create = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, use] = [create("svg"), create("use")];
  use.setAttribute("href", `#icon-${name}`);
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.append(use);
  return svg;
}

let lastId = 0;
export const uniqueId = () => `id-${++lastId}`;

/** Makes `nodes` the children, and leaves alone those already in place, with their focus and selection. */
export function setChildren(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** A function that fills `element` with `build(...inputs)`, but only when an input differs from the last call's. */
export function slot(element, build) {
  let last = null;
  return (...inputs) => {
    if (last?.every((input, index) => input === inputs[index])) return;
    last = inputs;
    setChildren(element, [build(...inputs)].flat().filter(Boolean));
  };
}

/** A function that asks for `paint` in the next frame. A slow paint earns a rest, so that input is still handled. */
export function painter(paint) {
  let asked = false;
  let restUntil = 0;
  const frame = () => {
    const began = performance.now();
    if (began < restUntil) return void requestAnimationFrame(frame);
    asked = false;
    paint();
    const ended = performance.now();
    restUntil = ended + Math.min(2 * (ended - began), 250);
  };
  return () => {
    if (!asked) requestAnimationFrame(frame);
    asked = true;
  };
}
