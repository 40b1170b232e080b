// Switching a session's tools on and off.

import { get, post, session } from "./api.js";
import { fill, h, openPanel } from "./dom.js";

export async function showToggles() {
  const { tools } = await get(session.api("/tools"));
  const groups = [...Map.groupBy(tools, (tool) => tool.category)];
  fill(
    openPanel("Tools"),
    h("p.muted", tools.length ? "For this session, from the next call on." : "This agent has no tools."),
    groups.map(([category, own]) => [h("h3", category), own.map(row)]),
  );
}

function row(tool) {
  const about = h("small");
  const input = h("input", { type: "checkbox", role: "switch", ariaLabel: tool.name, onchange: toggle });

  function show() {
    input.checked = tool.on;
    about.textContent = (tool.on && tool.withheld) || tool.description;
  }

  async function toggle() {
    try {
      const { tools } = await post(session.api("/tools"), { name: tool.name, on: input.checked });
      tool = tools.find((each) => each.name === tool.name);
    } finally {
      show();
    }
  }

  show();
  return h("label.toggle", h("span.grow", h("code", tool.name), about), input);
}
