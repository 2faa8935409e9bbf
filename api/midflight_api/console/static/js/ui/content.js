// ACP content and tool calls. They come from agents, so no field is trusted to have its type.

import { h } from "../lib/dom.js";
import { clip, full } from "../lib/format.js";
import { diffBlock } from "./changes.js";

const LONGEST = 100_000;

export const asList = (value) => (Array.isArray(value) ? value.filter(Boolean) : []);
export const asText = (value) => full(value ?? "");

/** The text of a content block. Media is named, never loaded. */
export function blockText(block) {
  if (!block) return "";
  if (block.type === "text") return asText(block.text);
  const name = block.name ?? block.uri ?? block.resource?.uri ?? block.mimeType;
  return `[${[block.type, name].filter(Boolean).map(asText).join(": ")}]`;
}

export function promptText(prompt) {
  return typeof prompt === "string" ? prompt : asList(prompt).map(blockText).join("\n");
}

export function toolTitle(call) {
  return asText(call.title ?? call.kind ?? "Tool call");
}

function argumentList(input) {
  const pairs = Object.entries(input).map(([name, value]) => [h("dt", name), h("dd", full(value))]);
  return pairs.length > 0 && h("dl.arguments", { tabindex: 0 }, pairs);
}

/** What a tool was given and what it returned. Nothing is cut from what a person must approve. */
export function toolDetails(call) {
  const block = (text) => text && h("pre", { tabindex: 0 }, text);
  const content = asList(call.content).map((item) =>
    item.type === "diff"
      ? diffBlock(asText(item.path), item.oldText, item.newText)
      : block(blockText(item.content)));
  const given = call.rawInput?.constructor === Object ? argumentList(call.rawInput) : block(asText(call.rawInput));
  return [given, content.length ? content : block(clip(asText(call.rawOutput), LONGEST))];
}
