// Shows Markdown that is still growing. Only its last blocks are parsed again, and only what differs is redrawn.

import { h } from "../dom.js";
import { parseBlocks } from "./blocks.js";

/** A half-written line can turn out to belong to the block before it, as "2" does once it is "2. Next". */
const OPEN_BLOCKS = 2;

export class Markdown {
  element = h("div.markdown");
  #text = "";
  /** Where the open blocks begin in the text, and their nodes as they are drawn. */
  #offset = 0;
  #open = [];

  update(text) {
    if (text === this.#text) return;
    if (!text.startsWith(this.#text)) {
      this.element.replaceChildren();
      this.#offset = 0;
      this.#open = [];
    }
    this.#text = text;
    const lines = text.slice(this.#offset).split("\n");
    const blocks = parseBlocks(lines.map((line) => line.replace(/\r$/, "")));
    const nodes = blocks.map((block) => block.node);
    redraw(this.element, this.#open, nodes);
    this.#open = nodes.slice(-OPEN_BLOCKS);
    const settledLines = blocks.at(-OPEN_BLOCKS)?.line ?? 0;
    for (const line of lines.slice(0, settledLines)) this.#offset += line.length + 1;
  }
}

const draw = (node) =>
  typeof node === "string" ? document.createTextNode(node) : h(node.tag, node.attributes, node.children.map(draw));

const alike = (a, b) =>
  a.tag === b.tag && Object.keys(b.attributes).every((key) => a.attributes[key] === b.attributes[key]);

/** Turns the last children of `parent`, drawn from `before`, into `after`. */
function redraw(parent, before, after) {
  const drawn = [];
  for (let child = parent.lastChild; drawn.length < before.length; child = child.previousSibling) drawn.push(child);
  drawn.reverse();
  for (const [at, node] of after.entries()) {
    const [old, child] = [before[at], drawn[at]];
    if (!child) parent.append(draw(node));
    else if (old === node) continue;
    else if (typeof node === "string" && typeof old === "string" && node.startsWith(old)) {
      child.appendData(node.slice(old.length)); // keeps the reader's selection
    } else if (node.tag && alike(old, node)) redraw(child, old.children, node.children);
    else child.replaceWith(draw(node));
  }
  for (const child of drawn.slice(after.length)) child.remove();
}
