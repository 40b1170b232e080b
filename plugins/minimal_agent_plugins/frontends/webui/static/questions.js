// Approvals and questions. The buttons follow the whole text, which never scrolls or folds by itself.

import { post, session } from "./api.js";
import { holdAgain, holdBack } from "./deliberate.js";
import { $, button, fill, h, rendered } from "./dom.js";
import { state } from "./state.js";
import { setAsking } from "./tool-cards.js";
import { follow } from "./transcript.js";

const PERMISSION = { yes: "Allow once", session: "Allow for this session", always: "Always allow", no: "Deny" };
const REASON = "A reason, or what to do instead";
const TITLES = { limit: "A limit was reached", consent: "Go ahead?" };
const shown = new Map();
const touch = matchMedia("(pointer: coarse)");

/** The question that the message box answers. An approval is never given by typing there. */
export const awaitingWords = () => state.questions.find((each) => each.kind === "question" && each.free);

/** Not after a tap, when it would raise the keyboard. */
function returnFocus(from) {
  if (from.contains(document.activeElement) && (!touch.matches || document.activeElement.matches(":focus-visible"))) $("message").focus();
}

/** Those that stay open are kept, with whatever was typed in them. */
export function reset(questions) {
  for (const id of shown.keys()) if (!questions.some((each) => each.id === id)) close(id);
  questions.forEach(open);
}

export function close(id) {
  const { element, question } = shown.get(id) ?? {};
  if (!element) return;
  returnFocus(element);
  element.remove();
  shown.delete(id);
  holdAgain($("questions")); // another has moved into its place
  setAsking(question.tool_call_id, false);
}

export function open(question) {
  setAsking(question.tool_call_id, true);
  if (shown.has(question.id)) return;
  const permission = question.kind === "permission";
  const reason = permission && h("input.grow", { ariaLabel: REASON, placeholder: REASON });
  const answer = async (text) => {
    returnFocus(controls); // first, as what is inert loses it
    controls.inert = true;
    try {
      await post(session.api(`/questions/${question.id}`), { text, reason: reason ? reason.value.trim() : "" });
    } finally {
      controls.inert = false;
    }
  };
  const choices = question.choices.map(([choice, html], at) =>
    button((permission && PERMISSION[choice]) || rendered("span", html), () => answer(choice), permission && !at ? ".primary" : ""),
  );
  const meanings = question.choices
    .filter(([choice]) => Object.hasOwn(question.labels ?? {}, choice))
    .map(([choice]) => h("div", h("small", `${(permission && PERMISSION[choice]) || choice}: `, rendered("span", question.labels[choice]))));
  const words = !permission && question.free && freeAnswer(answer);
  const controls = h("div", permission && reasonForm(reason, answer), choices.length > 0 && holdBack(h("div.row", choices)), ...meanings, words);
  const title = permission ? `Allow ${question.tool}?` : (TITLES[question.kind] ?? "A question for you");
  const element = fill(
    h("section.question", { ariaLabel: title }),
    h("h3", title, question.agent_id && h("small", " from a sub-agent")),
    rendered(permission ? "pre.literal" : question.kind === "question" ? "div.prose" : "p.plain", question.html),
    controls,
  );
  shown.set(question.id, { element, question });
  $("questions").append(element);
  holdAgain($("questions")); // it pushes the others up
  // A tall one is read from its start.
  if (element.offsetHeight > $("scroller").clientHeight - 48) {
    follow(false);
    element.scrollIntoView();
  } else follow();
}

function reasonForm(input, answer) {
  const onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim()) answer("no");
  };
  return h("form.row.reason", { onsubmit }, input, h("small", "The model reads it with your choice. Enter denies."));
}

function freeAnswer(answer) {
  const input = h("input.grow", { ariaLabel: "Your answer", placeholder: "Your answer", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    answer(input.value);
  };
  return h("form.row", { onsubmit }, input, h("button.primary", "Answer"), holdBack(button("Skip", () => answer(null), ".quiet")));
}
