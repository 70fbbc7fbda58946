// Block Markdown: the part of GitHub's flavour that models write. HTML is not part of it, and stays text.

import { node, parseInline } from "./inline.js";

const MAX_DEPTH = 12;
const MAX_COLUMNS = 64;
const TAB = 4;
const FENCE = /^( {0,3})(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,3})([-*+]|\d{1,9}[.)])( {1,4}|$)/;

const isBlank = (line) => !line.trim();
const nextColumn = (column, space) => (space === "\t" ? column + TAB - (column % TAB) : column + 1);
const indentOf = (line) => [.../^[ \t]*/.exec(line)[0]].reduce(nextColumn, 0);

/** The line without up to `columns` of its indent. Tabs past those stay tabs. */
function dedent(line, columns) {
  let [at, column] = [0, 0];
  while (column < columns && (line[at] === " " || line[at] === "\t")) column = nextColumn(column, line[at++]);
  return " ".repeat(Math.max(column - columns, 0)) + line.slice(at);
}

/** The blocks in `lines`, each as `{node, line}` with the number of its first line. */
export function parseBlocks(lines, depth = 0) {
  const blocks = [];
  for (let line = 0; line < lines.length;) {
    if (isBlank(lines[line])) {
      line++;
      continue;
    }
    const reader = indentOf(lines[line]) >= TAB ? indentedCode : depth < MAX_DEPTH && readerFor(lines, line);
    const [block, next] = (reader || paragraph)(lines, line, depth);
    blocks.push({ node: block, line });
    line = next;
  }
  return blocks;
}

const nested = (lines, depth) => parseBlocks(lines, depth + 1).map((block) => block.node);

/** A reader takes the lines and a position, and gives a node and the position after it. */
function readerFor(lines, at) {
  const line = lines[at];
  if (FENCE.test(line)) return code;
  if (HEADING.test(line)) return heading;
  if (RULE.test(line)) return () => [node("hr"), at + 1];
  if (QUOTE.test(line)) return quote;
  if (ITEM.test(line)) return list;
  return line.includes("|") && alignments(lines[at + 1] ?? "")?.length === cells(line).length ? table : null;
}

function skipWhile(lines, at, test) {
  while (at < lines.length && test(lines[at], at)) at++;
  return at;
}

function paragraph(lines, at) {
  const end = skipWhile(lines, at + 1, (line, next) => !isBlank(line) && !readerFor(lines, next));
  const text = lines.slice(at, end).map((line) => line.trim());
  return [node("p", parseInline(text.join("\n"))), end];
}

function heading(lines, at) {
  const [, hashes, text] = HEADING.exec(lines[at]);
  return [node(`h${Math.min(hashes.length + 1, 6)}`, parseInline(text.trim())), at + 1];
}

function code(lines, at) {
  const [, indent, fence] = FENCE.exec(lines[at]);
  const closing = new RegExp(`^ {0,3}${fence[0]}{${fence.length},}\\s*$`);
  const end = skipWhile(lines, at + 1, (line) => !closing.test(line));
  const body = lines.slice(at + 1, end).map((line) => dedent(line, indent.length));
  return [node("pre", [node("code", [body.join("\n")])]), end + 1];
}

function indentedCode(lines, at) {
  const end = skipWhile(lines, at, (line) => isBlank(line) || indentOf(line) >= TAB);
  const body = lines.slice(at, end).map((line) => dedent(line, TAB));
  return [node("pre", [node("code", [body.join("\n").trimEnd()])]), end];
}

function quote(lines, at, depth) {
  const end = skipWhile(lines, at, (line) => QUOTE.test(line));
  const inner = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return [node("blockquote", nested(inner, depth)), end];
}

function list(lines, at, depth) {
  const first = ITEM.exec(lines[at])[2];
  const items = [];
  for (let item; (item = ITEM.exec(lines[at] ?? "")) && item[2].at(-1) === first.at(-1) && !RULE.test(lines[at]);) {
    const [{ length: width }, { length: indent }] = item;
    // Models indent by two under "1." as often as by three.
    const end = skipWhile(lines, at + 1, (line) => isBlank(line) || indentOf(line) >= indent + 2);
    const opening = lines[at].slice(width).replace(/^\[([ xX])\] /, (_, tick) => (tick === " " ? "☐ " : "☑ "));
    const rest = lines.slice(at + 1, end).map((line) => dedent(line, width));
    items.push(node("li", nested([opening, ...rest], depth)));
    at = end;
  }
  return [/\d/.test(first) ? node("ol", items, { start: Number.parseInt(first, 10) }) : node("ul", items), at];
}

function cells(line) {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/, MAX_COLUMNS + 1).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/** For the line under a table's header, each column's alignment. Else null. */
function alignments(line) {
  const marks = cells(line);
  if (marks.length > MAX_COLUMNS || !marks.every((mark) => /^:?-+:?$/.test(mark))) return null;
  return marks.map((mark) => (mark.endsWith(":") ? (mark.startsWith(":") ? "center" : "right") : "left"));
}

function table(lines, at) {
  const columns = alignments(lines[at + 1]);
  const end = skipWhile(lines, at + 2, (line) => line.includes("|"));
  const row = (tag, line) => {
    const texts = cells(line);
    const cell = (align, column) => node(tag, parseInline(texts[column] ?? ""), { "data-align": align });
    return node("tr", columns.map(cell));
  };
  const body = lines.slice(at + 2, end).map((line) => row("td", line));
  return [node("table", [node("thead", [row("th", lines[at])]), node("tbody", body)]), end];
}
