// Writing and sending a message. What is typed stays until the server has it.

import { post, session } from "./api.js";
import { attached, detach } from "./attachments.js";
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
  const attachments = [...attached];
  if (!message.trim() && !attachments.length) return;
  input.value = "";
  save();
  commands.show([]);
  follow();
  let owner = session.id;
  try {
    await ensure();
    owner = session.id;
    if (commands.isCommand(message)) return await commands.run(message.trim());
    detach(attachments);
    // A retry keeps its id, in case only the answer was lost.
    const id = attempt?.message === message ? attempt.id : `web-${crypto.getRandomValues(new BigUint64Array(1))}`;
    await post(session.api("/queue"), { message, attachments, id }).catch((error) => {
      attempt = { message, id };
      attached.unshift(...attachments);
      detach([]);
      throw error;
    });
    attempt = null;
  } catch (error) {
    offer(message, owner);
    throw error;
  }
}

export function start(ensureSession) {
  const ensure = async () => {
    if (session.id) return;
    await ensureSession();
    sessionStorage.removeItem(draftKey(null));
    save();
  };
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
