import { account } from "../api/account.js";
import { followEvents } from "../api/events.js";
import { api, path } from "../api/http.js";
import { providerNamed } from "../api/sessions.js";
import { h, render } from "../lib/dom.js";
import { usageText } from "../lib/format.js";
import { throttle } from "../lib/timing.js";
import { button, formDialog } from "../ui/actions.js";
import { icon } from "../ui/icons.js";
import { field, textInput } from "../ui/inputs.js";
import { agentLink, badge, labelTags, pageHeader } from "../ui/parts.js";
import { composer } from "./composer.js";
import { History } from "./history.js";
import { settingsPanel } from "./settings.js";
import { transcript } from "./transcript.js";

export async function sessionPage(page) {
  const route = path`/sessions/${page.id}`;
  let session = await api.get(route);
  const provider = await providerNamed(session.provider);
  const backlog = session.last_event_id;

  const history = new History();
  const header = h("div.session-header");
  const log = transcript(history, backlog);
  const prompt = composer(session.id, history, log.follow);
  const settings = settingsPanel(session.id, provider, show);
  const node = h("div.session", header, settings.node, log.node, prompt.node);
  // A narrow screen shows the settings on request; the demo asks for them.
  node.classList.toggle("settings-open", page.query.has("settings"));

  const paintEvents = throttle(() => {
    prompt.paint(session, history.lastEventId >= backlog);
    log.paint();
  });

  function toggleSettings() {
    node.classList.toggle("settings-open");
    show(session);
  }

  const confirmClose = () => formDialog({
    title: "Close this session?",
    content: h("p", "Its running turn stops and its queue is cancelled. The transcript stays readable."),
    submit: "Close session",
    style: ".danger",
    task: () => api.delete(route).then(refresh),
  });

  function rename() {
    const title = textInput({ value: session.title ?? "", maxlength: 200 });
    formDialog({
      title: "Rename this session",
      content: field("Title", title, "Leave it empty to use the start of the first prompt."),
      submit: "Save",
      task: () => api.patch(route, { title: title.value }).then(show),
    });
  }

  function show(latest) {
    // A poll that left before a change may come back after it.
    if (latest.generation < session.generation) return;
    session = latest;
    render(header, pageHeader(
      [session.title ? h("span.clipped", session.title) : h("span.mono.clipped", session.id), badge(session.status)],
      facts(session),
      button(".settings-toggle", [icon("sliders"), "Settings"], toggleSettings, {
        "aria-controls": "settings",
        "aria-expanded": node.classList.contains("settings-open"),
      }),
      account.canWrite && button("", "Rename", rename),
      account.canWrite && session.status !== "closed" && button("", "Close", confirmClose),
    ));
    settings.paint(session);
    paintEvents();
  }

  show(session);
  prompt.paint(session, false);
  const refresh = page.poll(async () => show(await api.get(route)));
  followEvents(session.id, (events) => {
    for (const event of events) history.add(event);
    if (events.some(({ id, type }) => id > backlog && type !== "update")) refresh();
    paintEvents();
  }, page.signal);
  return node;
}

function facts({ id, title, provider, agent, worker, generation, usage, labels }) {
  const fact = (name, value) => value && h("span", `${name} `, h("span.value", value));
  return [
    fact("Id", title && id),
    fact("Provider", provider),
    fact("Agent", agent && agentLink(agent)),
    fact("Worker", worker),
    fact("Generation", String(generation)),
    fact("Usage", usageText(usage)),
    labelTags(labels),
  ];
}
