// A click or key that was meant for something else must not land on what has just taken its place.

const READING_MS = 600;
const timers = new WeakMap();

/** The buttons in it do nothing until they have been there for long enough to be read. Calling it again starts over. */
export function holdBack(element) {
  element.dataset.held = "";
  const buttons = element.matches("button") ? [element] : [...element.querySelectorAll("button")];
  const setWaiting = (waiting) => buttons.forEach((each) => (each.ariaDisabled = waiting ? "true" : null));
  clearTimeout(timers.get(element));
  setWaiting(true);
  if (!document.hidden) timers.set(element, setTimeout(() => setWaiting(false), READING_MS));
  return element;
}

/** For when the held buttons in it have moved, or come into view. */
export function holdAgain(within) {
  within.querySelectorAll("[data-held]").forEach(holdBack);
}

let pressedEarly = null;
const waiting = (event) => event.target.closest?.("button[aria-disabled]");
addEventListener("pointerdown", (event) => (pressedEarly = waiting(event)), true);

addEventListener(
  "click",
  (event) => {
    const button = event.target.closest?.("button");
    const holder = button?.closest("[data-held]");
    // The second click of a double click is never a decision of its own, however slowly it comes.
    const meantElsewhere = event.detail > 1 || (event.detail === 1 && pressedEarly === button);
    if (!holder || !(waiting(event) || meantElsewhere)) return;
    event.preventDefault();
    event.stopPropagation();
  },
  true,
);

// A key that is held down would press each new button that gets the focus.
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.target.closest?.("[data-held]") && event.preventDefault(), true);
document.addEventListener("visibilitychange", () => holdAgain(document));
