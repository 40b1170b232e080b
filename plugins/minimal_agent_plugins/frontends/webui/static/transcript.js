// The conversation: its latest messages and cards, earlier ones on request, and the reply that is being written.

import { get, session } from "./api.js";
import { $, button, fill, h } from "./dom.js";
import { plainError } from "./format.js";
import { cardElement, media, messageElement, reasoning, showActions } from "./message.js";
import { prose } from "./prose.js";
import { on, state } from "./state.js";
import * as toolCards from "./tool-cards.js";

const MAX_FOLLOWED = 400;
const log = $("log");
const scroller = $("scroller");
const earlier = button("Show earlier messages", loadEarlier, ".earlier");
const cardIds = new Set();
let draft = null;
let following = true;
let lastTop = 0;
let resets = 0;
let loading = null;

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

const articles = () => [...log.querySelectorAll(":scope > [data-line]")];
const firstLine = () => Number(articles()[0]?.dataset.line ?? Infinity);

function offerEarlier(more) {
  if (more) log.prepend(earlier);
  else earlier.remove();
}

/** A reader who had scrolled back finds the same place, with the same things unfolded. */
async function reset(page) {
  const [mine, top, followed] = [++resets, scroller.scrollTop, following];
  const oldest = followed ? Infinity : firstLine();
  const folds = () => articles().flatMap((article) => [...article.querySelectorAll("details")].map((each, at) => [`${article.dataset.line}.${at}`, each]));
  const opened = new Map(folds().map(([key, each]) => [key, each.open]));
  draft = loading = null;
  cardIds.clear();
  toolCards.reset();
  fill(log);
  prepend(page);
  while (mine === resets && earlier.isConnected && firstLine() > oldest) await loadEarlier();
  if (mine !== resets) return;
  for (const [key, each] of folds()) each.open = opened.get(key) ?? each.open;
  scroller.scrollTop = top;
  follow(followed);
}

function prepend({ messages, tools, earlier: more }) {
  const elements = messages.flatMap((message) => [show(message), ...message.cards.map(showCard)]);
  log.prepend(...elements.filter(Boolean));
  offerEarlier(more);
  Object.values(tools).forEach(toolCards.end);
  toolCards.setAgents(state.status?.agents ?? []);
  foldOldTodos();
}

function loadEarlier() {
  const [mine, first] = [resets, articles()[0]];
  follow(false);
  return (loading ??= get(session.ui(`/messages?before=${first.dataset.line}`))
    .then((page) => {
      if (mine !== resets) return;
      const { top } = first.getBoundingClientRect();
      const focused = document.activeElement === earlier;
      prepend(page);
      scroller.scrollTop += first.getBoundingClientRect().top - top;
      if (focused) (earlier.isConnected ? earlier : scroller).focus({ preventScroll: true });
    })
    .finally(() => (loading = null)));
}

/** A long run that is watched live lets its oldest messages go; they can be loaded again. */
function trim() {
  if (!following || log.childElementCount <= MAX_FOLLOWED) return;
  const keep = articles().at(-MAX_FOLLOWED / 4);
  if (!keep) return;
  while (keep.previousSibling) {
    cardIds.delete(keep.previousSibling.dataset.card);
    keep.previousSibling.remove();
  }
  toolCards.forgetRemoved();
  offerEarlier(true);
}

/** A tool's result has no element of its own: it goes into its call's card. */
function show(message) {
  if (message.role !== "tool") return messageElement(message);
  toolCards.setResult(message, message.media.map(media));
}

function addMessage(message) {
  if (message.role === "assistant") dropDraft();
  const element = show(message);
  if (element) log.append(element);
  trim();
}

function showCard(card) {
  if (!card || cardIds.has(card.id)) return;
  const element = cardElement(card);
  if (card.id) cardIds.add((element.dataset.card = card.id));
  return element;
}

export function addCard(card) {
  const element = showCard(card);
  if (element) log.insertBefore(element, draft?.element ?? null);
  if (card?.todos) foldOldTodos();
}

function foldOldTodos() {
  for (const list of [...log.querySelectorAll(".todos")].slice(0, -1)) list.open = false;
}

/** A failed run has already said why; a turn that never started has not. */
function addError(text) {
  const last = log.lastChild;
  const said = last?.matches(".bad") && (last.textContent.includes(text) || text.includes(last.textContent));
  if (!said) addCard({ text, bad: true });
}

function extendDraft(change) {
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

function dropDraft() {
  draft?.element.remove();
  draft = null;
}

on("open", () => {
  fill(log);
  follow();
});
on("snapshot", reset);
on("draft", extendDraft);
on(["void", "run.end"], dropDraft);
on("message", ({ message }) => addMessage(message));
on(["card", "run.end"], ({ card }) => addCard(card));
on("error", ({ error }) => addError(plainError(error)));
on("status", () => articles().forEach(showActions));
on(["snapshot", "run.start", "idle"], () => log.classList.toggle("working", state.busy));
