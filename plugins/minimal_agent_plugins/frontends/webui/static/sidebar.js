// The list of sessions, and the choice of agent.

import { get, remove, session } from "./api.js";
import { $, button, dialog, fill, h } from "./dom.js";
import { joined, when } from "./format.js";

const SHOWN = 200;
let sessions = [];
let asked = 0;

// A session gets its title when its first run ends.
const firstMessage = () => document.querySelector(".bubble")?.textContent.slice(0, 100);
const titleOf = (each) => each?.title || (each?.session_id === session.id && firstMessage()) || "New session";

export function setOpen(open) {
  document.body.classList.toggle("menu-open", open);
  $("menu").ariaExpanded = open;
  if (open) $("new").focus();
}

export async function refresh() {
  const mine = ++asked;
  const found = await get("api/sessions");
  if (mine !== asked) return;
  sessions = found.sessions;
  show();
}

export function show() {
  const wanted = $("filter").value.trim().toLowerCase();
  const matching = sessions.filter((each) => `${each.title} ${each.session_id}`.toLowerCase().includes(wanted));
  const focused = document.activeElement.closest("#sessions a")?.hash;
  fill(
    $("sessions"),
    matching.slice(0, SHOWN).map(row),
    matching.length > SHOWN && h("li.muted", `Search to reach ${matching.length - SHOWN} more.`),
    !matching.length && h("li.muted", wanted ? "None match." : "No sessions yet."),
  );
  [...$("sessions").querySelectorAll("a")].find((link) => link.hash === focused)?.focus();
  const title = titleOf(sessions.find((each) => each.session_id === session.id));
  $("title").textContent = title;
  document.title = `${title} · minimal_agent`;
  $("agent").disabled = Boolean(session.id);
}

function row(each) {
  const about = joined(when(each.updated_at), $("agent").length > 1 && each.agent, each.forked_from && "fork", each.busy && "working");
  const current = each.session_id === session.id ? "page" : null;
  return h(
    "li",
    h("a", { href: `#${each.session_id}`, ariaCurrent: current }, h("span.clip", titleOf(each)), h("small", about)),
    h("button.quiet", { ariaLabel: `Delete ${titleOf(each)}`, onclick: () => confirmDelete(each) }, "×"),
  );
}

function confirmDelete(each) {
  const go = async () => {
    box.close();
    if (each.session_id === session.id) location.hash = "";
    await remove(`api/sessions/${encodeURIComponent(each.session_id)}`);
    await refresh();
  };
  const text = `“${titleOf(each)}” goes for good, with its record and its snapshots.`;
  const box = dialog("Delete this session?", h("p", text), button("Delete", go, ".danger"));
}

$("filter").oninput = show;
$("menu").onclick = () => setOpen(true);
$("scrim").onclick = () => setOpen(false);
$("sidebar").addEventListener("click", (event) => event.target.closest("a") && setOpen(false));
get("api/agents").then(({ agents }) => {
  fill($("agent"), agents.map(({ name, model }) => h("option", { value: name }, joined(name, model))));
  $("agent-choice").hidden = agents.length < 2;
  show();
});
