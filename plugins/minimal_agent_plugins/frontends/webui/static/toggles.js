// Switching a session's tools on and off, one at a time or by category.

import { get, post, session } from "./api.js";
import { lookAtSession } from "./choices.js";
import { fill, h, openPanel } from "./dom.js";
import { ensureSession } from "./opening.js";

export async function showToggles() {
  let owner = session.id;
  let { tools } = await lookAtSession((id) => get(session.api("/tools", id)));
  const updates = [];

  /** `read` gives whether it is on, and what to say under its name. A refusal is said there instead. */
  function toggle(spec, name, title, label, read) {
    const about = h("small", { ariaLive: "polite" });
    const input = h("input", { type: "checkbox", role: "switch", ariaLabel: label, onchange: change });
    const update = () => {
      [input.checked, about.textContent] = read();
      about.className = "";
    };

    async function change() {
      try {
        const on = input.checked;
        owner ??= await ensureSession();
        ({ tools } = await post(session.api("/tools", owner), { name, on }));
        updates.forEach((each) => each());
      } catch (error) {
        update();
        Object.assign(about, { textContent: error.message, className: "bad" });
      }
    }

    updates.push(update);
    update();
    return h(spec, h("span.grow", title, about), input);
  }

  const toolRow = ({ name }) =>
    toggle("label.toggle", name, h("code", name), name, () => {
      const tool = tools.find((each) => each.name === name);
      return tool ? [tool.on, (tool.on && tool.withheld) || tool.description] : [false, "It is no longer there."];
    });
  const categoryRow = (name) =>
    toggle("label.toggle.category", name, h("b", name), `All of ${name}`, () => [tools.some((each) => each.category === name && each.category_on), ""]);

  fill(
    openPanel("Tools"),
    h("p.muted", tools.length ? "For this session, from the next call on." : "This agent has no tools."),
    [...Map.groupBy(tools, (tool) => tool.category)].map(([category, own]) => [categoryRow(category), own.map(toolRow)]),
  );
}
