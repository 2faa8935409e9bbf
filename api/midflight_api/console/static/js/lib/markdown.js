// The Markdown blocks that agents write. Raw HTML is just text.

import { h, render } from "./dom.js";
import { inline } from "./markdown_inline.js";

const DEEPEST = 8;
const WIDEST = 50;
const FENCE = /^ {0,3}(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING = /^(#{1,6}) /;
const RULE = /^ {0,3}(?:-{3,}|\*{3,}|_{3,}) *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^ {0,3}(?:[-*+]|(\d{1,9})[.)]) /;
const TABLE_RULE = /^[ :]*[|-][ :|-]*$/;

/** Shows a growing text. Blocks that can no longer change are parsed once. */
export function markdownStream() {
  const settled = h("div");
  const tail = h("div");
  let offset = 0;
  let shown = "";
  return {
    node: h("div.markdown", settled, tail),
    show(text) {
      if (!text.startsWith(shown)) {
        settled.replaceChildren();
        offset = 0;
      }
      shown = text;
      const lines = text.slice(offset).split("\n");
      const found = blocks(lines.map((line) => line.replace(/\r$/, "")), 0);
      // A half-written last line may yet join the block before it.
      const open = found.splice(-2);
      for (const block of found) settled.append(block.node);
      for (const line of lines.slice(0, open[0]?.start ?? 0)) offset += line.length + 1;
      render(tail, open.map((block) => block.node));
    },
  };
}

function blocks(lines, depth) {
  if (depth > DEEPEST) return [{ node: h("p", lines.join("\n")) }];
  const found = [];
  for (let start = 0; start < lines.length; ) {
    if (!lines[start].trim()) {
      start += 1;
      continue;
    }
    const [node, end] = (readerAt(lines, start) ?? paragraph)(lines, start, depth);
    found.push({ node, start });
    start = end;
  }
  return found;
}

function readerAt(lines, at) {
  const [line, next = ""] = [lines[at], lines[at + 1]];
  if (FENCE.test(line)) return fence;
  if (HEADING.test(line)) return heading;
  if (RULE.test(line)) return () => [h("hr"), at + 1];
  if (QUOTE.test(line)) return quote;
  if (ITEM.test(line)) return list;
  const ruled = next.includes("|") && next.includes("-") && TABLE_RULE.test(next);
  return ruled && line.includes("|") ? table : null;
}

/** The first line from `start` on that fails `test`. */
function skip(lines, start, test) {
  let at = start;
  while (at < lines.length && test(lines[at], at)) at += 1;
  return at;
}

function nested(lines, depth) {
  return blocks(lines, depth + 1).map((block) => block.node);
}

function paragraph(lines, start) {
  const end = skip(lines, start + 1, (line, at) => line.trim() && !readerAt(lines, at));
  return [h("p", inline(lines.slice(start, end).join("\n"))), end];
}

function fence(lines, start) {
  const [, mark] = lines[start].match(FENCE);
  const closes = (line) => line.startsWith(mark) && !line.replaceAll(mark[0], "");
  const end = skip(lines, start + 1, (line) => !closes(line.trim()));
  return [h("pre", { tabindex: 0 }, h("code", lines.slice(start + 1, end).join("\n"))), end + 1];
}

function heading(lines, start) {
  const level = lines[start].match(HEADING)[1].length;
  // An agent's headings rank below the page's own.
  return [h(`h${Math.min(6, level + 2)}`, inline(lines[start].slice(level + 1))), start + 1];
}

function quote(lines, start, depth) {
  const end = skip(lines, start, (line) => QUOTE.test(line));
  const inner = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return [h("blockquote", nested(inner, depth)), end];
}

function list(lines, start, depth) {
  const first = lines[start].match(ITEM)[1];
  const items = [];
  let at = start;
  for (let marker; (marker = lines[at]?.match(ITEM)) && !marker[1] === !first; ) {
    const margin = " ".repeat(marker[0].search(/\S/) + 2);
    const end = skip(lines, at + 1, (line) => !line.trim() || line.startsWith(margin));
    const width = marker[0].length;
    const rest = lines.slice(at + 1, end).map((line) => line.slice(Math.min(width, line.search(/\S|$/))));
    items.push(h("li", nested([lines[at].slice(width), ...rest], depth)));
    at = end;
  }
  return [first ? h("ol", { start: first }, items) : h("ul", items), at];
}

function table(lines, start) {
  const end = skip(lines, start + 2, (line) => line.includes("|"));
  const row = (line, tag) => {
    const cells = line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
    // Cells past the limit share the last one, so that no text is dropped.
    if (cells.length > WIDEST) cells.push(cells.splice(WIDEST).join("|"));
    return h("tr", cells.map((cell) => h(tag, inline(cell.trim()))));
  };
  const body = lines.slice(start + 2, end).map((line) => row(line, "td"));
  return [h("div.scroll-x", h("table", h("thead", row(lines[start], "th")), h("tbody", body))), end];
}
