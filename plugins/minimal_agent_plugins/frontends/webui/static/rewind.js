// Rewind, after showing what it would do; and fork.

import { post, session } from "./api.js";
import { offer } from "./composer.js";
import { holdBack } from "./deliberate.js";
import { $, button, dialog, fill, h } from "./dom.js";
import { plural } from "./format.js";

let forking = false;

export async function fork(run, prompt) {
  if (forking) return;
  forking = true;
  const { session_id } = await post(session.api("/fork"), { to_run: run }).finally(() => (forking = false));
  offer(prompt, session_id);
  location.hash = session_id;
}

export function rewind(run, prompt) {
  return confirmPlan("Rewind to before this message?", { to_run: run }, prompt);
}

/** `parts` says which of the conversation and the files there is to choose. */
async function confirmPlan(title, target, prompt, parts = { conversation: true, files: true }) {
  const owner = session.id;
  const url = session.api("/rewind");
  const checkbox = (offered) => h("input", { type: "checkbox", checked: offered, disabled: !offered, onchange: () => preview() });
  const [conversation, files] = [parts.conversation, parts.files].map(checkbox);
  const wanted = () => ({ ...target, conversation: conversation.checked, files: files.checked });
  const plan = h("div.plan", { ariaLive: "polite" });
  const go = button(target.branch ? "Undo" : "Rewind", apply, ".primary");
  const choices = h("div.row", h("label", conversation, "Conversation"), h("label", files, "Files"));
  const box = dialog(title, [prompt && h("blockquote.clip", prompt), choices, plan], go);
  let asked = 0;
  let planId = null;

  async function preview(problem) {
    const mine = ++asked;
    go.disabled = true;
    const found = await post(url, { ...wanted(), dry_run: true }).catch((error) => error);
    if (mine !== asked) return;
    planId = found.plan?.id;
    fill(plan, problem && h("p.bad", problem), found.plan ? describe(found) : h("p.bad", found.message));
    holdBack(go).disabled = !found.plan;
  }

  async function apply() {
    go.disabled = true;
    const request = { ...wanted(), plan_id: planId };
    const done = await post(url, request).catch((error) => error);
    if (done instanceof Error) {
      if (!box.open) throw done;
      return preview(done.message);
    }
    box.close();
    if (prompt && request.conversation) offer(prompt, owner);
    if (done.undo && owner === session.id) showUndo(done.undo, !target.branch);
  }

  await preview();
}

function showUndo({ number, tip, files }, canUndo) {
  const undo = () => confirmPlan("Undo the rewind?", { branch: number }, null, { conversation: Boolean(tip), files });
  fill($("undo"), h("div.notice", h("span", canUndo ? "Rewound." : "The rewind is undone."), canUndo && button("Undo", undo, ".quiet")));
}

function describe({ plan: { messages, changes, notes }, rows }) {
  return [
    h("p", messages == null ? "The conversation stays." : `The conversation will have ${plural(messages, "message")}.`),
    !changes.length && h("p", "No file changes."),
    h("dl", rows.map(([verb, path, remark]) => [h("dt", verb), h("dd", remark ? `${path} (${remark})` : path)])),
    notes.map((note) => h("p.muted", note)),
  ];
}
