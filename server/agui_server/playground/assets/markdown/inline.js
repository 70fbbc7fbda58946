// Inline Markdown, in one pass, as a tree. A node is a string or `{tag, attributes, children}`.

const MAX_OPEN = 24;
const SCHEMES = new Set(["http:", "https:", "mailto:"]);
const ENTITIES = new Map(
  Object.entries({
    ...{ amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\xa0", ndash: "–", mdash: "—", hellip: "…" },
    ...{ copy: "©", reg: "®", trade: "™", deg: "°", times: "×", rarr: "→", euro: "€", pound: "£", yen: "¥" },
  }),
);
const TOKEN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /&(?<entity>#\d{1,7}|#[xX][\da-fA-F]{1,6}|[a-z]{2,6});/,
    /(?<ticks>`+)/,
    /(?<marks>\*+|_+|~~)/,
    /(?<bracket>!?\[)/,
    /\]\((?<target>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"\n]{0,200}")?\)/,
    /(?<unlinked>\])/,
    /<(?<angled>(?:https?:\/\/|mailto:)[^\s<>]+)>/,
    /\b(?<bare>https?:\/\/[^\s<>[\]`]{0,2000}[^\s<>[\]`.,;:!?'")*_~])/,
    /\n/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

export const node = (tag, children = [], attributes = {}) => ({ tag, attributes, children });

export function parseInline(text) {
  const nodes = [];
  /** Marks that may yet be closed: `{mark, at}`, with `nodes[at]` their literal text. */
  const open = [];
  const unclosedTicks = new Set();
  const tokens = new RegExp(TOKEN);
  let from = 0;
  for (let match; (match = tokens.exec(text)); from = tokens.lastIndex) {
    const { escaped, entity, ticks, marks, bracket, target, unlinked, angled, bare } = match.groups;
    nodes.push(text.slice(from, match.index));
    if (escaped) nodes.push(escaped);
    else if (entity) nodes.push(characterOf(entity) ?? match[0]);
    else if (ticks) {
      const end = unclosedTicks.has(ticks) ? -1 : text.indexOf(ticks, tokens.lastIndex);
      if (end < 0) unclosedTicks.add(ticks);
      nodes.push(end < 0 ? ticks : node("code", [text.slice(tokens.lastIndex, end).replace(/^ (.+) $/s, "$1")]));
      if (end >= 0) tokens.lastIndex = end + ticks.length;
    } else if (marks) emphasise(nodes, open, marks, text[match.index - 1] ?? " ", text[tokens.lastIndex] ?? " ");
    else if (bracket) push(nodes, open, "[", bracket);
    else if (target || unlinked) closeBracket(nodes, open, target, match[0]);
    else if (angled || bare) nodes.push(link(angled ?? bare, [angled ?? bare]));
    else nodes.push(node("br"));
  }
  nodes.push(text.slice(from));
  return joined(nodes);
}

function characterOf(entity) {
  if (!entity.startsWith("#")) return ENTITIES.get(entity);
  const point = Number(`0${entity.slice(1)}`);
  return point >= 0x20 && point <= 0x10ffff ? String.fromCodePoint(point).toWellFormed() : undefined;
}

function push(nodes, open, mark, literal) {
  if (open.length < MAX_OPEN) open.push({ mark, at: nodes.length });
  nodes.push(literal);
}

function emphasise(nodes, open, marks, before, after) {
  const [mark] = marks;
  // snake_case is not emphasis.
  const fits = (inner, outer) => /\S/.test(inner) && !(mark === "_" && /[\p{L}\p{N}]/u.test(outer));
  if (marks.length > 3) return void nodes.push(marks);
  let left = marks;
  while (left && fits(before, after)) {
    const index = open.findLastIndex((opener) => opener.mark === mark);
    if (index < 0) break;
    const { at } = open[index];
    // In `*a **b** c*` the second run opens; it does not close the first.
    if (left === marks && fits(after, before) && nodes[at].length + left.length === 3) break;
    const width = Math.min(2, nodes[at].length, left.length);
    const tag = mark === "~" ? "del" : width === 2 ? "strong" : "em";
    nodes.push(node(tag, joined(nodes.splice(at + 1))));
    nodes[at] = nodes[at].slice(width);
    left = left.slice(width);
    open.length = nodes[at] ? index + 1 : index;
  }
  if (left && fits(after, before)) push(nodes, open, mark, left);
  else nodes.push(left);
}

function closeBracket(nodes, open, target, literal) {
  const index = open.findLastIndex((opener) => opener.mark === "[");
  if (index < 0 || !target) {
    if (index >= 0) open.splice(index, 1);
    return void nodes.push(literal);
  }
  const [opener, ...label] = nodes.splice(open[index].at);
  open.length = index;
  // Loading an image would tell its host whatever the model put in the address, so it becomes a link.
  const children = joined(opener === "![" ? ["Image: ", ...label] : label);
  nodes.push(link(target, children, `](${target})`));
}

function link(target, children, literalEnd) {
  const url = URL.canParse(target) ? new URL(target) : null;
  if (!SCHEMES.has(url?.protocol)) return node("span", literalEnd ? ["[", ...children, literalEnd] : children);
  return node("a", children, { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer" });
}

function joined(nodes) {
  const result = [];
  for (const item of nodes) {
    if (typeof item === "string" && typeof result.at(-1) === "string") result[result.length - 1] += item;
    else if (item) result.push(item);
  }
  return result;
}
