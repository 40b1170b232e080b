// One message or card as an element, with what can be done to it.

import { loadImage, session } from "./api.js";
import { fill, h } from "./dom.js";
import { fileChip } from "./file-chip.js";
import { plainError } from "./format.js";
import { iconButton } from "./icons.js";
import { inspectMessage } from "./message-call.js";
import { copyButton, prose } from "./prose.js";
import { edit, resend, restoreEditor } from "./resend.js";
import { fork, rewind } from "./rewind.js";
import { state } from "./state.js";
import * as toolCards from "./tool-cards.js";
import { openTrace } from "./trace.js";

const RELAYED = /^\[(\w+) message, not from the user\]\n/;
const TODO_STATES = { pending: "To do", in_progress: "In progress", completed: "Done" };
const messages = new WeakMap();

export const reasoning = (text) => h("details.reasoning", h("summary", "Reasoning"), h("div.plain", text));

/** The run that a line of the transcript belongs to. */
const runAt = (line) => state.status?.runs.findLast((run) => run.line <= line);

export function messageElement(message) {
  const article = message.role === "assistant" ? reply(message) : prompt(message);
  article.dataset.line = message.line;
  messages.set(article, message);
  restoreEditor(article);
  showActions(article);
  return article;
}

function reply(message) {
  const calls = message.calls.map((call) => toolCards.create(call, () => runAt(message.line)?.run_id));
  const said = message.html && prose(message.html);
  return h("article.assistant", message.reasoning && reasoning(message.reasoning), said, calls, said && !calls.length && h("div.actions"));
}

function prompt(message) {
  const attached = [message.media.map(media), message.files.map(fileChip)];
  const [label, origin] = RELAYED.exec(message.text) ?? [];
  if (label) {
    const text = h("div.plain", h("b", `From ${origin}: `), message.text.slice(label.length), attached);
    return h("article.user.relayed", text, h("div.actions"));
  }
  return h("article.user", h("div.bubble", { dir: "auto" }, attached, message.text && h("span.typed", message.text)), h("div.actions"));
}

/** Most actions need the message's run, which the page learns a moment after the message. */
export function showActions(article) {
  const [row, message] = [article.querySelector(":scope > .actions"), messages.get(article)];
  if (!row) return;
  const run = runAt(message.line);
  const known = message.role === "assistant" || run?.line === message.line ? run : null;
  if (row.firstChild && row.dataset.run === String(known?.number)) return;
  row.dataset.run = known?.number;
  fill(row, message.role === "assistant" ? replyActions(message, known) : promptActions(article, message, known));
}

function replyActions({ text, line }, run) {
  return [
    copyButton("Copy reply", () => text),
    run && !run.relayed && iconButton("retry", "Regenerate", () => resend(run.number), ".quiet.when-idle"),
    iconButton("trace", "Inspect call", () => inspectMessage(line)),
  ];
}

function promptActions(article, { text }, run) {
  const own = !RELAYED.test(text);
  const offered = own ? text : "";
  return [
    copyButton("Copy text", () => text),
    run && [
      own && iconButton("edit", "Edit", () => edit(article, run.number, text), ".quiet.when-idle.edit"),
      iconButton("rewind", "Rewind", () => rewind(run.number, offered)),
      iconButton("branch", "Fork", (event) => event.detail < 2 && fork(run.number, offered)),
      iconButton("trace", "Inspect run", () => openTrace({ runId: run.run_id })),
    ],
  ];
}

export function cardElement(card) {
  if (card.todos) return todoList(card);
  if (card.html != null) return h("section.card", h("h3", card.title), prose(card.html));
  return card.bad ? h("div.notice.bad", plainError(card.text)) : h("div.notice", card.text);
}

function todoList({ title, todos }) {
  const done = todos.filter((each) => each.status === "completed").length;
  const row = ({ content, status }) => h(`li.${status}`, h("span.box", { role: "img", ariaLabel: TODO_STATES[status] }), h("span", content));
  const progress = h("progress", { max: todos.length || 1, value: done, ariaHidden: true });
  return h("details.card.todos", { open: true }, h("summary", h("b", title), progress), h("ul", todos.map(row)));
}

/** Only what the session itself holds is loaded. */
export function media(part) {
  const url = part.image_url?.url ?? "";
  const stored = url.startsWith("blob:") && session.api(`/media/${encodeURIComponent(url.split(",").pop())}`);
  if (url.startsWith("data:image/")) return h("img.media", { src: url, alt: "Attached image" });
  if (stored) {
    const image = h("img.media", { alt: "Attached image" });
    loadImage(image, stored);
    return image;
  }
  return h("span.chip", part.file?.filename ?? (url ? `Image: ${url.slice(0, 200)}` : "Audio"));
}
