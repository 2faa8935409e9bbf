// Builds and updates the page from nodes and text. No string is ever parsed as markup.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "path", "g", "rect", "line", "circle", "text"]);
// State that belongs to the user or to a request in flight, which an update must not undo.
const KEPT_ATTRIBUTES = new Set(["open", "aria-busy", "data-held", "tabindex"]);

const keys = new WeakMap();
const handlers = new WeakMap();

/** An element. `spec` is "tag.class.class"; `props` may be left out; strings become text. */
export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const props = rest[0]?.constructor === Object ? rest.shift() : {};
  const node = SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  for (const child of nodesOf(rest)) node.append(child);
  const listeners = {};
  for (const [name, value] of Object.entries(props)) {
    if (value === null || value === undefined) continue;
    if (name === "key") keys.set(node, value);
    else if (name === "value") node.value = value;
    else if (name === "style") Object.assign(node.style, value);
    else if (name.startsWith("on")) listeners[name.slice(2)] = value;
    else if (name.startsWith("aria-")) node.setAttribute(name, value);
    else if (value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  listen(node, listeners);
  return node;
}

/**
 * Makes `parent` look like `children`, editing the nodes that are there instead of replacing
 * them, so that focus, selection, scroll and typed text survive. Nodes are matched by their `key`,
 * or else in order. The new nodes are only templates: hold no reference to them.
 */
export function render(parent, ...children) {
  const spare = Map.groupBy([...parent.childNodes].reverse(), identity);
  const wanted = nodesOf(children).map((node) => {
    const existing = spare.get(identity(node))?.pop();
    return existing ? update(existing, node) : node;
  });
  arrange(parent, wanted);
}

/** Makes exactly these nodes the children, without touching those already in place. */
export function arrange(parent, nodes) {
  const staying = new Set(nodes);
  for (const child of [...parent.childNodes]) if (!staying.has(child)) child.remove();
  const focused = document.activeElement;
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
  // Moving a node drops its focus.
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

/** Sets a control's value. A select gains it as a choice if need be, so that it shows the truth. */
export function setValue(control, value) {
  control.value = value;
  if (value && control.options && control.value !== value) control.append(h("option", { value, selected: true }, value));
}

function identity(node) {
  return `${node.nodeName} ${keys.get(node) ?? ""}`;
}

function update(node, template) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data === template.data) return node;
    if (template.data.startsWith(node.data)) node.appendData(template.data.slice(node.length));
    else node.data = template.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (!template.hasAttribute(name) && !KEPT_ATTRIBUTES.has(name)) node.removeAttribute(name);
  }
  for (const { name, value } of template.attributes) {
    if (node.getAttribute(name) === value) continue;
    // The content security policy allows styles through the object model only.
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  listen(node, handlers.get(template));
  render(node, [...template.childNodes]);
  return node;
}

function listen(node, listeners) {
  handlers.set(node, listeners);
  for (const type of Object.keys(listeners)) node.addEventListener(type, dispatch);
}

function dispatch(event) {
  handlers.get(event.currentTarget)[event.type]?.(event);
}

function nodesOf(children) {
  return children
    .flat(Infinity)
    .filter((child) => child !== null && child !== undefined && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}
