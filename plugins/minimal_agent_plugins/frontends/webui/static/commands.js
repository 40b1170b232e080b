// Slash commands: completing them, and showing their replies.

import { get, post, session } from "./api.js";
import { attach, draftFiles } from "./attachments.js";
import { $, fill, h } from "./dom.js";
import * as status from "./status.js";
import { addCard } from "./transcript.js";

const input = $("message");
let known = null;
let matches = [];
let chosen = 0;

/** A path such as /etc/hosts is a message. */
export const isCommand = (text) => /^\/[\w.:-]+(\s|$)/.test(text);

export async function run(line, owner) {
  const files = draftFiles(owner);
  const reply = await post(session.api("/commands", owner), { line });
  if (reply.attach) attach(files, reply.attach.image_url?.url ?? reply.attach.file.file_data, reply.attach.file?.filename ?? "Image");
  if (owner !== session.id) return;
  if (reply.switch_to) return void (location.hash = reply.switch_to);
  if (reply.quit) addCard({ text: "The session is saved. You can close this tab." });
  if (reply.text) addCard({ title: line, ...(await post("ui/markdown", { text: reply.text })) });
  status.refresh();
}

export async function suggest(ensureSession) {
  const typed = () => /^\/([\w.:-]*)$/.exec(input.value)?.[1].toLowerCase();
  if (typed() === undefined) known = null;
  else known ??= ensureSession().then((id) => get(session.api("/commands", id)));
  const all = (await known)?.commands ?? [];
  show(typed() === undefined ? [] : all.filter((each) => each.name.startsWith(typed())));
}

export function show(found, at = 0) {
  [matches, chosen] = [found, at];
  const option = (each, index) =>
    h("li", { id: `command-${index}`, role: "option", ariaSelected: index === at, onclick: () => complete(each) },
      h("code", `/${each.name} ${each.usage}`), h("span.muted.clip", each.help));
  fill($("commands"), found.map(option)).hidden = !found.length;
  input.setAttribute("aria-activedescendant", found.length ? `command-${at}` : "");
  $("commands").children[at]?.scrollIntoView({ block: "nearest" });
}

function complete(command) {
  input.value = `/${command.name} `;
  input.focus();
  show([]);
}

/** Whether the list took the key. */
export function takeKey({ key }) {
  if (!matches.length) return false;
  const step = { ArrowDown: 1, ArrowUp: matches.length - 1 }[key];
  if (step !== undefined) show(matches, (chosen + step) % matches.length);
  else if (key === "Escape") show([]);
  else if (key === "Tab" || (key === "Enter" && input.value !== `/${matches[chosen].name}`)) complete(matches[chosen]);
  else return false;
  return true;
}
