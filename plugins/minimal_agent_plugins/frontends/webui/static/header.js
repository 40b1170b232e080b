// The header's pickers and buttons.

import { showBranches } from "./branches.js";
import { showChanges } from "./changes.js";
import { choose } from "./choices.js";
import { session } from "./api.js";
import { $, button, dialog, fill, h } from "./dom.js";
import { icon, iconButton } from "./icons.js";
import { withMenu } from "./menu.js";
import { on } from "./state.js";
import { refresh } from "./status.js";
import { showToggles } from "./toggles.js";

const NAMES = { agent: "Agent", model: "Model", mode: "Mode" };

const pickers = Object.keys(NAMES).map(picker);
const branches = iconButton("branch", "Branches", showBranches);
const changes = iconButton("diff", "Changes", showChanges);
fill($("pickers"), pickers.map((each) => each.element));
$("open-tools").before(branches, changes);
$("open-tools").onclick = showToggles;

on("open", () => show({}));
on("choices", ({ choices }) => show(choices));

function show(choices) {
  for (const each of pickers) each.show(choices[each.kind]);
  branches.hidden = !choices.can_rewind;
  changes.hidden = !choices.can_diff;
}

/** With nothing to choose from, it only names what holds. */
function picker(kind) {
  let choice;
  const [label, fixed] = [h("span.clip"), h("span.clip.fixed", { title: NAMES[kind] })];
  const opener = withMenu(h("button.quiet", { type: "button", title: NAMES[kind] }, label, icon("down")), items);
  const element = h(`div.picker.${kind}-picker`, { hidden: true }, opener, fixed);

  function items() {
    const item = (option) => {
      const checked = option.label === choice.current;
      const hint = kind === "agent" && session.id && !checked ? `${option.hint} · in a new session` : option.hint;
      return { label: option.label, hint, checked, run: () => checked || choose(kind, option).then(refresh) };
    };
    return [...choice.options.map(item), kind === "model" && { label: "Another model…", run: askForModel }];
  }

  function show(given) {
    choice = given;
    element.hidden = !choice || (kind === "agent" && choice.options.length < 2);
    if (!choice) return;
    label.textContent = fixed.textContent = choice.current;
    opener.ariaLabel = `${NAMES[kind]}: ${choice.current}`;
    opener.hidden = !choice.options.length;
    fixed.hidden = !opener.hidden;
  }

  return { kind, element, show };
}

function askForModel() {
  const name = h("input", { required: true, spellcheck: false, autocapitalize: "off" });
  const problem = h("p.bad", { role: "alert" });
  const form = h("form", { onsubmit: use }, h("label.field", "Its name at this agent's provider", name), problem);
  const box = dialog("Another model", form, button("Use it", () => form.requestSubmit(), ".primary"));
  name.focus();

  async function use(event) {
    event.preventDefault();
    const value = name.value.trim();
    try {
      if (value) await choose("model", { value, label: value });
      box.close();
      refresh();
    } catch (error) {
      problem.textContent = error.message;
    }
  }
}
