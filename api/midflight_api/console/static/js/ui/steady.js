// Keeps the page steady under the user's hands while it redraws itself.
//
// A click acts only on what the user saw: a button takes no pointer for a moment after it was
// clicked, or after it took the place of another. And when the focused control goes, the focus
// stays near it, but never on another control, which a second Enter would press.

// Longer than a double click, and than the time it takes to notice a change.
const HOLD_MS = 600;
const CONTROLS = "a, button, input, select, summary, textarea";

const releases = new WeakMap();
/** Button → its rectangle, for those on screen. */
let places = new Map();
/** The places that buttons have just left. */
let vacated = [];
/** The focused element and its ancestors, each with the neighbours that it had. */
let trail = [];

export function keepSteady() {
  addEventListener("click", guardClick, true);
  addEventListener("keydown", ignoreHeldEnter, true);
  addEventListener("focusin", ({ target }) => (trail = trailOf(target)));
  // What the user moves, the user sees.
  for (const type of ["scroll", "resize"]) addEventListener(type, () => (places = measure()), true);
  new MutationObserver(() => {
    holdNewcomers();
    rescueFocus();
  }).observe(document.body, { subtree: true, childList: true, characterData: true, attributeFilter: ["class", "hidden", "open"] });
}

function hold(button) {
  button.toggleAttribute("data-held", true);
  clearTimeout(releases.get(button));
  releases.set(button, setTimeout(() => button.removeAttribute("data-held"), HOLD_MS));
}

/** `detail` counts the clicks in a row, and is 0 for the keyboard. */
function guardClick(event) {
  const button = event.target.closest("button:not([data-repeats])");
  if (!button || !event.detail) return;
  hold(button);
  if (event.detail === 1) return;
  event.preventDefault();
  event.stopPropagation();
}

function ignoreHeldEnter(event) {
  if (event.repeat && event.key === "Enter" && event.target.matches("button, input")) event.preventDefault();
}

function measure() {
  const screen = new DOMRect(0, 0, innerWidth, innerHeight);
  const buttons = [...document.querySelectorAll("button")];
  return new Map(buttons.map((button) => [button, button.getBoundingClientRect()]).filter(([, place]) => overlap(place, screen)));
}

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const samePlace = (a, b) => a?.left === b?.left && a?.top === b?.top;

function holdNewcomers() {
  const [before, now] = [places, performance.now()];
  places = measure();
  vacated = vacated.filter(({ until }) => until > now);
  const earlier = [...before].map(([button, place]) => ({ button, place, until: now + HOLD_MS }));
  const aims = [...earlier, ...vacated];
  for (const [button, place] of places) {
    if (samePlace(place, before.get(button))) continue;
    if (aims.some((aim) => aim.button !== button && overlap(aim.place, place))) hold(button);
  }
  vacated.push(...earlier.filter(({ button, place }) => !samePlace(place, places.get(button))));
}

function trailOf(node) {
  if (node === document.body || !node) return [];
  return [{ node, neighbours: [node.nextElementSibling, node.previousElementSibling] }, ...trailOf(node.parentElement)];
}

function rescueFocus() {
  const focused = trail[0]?.node;
  if (!focused || focused.checkVisibility() || ![focused, document.body].includes(document.activeElement)) return;
  const standing = trail.findIndex(({ node }) => node.checkVisibility());
  const nearby = standing > 0 ? [...trail[standing - 1].neighbours, trail[standing].node] : [];
  const refuge = [...nearby, document.querySelector("main")].find((node) => node?.checkVisibility() && !node.matches(CONTROLS));
  if (!refuge) return;
  if (!refuge.hasAttribute("tabindex")) refuge.tabIndex = -1;
  refuge.focus({ preventScroll: true });
}
