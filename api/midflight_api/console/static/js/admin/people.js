import { api, path } from "../api/http.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { button, formDialog, toast } from "../ui/actions.js";
import { field, textInput } from "../ui/inputs.js";
import { timeAgo } from "../ui/parts.js";
import { adminList, rowButton } from "./list.js";

function openOffboarding(person, onDone) {
  const name = textInput({ required: true, value: person });
  formDialog({
    title: "Offboard someone",
    submit: "Offboard",
    style: ".danger",
    content: [
      h("p", "This ends their sign-in, revokes their tokens, stops their turns and pauses their rollouts. Their sessions stay open."),
      field("Name", name, "The name that they sign in with, or that of their tokens."),
    ],
    async task() {
      const done = await api.post(path`/people/${name.value.trim()}/offboard`);
      toast("good", `Offboarded ${name.value.trim()}: ${plural(done.revoked_tokens, "token")} revoked, `
        + `${plural(done.cancelled_turns, "queued turn")} cancelled, ${plural(done.paused_rollouts.length, "rollout")} paused.`);
      if (done.not_stopped.length) toast("warn", `${plural(done.not_stopped.length, "session")} may still be running: no worker has confirmed the stop.`);
      onDone();
    },
  });
}

export function peopleList(page) {
  const readmit = (name) => api.post(path`/sign-ins/${name}/readmit`).then(list.refresh);
  const list = adminList(page, "/sign-ins", {
    title: "People",
    about: "Who has signed in with your organisation's account.",
    action: button("", "Offboard someone", () => openOffboarding("", list.refresh)),
    none: ["Nobody has signed in", "People who use a token are under Tokens. You can offboard them here too."],
    columns: {
      Name: ({ name }) => h("strong.clipped", { title: name }, name),
      Access: ({ revoked_at }) => (revoked_at ? h("span.badge.warn", "Offboarded") : h("span.badge.good", "Can sign in")),
      "First signed in": ({ created_at }) => timeAgo(created_at),
      Actions: ({ name, revoked_at }) => h("div.actions", revoked_at
        ? rowButton("Readmit", name, () => readmit(name))
        : rowButton("Offboard", name, () => openOffboarding(name, list.refresh))),
    },
  });
  return list.nodes;
}
