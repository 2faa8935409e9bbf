// Changes: what the session, or one of its turns, did to its repository's files.

import { account } from "../api/account.js";
import { api, path } from "../api/http.js";
import { arrange, h, render } from "../lib/dom.js";
import { clip, plural, sum } from "../lib/format.js";
import { button, showError } from "../ui/actions.js";
import { promptText } from "../ui/content.js";
import { textInput } from "../ui/inputs.js";
import { empty, notice } from "../ui/parts.js";
import { PAGE_SIZE, pager } from "../ui/table.js";
import { changedFile, lineCounts } from "./changed_file.js";
import { openPublish } from "./dialogs.js";
import { partsByPath } from "./patch.js";
import { revealed } from "./revealed.js";

// A page of files starts open if it has no more changed lines than this.
const MOST_OPEN_LINES = 400;

export function changesPanel(page) {
  const scope = h("select", { "aria-label": "Changes of", onchange: () => choose(scope.value) });
  const filter = textInput({ type: "search", "aria-label": "Filter files", placeholder: "Filter files", oninput: () => showFiles(0) });
  const [publish, published, problem, summary] = [h("div.slot"), h("div.slot"), h("div.slot"), h("div.stack.tight")];
  const [list, pages] = [h("div.changed-files.slot"), h("div.slot")];
  let turnId = page.query.get("turn") ?? "";
  let [files, parts, pageIndex] = [[], new Map(), 0];
  /** Path → `{node, part}`, so that a file which did not change again stays as the user left it. */
  let views = new Map();
  let stale = true;
  let latestRequest = 0;

  function choose(chosen) {
    turnId = scope.value = chosen;
    page.remember({ turn: turnId });
    [files, filter.value] = [[], ""];
    showFiles(0);
    load();
  }

  async function load() {
    const request = ++latestRequest;
    stale = false;
    showError(problem, null);
    if (!files.length) render(summary, h("p.muted", "Reading the changes…"));
    const diff = await api.get(path`/sessions/${page.id}/diff`, { turn_id: turnId }).catch((error) => ({ error, files: [], patch: "" }));
    if (request !== latestRequest) return;
    [files, parts] = [diff.files, partsByPath(diff.patch)];
    showError(problem, diff.error);
    render(summary, diff.error ? h("div", button(".small", "Try again", load)) : totals(diff, turnId));
    showFiles(pageIndex);
  }

  function showFiles(index) {
    const wanted = filter.value.trim().toLowerCase();
    const found = files.filter((file) => `${file.path}\n${file.old_path ?? ""}`.toLowerCase().includes(wanted));
    pageIndex = index * PAGE_SIZE < found.length ? index : 0;
    const shown = found.slice(pageIndex * PAGE_SIZE, (pageIndex + 1) * PAGE_SIZE);
    const open = sum(shown.map(({ added, removed }) => added + removed)) <= MOST_OPEN_LINES;
    views = new Map(shown.map((file) => {
      const [part, view] = [parts.get(file.path), views.get(file.path)];
      return [file.path, view && part && view.part === part ? view : { part, node: changedFile(file, part, view?.node.open ?? open) }];
    }));
    arrange(list, [...views.values()].map((view) => view.node));
    filter.hidden = files.length < 2 && !wanted;
    const more = (pageIndex + 1) * PAGE_SIZE < found.length;
    render(pages,
      wanted && !found.length && h("p.muted", "No changed file has that in its name."),
      pager({ index: pageIndex, shown: shown.length, more, turn: (by) => showFiles(pageIndex + by) }));
  }

  const onPublished = ({ branch, commit }) =>
    render(published, notice("good", "Published ", h("code", commit.slice(0, 10)), " to ", h("code", branch)));

  const node = h("section.side.changes-panel", { id: "changes", "aria-label": "Changes" },
    h("div.changes-head", scope, publish), published, problem, summary, filter, pages, list);
  filter.hidden = true;

  return {
    node,
    choose,
    /** The files have changed, so the next paint reads them again. */
    outdate() {
      stale = true;
      render(published);
    },
    paint({ session, history: { running, savedTurns } }) {
      const turns = savedTurns.filter((turn) => turn !== running).reverse()
        .map(({ id, prompt }) => [id, `Turn: ${revealed(clip(promptText(prompt).replace(/\s+/g, " "), 60))}`]);
      if (turnId && !turns.some(([id]) => id === turnId)) turns.push([turnId, "An earlier turn"]);
      render(scope, [["", "Whole session"], ...turns].map(([value, text]) => h("option", { key: value, value }, text)));
      if (scope.value !== turnId) scope.value = turnId;
      render(publish, account.canWrite && (running
        ? h("span.hint", "Publish once this turn ends")
        : button(".primary", "Publish", () => openPublish(session, onPublished))));
      if (stale && !node.hidden) load();
    },
  };
}

function totals({ files, truncated }, turnId) {
  const total = (name) => sum(files.map((file) => file[name]));
  return [
    files.length > 0 && h("p", h("strong", `${plural(files.length, "file")} changed`), " ", lineCounts({ added: total("added"), removed: total("removed") })),
    truncated && notice("warn", "Some changes are left out here: they are too large, or could not be saved. Publish includes them."),
    !files.length && !truncated && empty("No changes", turnId ? "This turn changed no file." : "Changed files appear here at the end of each turn."),
  ];
}
