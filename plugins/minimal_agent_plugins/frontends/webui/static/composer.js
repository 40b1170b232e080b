// Writing and sending a message. What is typed stays until the server has it.

import { post, session } from "./api.js";
import { draftFiles, moveFilesTo, showFiles } from "./attachments.js";
import * as commands from "./commands.js";
import { $ } from "./dom.js";
import { follow } from "./transcript.js";

const input = $("message");
const touch = matchMedia("(pointer: coarse)");
const draftKey = (id) => `draft:${id ?? ""}`;
let attempt = null;

export function setBusy(busy) {
  $("stop").hidden = !busy;
  input.placeholder = busy ? "Steer it while it works" : "Message the agent";
}

export function load() {
  input.value = sessionStorage.getItem(draftKey(session.id)) ?? "";
  showFiles();
  commands.show([]);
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
  const attachments = commands.isCommand(message) ? [] : files.splice(0);
  showFiles();
  input.value = "";
  save();
  commands.show([]);
  follow();
  let owner = session.id;
  try {
    owner = await ensure();
    if (commands.isCommand(message)) return await commands.run(message.trim(), owner);
    // A retry keeps its id, in case only the answer was lost.
    const id = attempt?.message === message ? attempt.id : `web-${crypto.getRandomValues(new BigUint64Array(1))}`;
    await post(session.api("/queue", owner), { message, attachments, id }).catch((error) => {
      attempt = { message, id };
      throw error;
    });
    attempt = null;
  } catch (error) {
    files.unshift(...attachments);
    offer(message, owner);
    throw error;
  }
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
    commands.suggest(ensure);
    save();
  };
  input.onkeydown = (event) => {
    if (event.isComposing) return;
    if (commands.takeKey(event)) return event.preventDefault();
    if (event.key === "Enter" && !event.shiftKey && !touch.matches) {
      event.preventDefault();
      send(ensure);
    }
  };
}
