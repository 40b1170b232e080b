// Rewind and checkout, after showing what they would do; their undo; and fork.

import { get, post, session } from "./api.js";
import { offer } from "./composer.js";
import { holdBack } from "./deliberate.js";
import { $, button, dialog, fill, h } from "./dom.js";
import { plural } from "./format.js";
import { apply, on, state } from "./state.js";

const TURN_RUNS = "A turn is still running. Going on will stop it.";

let forking = false;
let undoAsked = 0;
let undoShown = null;

on(["snapshot", "rewound"], loadUndo);
on(["open", "run.start"], () => {
  undoAsked++;
  showUndo(null);
});

export async function fork(run, prompt) {
  if (forking) return;
  forking = true;
  const { session_id } = await post(session.api("/fork"), { to_run: run }).finally(() => (forking = false));
  offer(prompt, session_id);
  location.hash = session_id;
}

export function rewind(run, prompt) {
  return confirmPlan("Rewind to before this message?", "Rewind", { to_run: run }, prompt);
}

export function checkOut({ number, messages, files }, title = `Check out branch ${number}?`, verb = "Check out") {
  return confirmPlan(title, verb, { branch: number }, null, { conversation: messages != null, files });
}

/** `parts` says which of the conversation and the files there is to choose. */
async function confirmPlan(title, verb, target, prompt, parts = { conversation: true, files: true }) {
  const owner = session.id;
  const url = session.api("/rewind");
  const checkbox = (offered) => h("input", { type: "checkbox", checked: offered, disabled: !offered, onchange: () => preview() });
  const [conversation, files] = [parts.conversation, parts.files].map(checkbox);
  const wanted = () => ({ ...target, conversation: conversation.checked, files: files.checked });
  const plan = h("div.plan", { ariaLive: "polite" });
  const go = button(verb, proceed, ".primary");
  const choices = h("div.row", h("label", conversation, "Conversation"), h("label", files, "Files"));
  const warning = h("p.turn-warning", { role: "alert" }, state.busy && TURN_RUNS);
  const box = dialog(title, [prompt && h("blockquote.clip", prompt), warning, choices, plan], go);
  box.addEventListener("close", on(["snapshot", "run.start", "idle"], () => fill(warning, state.busy && TURN_RUNS)));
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

  async function proceed() {
    go.disabled = true;
    const request = { ...wanted(), plan_id: planId };
    const done = await post(url, request).catch((error) => error);
    if (done instanceof Error) {
      if (!box.open) throw done;
      return preview(done.message);
    }
    box.close();
    if (prompt && request.conversation) offer(prompt, owner);
    if (owner === session.id) apply({ type: "rewound" }); // one of the files alone brings no snapshot
  }

  await preview();
}

/** It is read from the session's record, so it outlasts a reload and shows in every tab. */
async function loadUndo() {
  const mine = ++undoAsked;
  const found = session.id && (await get(session.ui("/undo")).catch(() => null));
  if (found && mine === undoAsked) showUndo(found.undo);
}

function showUndo(left) {
  if (left?.number === undoShown?.number) return;
  undoShown = left;
  if (!left) return fill($("undo"));
  const undo = () => checkOut(left, `Undo the ${left.by_checkout ? "checkout" : "rewind"}?`, "Undo");
  const done = left.interrupted ? "A rewind was interrupted." : left.by_checkout ? "Checked out." : "Rewound.";
  fill($("undo"), h("div.notice", left.was_undo ? "The rewind is undone." : [h("span", done), button("Undo", undo, ".quiet")]));
}

function describe({ plan: { messages, changes, notes }, rows }) {
  return [
    h("p", messages == null ? "The conversation stays." : `The conversation will have ${plural(messages, "message")}.`),
    !changes.length && h("p", "No file changes."),
    fileChanges(rows, notes),
  ];
}

/** What a plan does to each file, and its notes. */
export function fileChanges(rows, notes) {
  return [
    h("dl", rows.map(([verb, path, remark]) => [h("dt", verb), h("dd", remark ? `${path} (${remark})` : path)])),
    notes.map((note) => h("p.muted", note)),
  ];
}
