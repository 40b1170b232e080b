// A menu under a button. The browser closes it on Escape or a click elsewhere.

import { h } from "./dom.js";
import { icon } from "./icons.js";

const GAP = 6;

/** Items are `{ label, run, icon?, hint?, checked?, danger? }`. Empty ones are left out. */
function openMenu(opener, items) {
  const rows = items.filter(Boolean).map((item) => row(item, () => menu.hidePopover()));
  const menu = h("div.menu", { popover: "auto", role: "menu", ariaLabel: opener.ariaLabel ?? opener.textContent }, rows);
  menu.onbeforetoggle = ({ newState }) => {
    opener.ariaExpanded = newState === "open";
    if (menu.contains(document.activeElement)) opener.focus();
  };
  menu.ontoggle = ({ newState }) => newState === "closed" && menu.remove();
  menu.onkeydown = (event) => {
    const at = rows.indexOf(document.activeElement);
    const to = { ArrowDown: (at + 1) % rows.length, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
    if (to !== undefined) rows.at(to).focus();
    else if (event.key === "Escape" || event.key === "Tab") menu.hidePopover();
    else return;
    event.preventDefault();
  };
  (opener.closest("dialog, main, nav, aside") ?? document.body).append(menu);
  menu.showPopover();
  place(menu, opener.getBoundingClientRect());
  (rows.find((each) => each.ariaChecked === "true") ?? rows[0])?.focus();
}

/** Makes `button` open a menu of what `items()` gives, which may be a promise. */
export function withMenu(button, items) {
  let wasOpen = false;
  return Object.assign(button, {
    ariaHasPopup: "menu",
    ariaExpanded: false,
    // The browser has closed an open menu before the click arrives.
    onpointerdown: () => (wasOpen = button.ariaExpanded === "true"),
    onclick: async (event) => (wasOpen && event.detail) || openMenu(button, await items()),
  });
}

function row({ label, run, icon: name, hint, checked, danger }, close) {
  const role = checked === undefined ? { role: "menuitem" } : { role: "menuitemradio", ariaChecked: checked };
  const onclick = () => {
    close();
    return run();
  };
  const text = h("span.grow", label, hint && h("small", hint));
  return h(danger ? "button.bad" : "button", { type: "button", onclick, ...role }, name && icon(name), text, checked && icon("check"));
}

function place(menu, anchor) {
  const { offsetWidth: width, offsetHeight: height } = menu;
  const left = anchor.left + width + GAP > innerWidth ? anchor.right - width : anchor.left;
  const top = anchor.bottom + height + 2 * GAP > innerHeight ? anchor.top - height - GAP : anchor.bottom + GAP;
  Object.assign(menu.style, { left: `${Math.max(GAP, left)}px`, top: `${Math.max(GAP, top)}px` });
}
