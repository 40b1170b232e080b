// The conversation: messages, cards, and the reply that is being written.

import { loadImage, session } from "./api.js";
import { $, button, fill, h, rendered } from "./dom.js";
import { inspect } from "./inspector.js";
import { fork, rewind } from "./rewind.js";
import * as toolCards from "./tool-cards.js";

const log = $("log");
const scroller = $("scroller");
const cardIds = new Set();
const prompts = new Map();
let draft = null;
let following = true;
let lastTop = 0;

export function follow(on = true) {
  following = on;
  if (on) scroller.scrollTop = scroller.scrollHeight;
}

// Only scrolling up stops it: new content also leaves the end out of sight for a moment.
scroller.onscroll = () => {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24;
  following = atEnd || (following && scroller.scrollTop >= lastTop);
  lastTop = scroller.scrollTop;
};
const resized = new ResizeObserver(() => follow(following));
resized.observe(scroller);
resized.observe(scroller.firstElementChild);
log.addEventListener("click", (event) => event.target.closest("summary") && follow(false));

export function clear() {
  fill(log);
  fill($("undo"));
  follow();
}

export function reset({ messages, tools }) {
  const top = scroller.scrollTop;
  const opened = [...log.querySelectorAll("details")].map((each) => each.open);
  fill(log);
  draft = null;
  cardIds.clear();
  prompts.clear();
  toolCards.reset();
  for (const message of messages) {
    addMessage(message);
    message.cards.forEach(addCard);
  }
  Object.values(tools).forEach(toolCards.end);
  log.querySelectorAll("details").forEach((each, at) => (each.open = opened[at] ?? each.open));
  scroller.scrollTop = top;
}

export function addMessage(message) {
  if (message.role === "tool") return toolCards.setResult(message.tool_call_id, message.text, message.media.map(media));
  if (message.role === "assistant") {
    dropDraft();
    const text = message.html && prose(message.html);
    log.append(h("article.assistant", message.reasoning && reasoning(message.reasoning), text, message.calls.map(toolCards.create)));
    return;
  }
  const actions = h("div.actions");
  prompts.set(message.line, actions);
  const [label, origin] = /^\[(\w+) message, not from the user\]\n/.exec(message.text) ?? [];
  if (label) {
    const text = h("div.plain", h("b", `From ${origin}: `), message.text.slice(label.length), message.media.map(media));
    return log.append(h("article.user.relayed", text, actions));
  }
  log.append(h("article.user", h("div.bubble", { dir: "auto" }, message.media.map(media), message.text), actions));
}

export function setRuns(runs) {
  for (const run of runs) {
    const actions = prompts.get(run.line);
    if (!actions || actions.firstChild) continue;
    const text = (actions.previousSibling.matches(".bubble") && actions.previousSibling.lastChild?.data) || "";
    fill(
      actions,
      button("Rewind", () => rewind(run.number, text), ".quiet"),
      button("Fork", (event) => event.detail < 2 && fork(run.number, text), ".quiet"),
      button("Inspect run", () => inspect({ runId: run.run_id }), ".quiet"),
    );
  }
}

export function addCard(card) {
  if (!card || cardIds.has(card.id)) return;
  if (card.id) cardIds.add(card.id);
  const element =
    card.html == null
      ? h(card.bad ? "div.notice.bad" : "div.notice", card.text)
      : h("section.card", h("h3", card.title), prose(card.html));
  log.insertBefore(element, draft?.element ?? null);
}

/** A failed run has already said why; a turn that never started has not. */
export function addError(text) {
  const last = log.lastChild;
  const said = last?.matches(".bad") && (last.textContent.includes(text) || text.includes(last.textContent));
  if (!said) addCard({ text, bad: true });
}

export function extendDraft(change) {
  if (!draft) {
    draft = { thought: reasoning(""), text: h("div.prose"), tail: [] };
    draft.element = log.appendChild(h("article.assistant", draft.thought, draft.text));
    Object.assign(draft.thought, { hidden: true, open: true });
  }
  if (change.reasoning) {
    draft.thought.hidden = false;
    draft.thought.lastChild.append(change.reasoning);
  }
  if (change.plain) {
    let end = draft.text.lastElementChild ?? draft.text;
    while (end.lastElementChild?.matches("li, p, ul, ol, blockquote, pre, pre > code")) end = end.lastElementChild;
    end.append(change.plain);
  } else if (change.tail != null) {
    if (!draft.tail.length) draft.thought.open = false;
    draft.tail.forEach((node) => node.remove());
    draft.text.append(...prose(change.settled).children);
    draft.tail = [...prose(change.tail).children];
    draft.text.append(...draft.tail);
  }
}

export function dropDraft() {
  draft?.element.remove();
  draft = null;
}

const reasoning = (text) => h("details.reasoning", h("summary", "Reasoning"), h("div.plain", text));

function prose(html) {
  const element = rendered("div.prose", html);
  for (const image of element.querySelectorAll("img[data-stored]")) loadImage(image, image.dataset.stored);
  for (const block of navigator.clipboard ? element.querySelectorAll("pre") : []) {
    const copy = () => navigator.clipboard.writeText(block.lastChild.textContent);
    block.prepend(h("button.copy", { ariaLabel: "Copy code", onclick: copy }));
  }
  return element;
}

/** Only what the session itself holds is loaded. */
function media(part) {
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
