// Building elements. Strings are always text; only `rendered` takes HTML, and only the server's.

import { holdBack } from "./deliberate.js";

const policy = window.trustedTypes?.createPolicy("rendered", { createHTML: (html) => html });

export const $ = (id) => document.getElementById(id);

/** `h("p.note", { title }, "text")`. Empty children are left out. */
export function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

export function rendered(spec, html) {
  return Object.assign(h(spec), { innerHTML: policy ? policy.createHTML(html) : html });
}

export const button = (label, onclick, classes = "") => h(`button${classes}`, { type: "button", onclick }, label);

/** It stays until the person does something else. */
export function toast(text) {
  Object.assign($("toast"), { textContent: text, hidden: false });
}
for (const type of ["pointerdown", "keydown"]) addEventListener(type, () => ($("toast").hidden = true));

export function dialog(title, body, action) {
  const element = h("dialog", { ariaLabel: title, onclose: () => element.remove() });
  const cancel = button("Cancel", () => element.close());
  cancel.autofocus = true;
  document.body.append(fill(element, h("h2", title), body, h("div.row.end", cancel, holdBack(action))));
  element.showModal();
  return element;
}

let opener;
/** Returns the panel's body, which is detached once it closes or something else is shown. */
export function openPanel(title, { wide = false } = {}) {
  if ($("panel").hidden) opener = document.activeElement;
  const body = h("div");
  $("panel-title").textContent = title;
  fill($("panel-body"), body);
  $("panel").classList.toggle("wide", wide);
  $("panel").hidden = false;
  $("panel").focus();
  return body;
}

export function closePanel() {
  if ($("panel").hidden) return;
  $("panel").hidden = true;
  fill($("panel-body"));
  opener?.focus();
}
