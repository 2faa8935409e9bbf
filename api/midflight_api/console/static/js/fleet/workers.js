import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { badge, bar, notice } from "../ui/parts.js";

export function workerList(workers) {
  return [
    !workers.some((worker) => worker.status === "ready") &&
      notice("warn", "No worker is ready. Prompts are kept until one is."),
    h("ul.meters", workers.map(({ name, status, sessions, capacity }) => {
      const load = `${number(sessions)} of ${number(capacity)}`;
      return h("li", { key: name },
        h("div.meter-head", h("span.clipped", { title: name }, name), badge(status), h("span.figure", load)),
        bar(`${load} sessions`, capacity, [["busy", sessions]]));
    })),
  ];
}
