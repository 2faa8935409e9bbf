// One changed file. Its lines are read, and put in the page, only once it is opened.

import { h, render } from "../lib/dom.js";
import { clip, number, plural, words } from "../lib/format.js";
import { button } from "../ui/actions.js";
import { rowsOf } from "./patch.js";
import { revealed } from "./revealed.js";

const ROWS_AT_ONCE = 500;
const LONGEST_LINE = 5000;
const TAGS = { "+": "ins", "-": "del", " ": "span" };
const TONES = { added: "good", deleted: "bad" };

export function lineCounts({ added, removed }) {
  return h("span.line-counts", h("span.good", `+${number(added)}`), " ", h("span.bad", `−${number(removed)}`));
}

/** `part` is the file's part of the patch, if it has one. */
export function changedFile(file, part, open) {
  const body = h("div.patch");
  const show = (count) => {
    const rows = part ? rowsOf(part) : [{ note: "The changes are too large to include this file's." }];
    const left = rows.length - count;
    render(body,
      rows.slice(0, count).map(rowView),
      !rows.length && rowView({ note: file.old_path ? "Only its name changed." : "It is empty." }),
      left > 0 && button(".small", `Show more (${plural(left, "line")} left)`, () => show(count + ROWS_AT_ONCE), { key: "more" }));
  };
  const fill = () => body.hasChildNodes() || show(ROWS_AT_ONCE);
  if (open) fill();
  return h("details.changed-file", { open, ontoggle: fill },
    h("summary",
      h("span.path.grow", file.old_path && [h("bdi.muted", revealed(file.old_path)), " → "], h("bdi", revealed(file.path))),
      file.status !== "modified" && h(`span.status.${TONES[file.status] ?? "plain"}`, words(file.status)),
      lineCounts(file)),
    body);
}

function rowView({ note, sign, text, before, after }) {
  if (note) return h("div.patch-note", revealed(clip(note, 200)));
  const hidden = text.length - LONGEST_LINE;
  return h(`${TAGS[sign] ?? "span"}.patch-line`, { "data-before": before || null, "data-after": after || null },
    h("span", { "data-sign": sign }, revealed(text.slice(0, LONGEST_LINE)), hidden > 0 && h("em", ` and ${plural(hidden, "more character")}`)));
}
