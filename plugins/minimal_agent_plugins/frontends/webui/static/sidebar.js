// The list of sessions: a page at a time, kept fresh while the tab is shown.

import { get, session } from "./api.js";
import { $, button, h } from "./dom.js";
import { filters, onFilter } from "./session-filters.js";
import { row, titleOf } from "./session-row.js";
import { on } from "./state.js";
import * as unread from "./unread.js";

const PAGE = 50;
let sessions = [];
let next = null;
let current = null;
let asked = 0;
let timer;
const drawn = new Map();

export function setOpen(open) {
  document.body.classList.toggle("menu-open", open);
  const hadFocus = $("sidebar").contains(document.activeElement);
  $("menu").ariaExpanded = open;
  if (open) $("new").focus();
  else if (hadFocus) $("menu").focus(); // only a phone shows it
}

const fetchPage = (more) =>
  get(`ui/sessions/list?${new URLSearchParams({ ...filters(), limit: PAGE, current: session.id ?? "", ...more })}`);
const isOlder = (each, last) =>
  each.pinned === last.pinned ? new Date(each.updated_at) <= new Date(last.updated_at) : last.pinned;
const missingFrom = (rows) => (each) => !rows.some((other) => other.session_id === each.session_id);

/** Reads the first page again, since that is where a session goes when it changes. Later pages stay. */
export async function refresh() {
  const mine = ++asked;
  clearTimeout(timer);
  try {
    const found = await fetchPage();
    if (mine !== asked) return;
    const paged = found.next && sessions.length > PAGE;
    const later = paged ? sessions.filter(missingFrom(found.sessions)).filter((each) => isOlder(each, found.sessions.at(-1))) : [];
    sessions = [...found.sessions, ...later];
    if (!later.length) next = found.next;
    current = found.current;
    show();
  } catch (error) {
    if (error.status === 401) askToSignIn();
    if (mine === asked && !sessions.length) note(error.message);
  }
  if (mine === asked && !document.hidden) timer = setTimeout(refresh, sessions.some((each) => each.busy) ? 1500 : 5000);
}

/** The server answers an empty token with its sign-in page. */
function askToSignIn() {
  if (!new URLSearchParams(location.search).has("token")) location.replace(`?token=${location.hash}`);
}

async function showMore() {
  const before = JSON.stringify(filters());
  const found = await fetchPage({ after: next });
  if (before !== JSON.stringify(filters())) return;
  const added = found.sessions.filter(missingFrom(sessions));
  sessions = [...sessions, ...added];
  next = found.next;
  show();
  drawn.get(added[0]?.session_id)?.element.querySelector("a").focus();
}

/** Takes a row's new fields, or null if it was deleted. */
function changed(id, fields) {
  sessions = sessions.flatMap((each) => (each.session_id !== id ? each : fields ? { ...each, ...fields } : []));
  return refresh();
}

function note(text) {
  if ($("sessions-note").textContent !== text) $("sessions-note").textContent = text;
}

function groupOf(each) {
  if (each.pinned) return "Pinned";
  const days = (new Date().setHours(24, 0, 0, 0) - new Date(each.updated_at)) / 86_400_000;
  return days <= 1 ? "Today" : days <= 2 ? "Yesterday" : days <= 8 ? "Previous 7 days" : "Earlier";
}

/** An element that has not changed is kept, and with it the focus and any open menu. */
function kept(key, data, make) {
  const look = JSON.stringify(data);
  if (drawn.get(key)?.look !== look) drawn.set(key, { look, element: make() });
  return drawn.get(key).element;
}

function show() {
  unread.note(current ? [current, ...sessions] : sessions);
  const elements = sessions.flatMap((each, index) => {
    const group = groupOf(each);
    const shown = { ...each, current: each.session_id === session.id, unread: unread.has(each.session_id) };
    const element = kept(each.session_id, shown, () => row(shown, changed));
    if (index && groupOf(sessions[index - 1]) === group) return element;
    return [kept(`group ${group}`, null, () => h("li.group", h("h2", group))), element];
  });
  if (next) elements.push(kept("show more", null, () => h("li.more", button("Show more", showMore, ".quiet"))));
  place(elements);
  note(sessions.length ? "" : Object.keys(filters()).length ? "No session matches." : "No sessions yet.");

  const title = titleOf([current, ...sessions].find((each) => each?.session_id === session.id));
  $("title").textContent = title;
  const waiting = sessions.filter((each) => each.needs_you).length;
  document.title = `${waiting ? `(${waiting}) ` : ""}${title} · minimal_agent`;
}

function place(elements) {
  const list = $("sessions");
  const focused = document.activeElement;
  const focusedId = focused.closest("#sessions li")?.dataset.id;
  const wanted = new Set(elements);
  for (const [key, { element }] of drawn) if (!wanted.has(element)) drawn.delete(key);
  for (const element of [...list.children]) if (!wanted.has(element)) element.remove();
  elements.forEach((element, index) => list.children[index] === element || list.insertBefore(element, list.children[index]));
  if (focusedId && document.activeElement !== focused) {
    (drawn.get(focusedId)?.element.querySelector(focused.localName) ?? $("new")).focus();
  }
}

onFilter(() => {
  sessions = [];
  note("Searching…");
  refresh();
});
on("open", () => sessions.length && show());
on(["snapshot", "created", "run.start", "idle", "question.open", "question.close"], refresh);
on("run.start", () => unread.watch(session.id));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
$("menu").onclick = () => setOpen(true);
$("scrim").onclick = () => setOpen(false);
$("sidebar").addEventListener("click", (event) => event.target.closest("a") && setOpen(false));
