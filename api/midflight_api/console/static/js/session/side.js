// The place beside the conversation. It shows one panel; on a narrow screen, only on request.

import { h, render } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { button } from "../ui/actions.js";

const wide = matchMedia("(width > 900px)");

/** `panels` maps each name to its node. A wide screen starts with the first. */
export function sidePanels(page, panels, onShown) {
  const names = Object.keys(panels);
  const switcher = h("div.switcher");
  let chosen = names.find((name) => name === page.query.get("panel"));

  function arrange() {
    const shown = chosen ?? (wide.matches && names[0]);
    for (const name of names) panels[name].hidden = name !== shown;
    switcher.hidden = wide.matches && names.length === 1;
    render(switcher, names.map((name) =>
      button("", words(name), () => (name === shown && !wide.matches ? choose(undefined) : open(name)),
        { "aria-controls": name, "aria-expanded": name === shown })));
  }

  function choose(name) {
    chosen = name;
    page.remember({ panel: name });
    arrange();
    onShown();
  }

  /** The focus follows, since the whole conversation lies between a panel and its button. */
  function open(name) {
    choose(name);
    panels[name].focus();
  }

  for (const name of names) panels[name].tabIndex = -1;
  wide.addEventListener("change", () => choose(chosen), { signal: page.signal });
  arrange();
  return { nodes: Object.values(panels), switcher, open };
}
