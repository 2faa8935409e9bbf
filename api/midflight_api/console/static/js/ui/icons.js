import { h } from "../lib/dom.js";

const PATHS = {
  alert: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.1",
  attach: "m13 7.5-5 5a3.2 3.2 0 0 1-4.5-4.5l5.3-5.3a2.1 2.1 0 0 1 3 3L6.6 10.9a1 1 0 0 1-1.5-1.5L9.5 5",
  check: "m3 8.5 3.5 3.5L13 4.5",
  down: "M8 3v10M4 9l4 4 4-4",
  file: "M9 2H4v12h8.5V5.5L9 2v3.5h3.5",
  leave: "M6 2.5H3v11h3M7 8h7M11 5l3 3-3 3",
  play: "M4.5 2.8v10.4L13 8z",
  plus: "M8 3v10M3 8h10",
  shield: "M8 1.8 2.8 3.6v4c0 3.2 2.2 5.5 5.2 6.6 3-1.1 5.2-3.4 5.2-6.6v-4z",
  stop: "M4 4h8v8H4z",
  switch: "M1.5 11.5H4c4 0 3-7 7-7h3M11.5 2 14 4.5 11.5 7",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2v12M8 5l3.5-1.5M8 8.5l5.5-2.5M8 12l5.5-2.5",
  tool: "m3 4.5 3.5 3.5L3 11.5M8.5 12H13",
};

export function icon(name) {
  return h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: PATHS[name] }));
}
