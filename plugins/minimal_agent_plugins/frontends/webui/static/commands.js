// Slash commands: completing them, and showing their replies.

import { get, post, remove, session } from "./api.js";
import { attach, draftFiles } from "./attachments.js";
import { lookAtSession } from "./choices.js";
import { $, fill, h } from "./dom.js";
import { on } from "./state.js";
import * as status from "./status.js";
import { addCard } from "./transcript.js";

const input = $("message");
let known = null;
let matches = [];
let chosen = 0;
let lastReply = null;

// A reply is not on the record, and a command such as /undo redraws the conversation, before it or after.
on(["open", "message"], () => (lastReply = null));
on("snapshot", () => queueMicrotask(() => lastReply && addCard(lastReply)));

/** A path such as /etc/hosts cannot be one. */
export const mayBeCommand = (text) => /^\/[\w.:-]+(\s|$)/.test(text);

/** "/tmp is full" is a message. With `orMisspelt`, any lone word is a command, for the server to correct. */
export async function isCommand(text, owner, orMisspelt) {
  const [word, ...rest] = text.trim().slice(1).toLowerCase().split(/\s+/);
  if (orMisspelt && !rest.length) return true;
  const { commands } = await get(session.api("/commands", owner));
  return commands.some(({ name }) => name === word || name.endsWith(`:${word}`));
}

/** `madeForIt` is whether the session was made only to run this. */
export async function run(line, owner, madeForIt) {
  const files = draftFiles(owner);
  const running = h("p.running.clip", { role: "status" }, `Running ${line}…`);
  $("composer").before(running);
  const stopWatching = on("open", () => running.remove());
  const reply = await post(session.api("/commands", owner), { line }).finally(() => {
    running.remove();
    stopWatching();
  });
  const part = reply.attach;
  if (part) attach(files, { data: part.image_url?.url ?? part.file.file_data, name: part.file?.filename ?? "Image" });
  if (owner !== session.id) return;
  if (reply.switch_to) return switchTo(reply.switch_to, madeForIt && reply.switch_to !== owner);
  if (reply.quit) addCard({ text: "The session is saved. You can close this tab." });
  const shown = reply.text && (await post("ui/markdown", { text: reply.text }));
  if (shown && owner === session.id) addCard((lastReply = { title: line, ...shown }));
  status.refresh();
  document.dispatchEvent(new Event("command"));
}

/** On the welcome screen, where it leaves no session behind. */
export async function showHelp() {
  const { text } = await lookAtSession((id) => post(session.api("/commands", id), { line: "/help" }));
  const shown = await post("ui/markdown", { text });
  if (!session.id) addCard({ title: "/help", ...shown });
}

async function switchTo(id, dropThisOne) {
  if (!dropThisOne) return void (location.hash = id);
  const unused = session.id;
  draftFiles(id).push(...draftFiles(unused).splice(0));
  location.replace(`#${id}`);
  await remove(session.api("", unused));
}

export async function suggest() {
  const typed = () => /^\/([\w.:-]*)$/.exec(input.value)?.[1].toLowerCase();
  if (typed() === undefined) known = null;
  else known ??= get(session.id ? session.api("/commands") : "ui/welcome/commands");
  const all = (await known)?.commands ?? [];
  show(typed() === undefined ? [] : all.filter((each) => each.name.startsWith(typed())));
}

export function forget() {
  known = null;
  show([]);
}

export function show(found, at = 0) {
  [matches, chosen] = [found, at];
  const option = (each, index) =>
    h("li", { id: `command-${index}`, role: "option", ariaSelected: index === at, onclick: () => complete(each) },
      h("code", `/${each.name} ${each.usage}`), h("span.muted.clip", each.help));
  fill($("commands"), found.map(option)).hidden = !found.length;
  if (found.length) input.setAttribute("aria-activedescendant", `command-${at}`);
  else input.removeAttribute("aria-activedescendant");
  $("commands").children[at]?.scrollIntoView({ block: "nearest" });
}

function complete(command) {
  input.value = `/${command.name} `;
  input.focus();
  input.dispatchEvent(new Event("input"));
  show([]);
}

/** Whether the list took the key. */
export function takeKey({ key }) {
  if (!matches.length) return false;
  const step = { ArrowDown: 1, ArrowUp: matches.length - 1 }[key];
  if (step !== undefined) show(matches, (chosen + step) % matches.length);
  else if (key === "Escape") show([]);
  else if (key === "Tab" || (key === "Enter" && input.value.toLowerCase() !== `/${matches[chosen].name}`)) complete(matches[chosen]);
  else return false;
  return true;
}
