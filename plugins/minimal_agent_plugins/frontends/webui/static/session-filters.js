// The search box above the list of sessions, and its filters.

import { get } from "./api.js";
import { $, button, fill, h } from "./dom.js";
import { iconButton } from "./icons.js";

const TYPING_MS = 200;
const text = h("input", { type: "search", placeholder: "Search", ariaLabel: "Search sessions", maxLength: 500 });
const errors = h("input", { type: "checkbox" });
const tool = h("input", { placeholder: "Any" });
const cost = h("input", { type: "number", min: 0, step: "any", placeholder: "0" });
const tools = h("datalist", { id: "session-tools" });
const toggle = iconButton("filter", "Filters", togglePanel);
const panel = h(
  "div",
  { id: "session-filters", hidden: true },
  h("label.field", "Used tool", tool, tools),
  h("label.field", "Cost from, $", cost),
  h("label", errors, "Had an error"),
  button("Clear", clear, ".quiet"),
);
tool.setAttribute("list", tools.id);
toggle.ariaExpanded = false;
fill($("session-search"), h("div.search", text, toggle), panel);

/** Those that are set, as the server names them. */
export function filters() {
  const all = { q: text.value.trim(), errors: errors.checked, tool: tool.value.trim(), min_cost: Math.max(0, cost.value) };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value));
}

export function onFilter(listener) {
  let timer;
  $("session-search").addEventListener("input", () => {
    toggle.classList.toggle("in-use", Object.keys(filters()).some((name) => name !== "q"));
    clearTimeout(timer);
    timer = setTimeout(listener, TYPING_MS);
  });
}

function clear() {
  errors.checked = false;
  tool.value = cost.value = "";
  $("session-search").dispatchEvent(new Event("input"));
}

async function togglePanel() {
  panel.hidden = !panel.hidden;
  toggle.ariaExpanded = !panel.hidden;
  if (panel.hidden) return;
  const { agents } = await get("api/agents");
  const names = new Set(agents.flatMap((agent) => agent.tools));
  fill(tools, [...names].sort().map((value) => h("option", { value })));
}
