// Markdown within a line. The text is untrusted, so every pattern is bounded, images are never
// loaded, and a link leads to http(s) or stays text.

import { h } from "./dom.js";

const LONGEST = 20_000;
const DEEPEST = 4;
const TOKEN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,3})(?!`)(?<code>.{1,500}?)(?<!`)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]\n]{1,300})\]\((?<href>(?:[^\s()]|\([^\s()]{0,100}\)){1,1000})\)/,
    /(?<bare>https?:\/\/[^\s<>"`]{0,1000}[^\s<>"`.,;:!?)\]'*_])/,
    /\*\*(?<strong>\S.{0,500}?)\*\*(?!\*)/,
    /~~(?<del>\S.{0,500}?)~~/,
    /(?<![\p{L}\p{N}*_])(?<mark>[*_])(?<em>[^\s*_].{0,500}?)(?<!\s)\k<mark>(?![\p{L}\p{N}])/u,
  ].map((pattern) => pattern.source).join("|"),
  "gu",
);

export function inline(text, depth = 0) {
  if (text.length > LONGEST || depth > DEEPEST) return [text];
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(TOKEN)) {
    nodes.push(text.slice(end, match.index), token(match, depth + 1));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

function token(match, depth) {
  const { escaped, code, label, href, bare } = match.groups;
  if (escaped) return escaped;
  if (code) return h("code", code);
  if (bare) return link(bare, bare) ?? bare;
  if (href) return link(href, inline(label, depth)) ?? match[0];
  const tag = ["strong", "del", "em"].find((name) => match.groups[name]);
  return h(tag, inline(match.groups[tag], depth));
}

function link(address, label) {
  if (!/^https?:\/\//i.test(address) || !URL.canParse(address)) return null;
  const { href } = new URL(address);
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label);
}
