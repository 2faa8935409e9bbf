// The scrolling transcript. Only its latest entries are in the page, however long it grows.

import { arrange, h, render } from "../lib/dom.js";
import { button } from "../ui/actions.js";
import { icon } from "../ui/icons.js";
import { empty } from "../ui/parts.js";
import { entryView } from "./entries.js";

const WINDOW = 150;
const NEAR_END_PX = 40;

/** `turnActions` gives the buttons under a turn that has ended. */
export function transcript(feed, turnActions) {
  const [above, list, below] = [h("div.above"), h("div.entries"), h("div.below", { role: "status" })];
  const scroller = h("div.transcript",
    { role: "log", "aria-label": "Transcript", "aria-live": "off", tabindex: 0, onscroll }, above, list, below);
  const jump = button(".small.jump", [icon("down"), "Latest"], follow, { hidden: true });
  let views = new Map();
  let first = 0;
  let following = true;
  let lastTop = 0;

  function onscroll() {
    const { scrollHeight, scrollTop, clientHeight } = scroller;
    // Text that arrives also moves the end away; only scrolling up means "stay here".
    if (scrollHeight - scrollTop - clientHeight < NEAR_END_PX) following = true;
    else if (scrollTop < lastTop) following = false;
    lastTop = scrollTop;
    jump.hidden = following;
  }

  function follow() {
    following = true;
    paint();
  }

  async function showEarlier() {
    following = false;
    if (!first) first = await feed.loadEarlier();
    const fromEnd = scroller.scrollHeight - scroller.scrollTop;
    first = Math.max(0, first - WINDOW);
    paint();
    scroller.scrollTop = scroller.scrollHeight - fromEnd;
  }

  function keepEndInView() {
    if (!following) return;
    scroller.scrollTop = scroller.scrollHeight;
    lastTop = scroller.scrollTop;
  }

  function paint() {
    const { entries, queue } = feed.history;
    if (following) first = Math.max(0, entries.length - WINDOW);
    const viewOf = (entry) => (views.get(entry.key) ?? entryView(entry.kind, turnActions)).show(entry);
    views = new Map(entries.slice(first).map((entry) => [entry.key, viewOf(entry)]));
    arrange(list, [...views.values()].map((view) => view.node));
    const more = first > 0 || feed.hasEarlier;
    render(above,
      more && button(".small", "Show earlier", showEarlier, { "data-repeats": true }),
      !more && !entries.length && !queue.size && empty("Nothing said yet", "The agent starts with the first prompt."));
    keepEndInView();
  }

  function showActivity(text) {
    render(below, text && h("div.activity", text));
  }

  new ResizeObserver(keepEndInView).observe(scroller);
  return { node: h("div.transcript-frame", scroller, jump), paint, follow, showActivity };
}
