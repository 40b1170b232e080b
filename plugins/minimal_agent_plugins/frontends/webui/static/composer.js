// Writing and sending a message. What is typed stays until the server has it.

import { post, session } from "./api.js";
import { draftFiles, moveFilesTo, showFiles } from "./attachments.js";
import * as commands from "./commands.js";
import { $, toast } from "./dom.js";
import "./icons.js";
import * as questions from "./questions.js";
import { state } from "./state.js";
import { follow } from "./transcript.js";

const input = $("message");
const touch = matchMedia("(pointer: coarse)");
const draftKey = (id) => `draft:${id ?? ""}`;
let attempt = null;

/** The box says what sending will do. */
export function showPurpose() {
  const answering = questions.awaitingWords();
  $("stop").hidden = !state.busy;
  input.placeholder = answering ? "Type your answer" : state.busy ? "Steer it while it works" : "Message the agent";
}

export function load() {
  input.value = sessionStorage.getItem(draftKey(session.id)) ?? "";
  showFiles();
  commands.forget();
  resize();
  if (!touch.matches) input.focus();
}

/** Put text in a session's box, before whatever is typed there. */
export function offer(text, id = session.id) {
  const typed = sessionStorage.getItem(draftKey(id));
  sessionStorage.setItem(draftKey(id), [text, typed].filter(Boolean).join("\n\n"));
  if (id === session.id) load();
}

function resize() {
  input.style.height = "auto";
  input.style.height = `${input.scrollHeight}px`;
}

function save() {
  resize();
  sessionStorage.setItem(draftKey(session.id), input.value);
}

async function send(ensure) {
  const message = input.value;
  const files = draftFiles();
  if (!message.trim() && !files.length) return;
  const question = message.trim() && questions.awaitingWords();
  const onWelcome = !session.id;
  input.value = "";
  save();
  commands.forget();
  follow();
  let owner = session.id;
  // A command leaves the files for the next message.
  let sent = commands.mayBeCommand(message) ? [] : take(files);
  try {
    if (onWelcome && message.trim().toLowerCase() === "/help") return await commands.showHelp();
    owner = await ensure();
    if (commands.mayBeCommand(message)) {
      // An answer can well be a path, such as /tmp.
      if (await commands.isCommand(message, owner, !question)) return await commands.run(message.trim(), owner, onWelcome);
      sent = take(files);
    }
    if (!question) return await postMessage(owner, message, sent);
    // An answer is only words. Files wait in the queue, and reach the model along with it.
    if (sent.length) await postMessage(owner, "", sent);
    sent = [];
    await post(session.api(`/questions/${question.id}`, owner), { text: message });
  } catch (error) {
    files.unshift(...sent);
    offer(message, owner);
    toast(error.message);
  }
}

function take(files) {
  const taken = files.splice(0);
  showFiles();
  return taken;
}

async function postMessage(owner, message, files) {
  // A retry keeps its id, in case only the answer was lost.
  const same = attempt?.message === message && attempt.files.length === files.length && attempt.files.every((each) => files.includes(each));
  const id = same ? attempt.id : `web-${crypto.getRandomValues(new BigUint64Array(1))}`;
  const attachments = files.map(({ summary, ...sent }) => sent);
  await post(session.api("/queue", owner), { message, attachments, id }).catch((error) => {
    attempt = { message, files, id };
    throw error;
  });
  attempt = null;
}

/** What was typed and attached on the welcome screen goes to the session that was made from it. */
export function moveDraftTo(id) {
  sessionStorage.setItem(draftKey(id), sessionStorage.getItem(draftKey(null)) ?? "");
  sessionStorage.removeItem(draftKey(null));
  moveFilesTo(id);
}

/** `ensure` gives the id of the open session, which it makes if need be. */
export function start(ensure) {
  $("composer").onsubmit = (event) => {
    event.preventDefault();
    send(ensure);
  };
  $("stop").onclick = () => {
    post(session.api("/cancel"));
    if (!touch.matches) input.focus();
  };
  input.oninput = () => {
    commands.suggest();
    save();
  };
  input.onkeydown = (event) => {
    if (event.isComposing) return;
    if (commands.takeKey(event)) return event.preventDefault();
    if (event.key === "Enter" && !event.shiftKey && !touch.matches) {
      event.preventDefault();
      // An Enter that is still down from answering an approval must not send the draft.
      if (!event.repeat) send(ensure);
    }
  };
}
