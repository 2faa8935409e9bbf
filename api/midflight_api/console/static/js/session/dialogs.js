// What can be done to a session as a whole: rename, fork and publish.

import { api, path } from "../api/http.js";
import { providerOptions } from "../api/sessions.js";
import { h } from "../lib/dom.js";
import { draft, keepFields } from "../lib/drafts.js";
import { clip } from "../lib/format.js";
import { formDialog, toast } from "../ui/actions.js";
import { promptText } from "../ui/content.js";
import { field, select, textInput } from "../ui/inputs.js";

export function openRename(session, onRenamed) {
  const title = textInput({ value: session.title ?? "", maxlength: 200 });
  formDialog({
    title: "Rename this session",
    content: field("Title", title, "Leave it empty to use the start of the first prompt."),
    submit: "Save",
    task: () => api.patch(path`/sessions/${session.id}`, { title: title.value }).then(onRenamed),
  });
}

export function openFork(session, turn, providers) {
  const provider = select(providerOptions(providers), session.provider);
  formDialog({
    title: "Fork from this turn",
    submit: "Fork",
    content: [
      h("p", "A new session goes on from the end of ", h("q", h("bdi", clip(promptText(turn.prompt), 120))), ". This one stays as it is."),
      h("p.muted", session.repository
        ? "The fork gets its own branch, with the files as they were then."
        : "Without a repository, both work in the same folder, as it is now."),
      field("Provider", provider),
    ],
    async task() {
      const config = provider.value === session.provider ? {} : { provider: provider.value };
      const fork = await api.create(path`/sessions/${session.id}/fork`, { turn_id: turn.id, config }, draft(`fork.${session.id}`));
      location.hash = path`#/sessions/${fork.id}`;
      toast(fork.forked_from.files === "outdated" ? "warn" : "good", `This is the fork. ${fork.forked_from.detail}`);
    },
  });
}

export function openPublish({ id, title, repository }, onPublished) {
  const kept = draft(`publish.${id}`);
  const message = h("textarea", { rows: 3, required: true, value: title ?? "" });
  const branch = textInput({ required: true, value: repository.branch });
  keepFields(kept, { message, branch });
  formDialog({
    title: `Publish to ${repository.name}`,
    submit: "Commit and push",
    content: [
      h("p", "This pushes all of the session's changes, from every turn. It never forces."),
      field("Commit message", message),
      field("Branch", branch),
    ],
    async task() {
      onPublished(await api.post(path`/sessions/${id}/publish`, { message: message.value, branch: branch.value.trim() }));
      kept.clear();
    },
  });
}
