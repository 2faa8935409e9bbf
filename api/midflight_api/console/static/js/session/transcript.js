// The scrolling transcript. Only its latest entries are in the page, however long it grows.

import { arrange, h, render } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { button } from "../ui/actions.js";
import { icon } from "../ui/icons.js";
import { empty } from "../ui/parts.js";
import { entryView } from "./entries.js";

const WINDOW = 150;
const NEAR_END_PX = 40;

/** `backlog` is the id of the last event stored when the page opened. */
export function transcript(history, backlog) {
  const [above, list, below] = [h("div.above"), h("div.entries"), h("div.below")];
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

  function showEarlier() {
    const fromEnd = scroller.scrollHeight - scroller.scrollTop;
    following = false;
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
    const { entries, lastEventId, runningTurn, queue, approvals } = history;
    if (lastEventId < backlog) {
      render(above, h("p.muted", `Loading the transcript… ${Math.floor((100 * lastEventId) / backlog)}%`));
      return;
    }
    if (following) first = Math.max(0, entries.length - WINDOW);
    views = new Map(entries.slice(first).map((entry) => [entry, views.get(entry) ?? entryView(entry)]));
    for (const [entry, view] of views) {
      if (view.version !== entry.version) view.show();
      view.version = entry.version;
    }
    arrange(list, [...views.values()].map((view) => view.node));
    render(above,
      first > 0 && button(".small", `Show earlier (${number(first)} more)`, showEarlier),
      !entries.length && !queue.size && empty("Nothing said yet", "The agent starts with the first prompt."));
    const activity = approvals.size ? "Waiting for approval" : runningTurn ? "Working" : queue.size ? "Starting" : null;
    render(below, activity && h("div.activity", activity));
    keepEndInView();
  }

  new ResizeObserver(keepEndInView).observe(scroller);
  return { node: h("div.transcript-frame", scroller, jump), paint, follow };
}
