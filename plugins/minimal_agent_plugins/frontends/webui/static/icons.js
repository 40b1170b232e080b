// Line icons on a grid of 24, in the colour of the text around them.

import { h } from "./dom.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  attach: "M17.5 8v7.5a5.5 5.5 0 0 1-11 0V7a3.7 3.7 0 0 1 7.4 0v8.3a1.8 1.8 0 0 1-3.6 0V8",
  branch: `${circle(7, 5.5, 2.2)}${circle(7, 18.5, 2.2)}${circle(17, 7, 2.2)}M7 8v8M17 9.5c0 5-10 2-10 6.5`,
  check: "M5 12.5l4.5 4.5L19 7",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M11 8h7a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2h-8a2 2 0 0 1-2-2v-8a2 2 0 0 1 2-2zM4 15V7a3 3 0 0 1 3-3h8",
  diff: "M12 4v10M7 9h10M7 19h10",
  down: "M6.5 9.5L12 15l5.5-5.5",
  edit: "M4 20l1-4.5L16 4.5a2.47 2.47 0 0 1 3.5 3.5L8.5 19zM14 6.5l3.5 3.5",
  file: "M13.5 3H7a2 2 0 0 0-2 2v14a2 2 0 0 0 2 2h10a2 2 0 0 0 2-2V8.5zM13 3.5V9h5.5",
  filter: "M4 7h16M7 12h10M10 17h4",
  left: "M14.5 6.5L9 12l5.5 5.5",
  menu: "M4 8h16M4 16h11",
  more: `${circle(5.5, 12, 0.7)}${circle(12, 12, 0.7)}${circle(18.5, 12, 0.7)}`,
  pin: "M8 4h8M9.5 4v6L6 15h12l-3.5-5V4M12 15v6",
  retry: "M19.5 13.5a7.7 7.7 0 1 1-1.6-6.4L20 9.5M20 4.5v5h-5",
  rewind: "M9 5L4.5 9.5 9 14M5 9.5h9.5a5 5 0 0 1 0 10H11",
  send: "M12 19V5.5M6 11l6-6 6 6",
  stop: "M8 8h8v8H8zM10 10h4v4h-4zM12 11v2",
  theme: `${circle(12, 12, 8)}M12 4v16M12 9h7M12 12h8M12 15h7`,
  trace: "M4 6h9M8 12h12M11 18h6",
  trash: "M4.5 7h15M9.5 7V4h5v3M6.5 7l1 13h9l1-13",
};

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

export function icon(name) {
  const element = svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true });
  element.append(svg("path", { d: PATHS[name] }));
  return element;
}

/** `label` is its name and its tooltip. */
export function iconButton(name, label, onclick, classes = ".quiet") {
  return h(`button.icon-button${classes}`, { type: "button", ariaLabel: label, title: label, onclick }, icon(name));
}

for (const element of document.querySelectorAll("[data-icon]")) element.prepend(icon(element.dataset.icon));
