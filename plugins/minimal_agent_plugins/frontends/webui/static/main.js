// Which session is shown, and where each of its changes goes.

import { follow, post, session } from "./api.js";
import * as composer from "./composer.js";
import { $, closePanel, toast } from "./dom.js";
import { inspect } from "./inspector.js";
import { addPanelButtons } from "./plugin-panels.js";
import * as questions from "./questions.js";
import * as queue from "./queue.js";
import * as sidebar from "./sidebar.js";
import * as status from "./status.js";
import "./theme.js";
import * as toolCards from "./tool-cards.js";
import { showToggles } from "./toggles.js";
import * as transcript from "./transcript.js";

const EMPTY = { messages: [], tools: {}, questions: [], queue: [], busy: false, halted: null };
const REFRESHING = ["snapshot", "run.start", "call.response", "agent.spawn", "agent.end", "idle"];
let unfollow, creating;

function banner(text) {
  Object.assign($("banner"), { textContent: text ?? "", hidden: !text });
}

function setBusy(busy, doing = "Working…") {
  document.body.classList.toggle("busy", busy);
  $("activity").textContent = busy ? doing : "";
  composer.setBusy(busy);
}

const handlers = {
  snapshot(state) {
    transcript.reset(state);
    questions.reset(state.questions);
    queue.reset(state.queue);
    setBusy(state.busy);
    banner(state.halted);
  },
  draft: transcript.extendDraft,
  void: transcript.dropDraft,
  message: ({ message }) => transcript.addMessage(message),
  card: ({ card }) => transcript.addCard(card),
  queue: queue.change,
  "question.open": ({ question }) => questions.open(question),
  "question.close": ({ question_id }) => questions.close(question_id),
  "tool.end": toolCards.end,
  "run.start"() {
    $("undo").replaceChildren();
    setBusy(true);
  },
  "call.response": () => setBusy(true),
  "call.failed"({ error, retry_in, fallback }) {
    if (fallback) setBusy(true, `Trying ${fallback} instead. ${error}`);
    else if (retry_in != null) setBusy(true, `Trying again in ${Math.ceil(retry_in)} s. ${error}`);
  },
  "run.end"({ card }) {
    transcript.dropDraft();
    transcript.addCard(card);
  },
  error: ({ error }) => transcript.addError(error),
  session_halted: ({ error }) => banner(error),
  idle: () => setBusy(false),
};

function apply(change) {
  handlers[change.type]?.(change);
  if (REFRESHING.includes(change.type)) status.refresh();
  if (["snapshot", "run.start", "idle"].includes(change.type)) sidebar.refresh();
}

// A browser allows six connections to a server, so a hidden tab gives its own up.
function connect() {
  unfollow?.();
  unfollow = session.id && !document.hidden ? follow(apply, banner) : null;
}

function route() {
  session.id = decodeURIComponent(location.hash.slice(1)) || null;
  closePanel();
  document.querySelector("dialog")?.close();
  transcript.clear();
  handlers.snapshot(EMPTY);
  status.clear();
  sidebar.show();
  composer.load();
  $("open-inspector").disabled = !session.id;
  connect();
}

/** A session is made when it is first needed, so that looking at the page leaves none behind. */
async function ensureSession() {
  return session.id ?? (creating ??= createSession().finally(() => (creating = null)));
}

async function createSession() {
  const { session_id: id } = await post("api/sessions", { agent: $("agent").value || null });
  composer.moveDraftTo(id);
  // Another may have been opened meanwhile.
  if (session.id) {
    sidebar.refresh();
    return id;
  }
  session.id = id;
  history.replaceState(null, "", `#${id}`);
  $("open-inspector").disabled = false;
  connect();
  return id;
}

composer.start(ensureSession);
$("open-tools").onclick = () => ensureSession().then(showToggles);
$("open-inspector").onclick = () => inspect();
$("close-panel").onclick = closePanel;
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.defaultPrevented || document.querySelector("dialog")) return;
  closePanel();
  sidebar.setOpen(false);
});
addEventListener("hashchange", route);
addEventListener("unhandledrejection", (event) => toast(event.reason.message));
document.addEventListener("visibilitychange", connect);
route();
sidebar.refresh();
addPanelButtons();
