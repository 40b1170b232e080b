// Rewind, after showing what it would do; and fork.

import { post, session } from "./api.js";
import { offer } from "./composer.js";
import { $, button, dialog, fill, h } from "./dom.js";
import { plural } from "./format.js";

export async function fork(run, prompt) {
  const { session_id } = await post(session.api("/fork"), { to_run: run });
  offer(prompt, session_id);
  location.hash = session_id;
}

export function rewind(run, prompt) {
  return confirmPlan("Rewind to before this message?", { to_run: run }, prompt);
}

async function confirmPlan(title, target, prompt) {
  const url = session.api("/rewind");
  const [conversation, files] = [0, 1].map(() => h("input", { type: "checkbox", checked: true, onchange: preview }));
  const wanted = () => ({ ...target, conversation: conversation.checked, files: files.checked });
  const plan = h("div.plan", { ariaLive: "polite" });
  const go = button(target.branch ? "Undo" : "Rewind", apply, ".primary");
  const choices = h("div.row", h("label", conversation, "Conversation"), h("label", files, "Files"));
  const box = dialog(title, [prompt && h("blockquote.clip", prompt), choices, plan], go);
  let asked = 0;

  async function preview() {
    const mine = ++asked;
    go.disabled = true;
    const found = await post(url, { ...wanted(), dry_run: true }).catch((error) => error);
    if (mine !== asked) return;
    fill(plan, found.plan ? describe(found.plan) : h("p.bad", found.message));
    go.disabled = !found.plan;
  }

  async function apply() {
    go.disabled = true;
    const { undo } = await post(url, wanted()).finally(() => box.close());
    if (prompt && conversation.checked) offer(prompt);
    if (!undo) return;
    const action = button("Undo", () => confirmPlan("Undo the rewind?", { branch: undo.number }), ".quiet");
    fill($("undo"), h("div.notice", h("span", target.branch ? "The rewind is undone." : "Rewound."), !target.branch && action));
  }

  await preview();
}

function describe({ messages, changes, untouched, notes }) {
  return [
    messages != null && h("p", `The conversation will have ${plural(messages, "message")}.`),
    !changes.length && h("p", "No file changes."),
    h("dl", changes.map((each) => [h("dt", each.action), h("dd", each.path)]), untouched.map((each) => [h("dt", "leave"), h("dd", `${each.path} (${each.reason})`)])),
    notes.map((note) => h("p.muted", note)),
  ];
}
