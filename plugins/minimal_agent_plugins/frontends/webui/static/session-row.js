// One session in the list, and what can be done to it.

import { post, remove, session } from "./api.js";
import { button, dialog, h } from "./dom.js";
import { joined, usd, when } from "./format.js";
import { iconButton } from "./icons.js";
import { withMenu } from "./menu.js";

export const titleOf = (each) => each?.title || "New session";

function badge(each) {
  if (each.needs_you) return h("span.badge.warn", "Needs you");
  if (each.busy) return h("span.badge", "Working");
  if (each.status === "error") return h("span.badge.bad", "Failed");
  if (!each.unread || each.current) return null;
  return each.status === "completed" ? h("span.badge.good", "Finished") : h("span.badge", "Stopped");
}

/** `changed(id, fields)` is called once the server has a change. */
export function row(each, changed) {
  const about = joined(when(each.updated_at), each.agent !== "default" && each.agent, each.forked_from && "fork", each.cost_usd && usd(each.cost_usd));
  const [before, match, after] = each.snippet ?? [];
  const link = h(
    "a",
    { href: `#${each.session_id}`, ariaCurrent: each.current ? "page" : null },
    h("span.clip", { dir: "auto", title: titleOf(each) }, titleOf(each)),
    match && h("small.snippet", { dir: "auto" }, before, h("b", match), after),
    h("span.about", badge(each), h("small.clip", about)),
  );
  const actions = withMenu(iconButton("more", `Options for ${titleOf(each)}`), () => [
    { label: "Rename", icon: "edit", run: () => rename(each, changed) },
    { label: each.pinned ? "Unpin" : "Pin", icon: "pin", run: () => label(each, { pinned: !each.pinned }, changed) },
    { label: "Delete", icon: "trash", danger: true, run: () => confirmDelete(each, changed) },
  ]);
  const element = h("li", link, actions);
  element.dataset.id = each.session_id;
  return element;
}

async function label(each, labels, changed) {
  const { name, pinned } = await post(`ui/sessions/${encodeURIComponent(each.session_id)}/labels`, labels);
  await changed(each.session_id, { pinned, title: name || each.title });
}

function rename(each, changed) {
  const input = h("input", { value: each.title, maxLength: 200, dir: "auto", placeholder: "The start of the first message" });
  const save = (event) => {
    event.preventDefault();
    box.close();
    return label(each, { name: input.value }, changed);
  };
  const form = h("form", { onsubmit: save }, h("label.field", "Name", input));
  const box = dialog("Rename this session", form, button("Save", save, ".primary"));
  input.focus();
  input.select();
}

function confirmDelete(each, changed) {
  const go = async () => {
    box.close();
    if (each.session_id === session.id) location.hash = "";
    await remove(session.api("", each.session_id));
    await changed(each.session_id, null);
  };
  const text = `“${titleOf(each)}” goes for good, with its record and its snapshots.`;
  const box = dialog("Delete this session?", h("p", text), button("Delete", go, ".danger"));
}
