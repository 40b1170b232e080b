// Approvals and questions. The buttons follow the whole text, which never scrolls or folds by itself.

import { post, session } from "./api.js";
import { holdAgain, holdBack } from "./deliberate.js";
import { $, button, fill, h, rendered } from "./dom.js";
import { setAsking } from "./tool-cards.js";
import { follow } from "./transcript.js";

const PERMISSION = { yes: "Allow once", session: "Allow for this session", always: "Always allow", no: "Deny" };
const TITLES = { limit: "A limit was reached", consent: "Go ahead?" };
const shown = new Map();

/** Those that stay open are kept, with whatever was typed in them. */
export function reset(questions) {
  for (const id of shown.keys()) if (!questions.some((each) => each.id === id)) close(id);
  questions.forEach(open);
}

export function close(id) {
  const { element, question } = shown.get(id) ?? {};
  if (!element) return;
  if (element.contains(document.activeElement)) $("message").focus();
  element.remove();
  shown.delete(id);
  holdAgain($("questions")); // another has moved into its place
  setAsking(question.tool_call_id, false);
}

export function open(question) {
  setAsking(question.tool_call_id, true);
  if (shown.has(question.id)) return;
  const answer = async (text, reason) => {
    controls.inert = true;
    try {
      await post(session.api(`/questions/${question.id}`), { text, reason });
    } finally {
      controls.inert = false;
    }
  };
  const permission = question.kind === "permission";
  const choices = question.choices.map(([choice, html], at) =>
    button((permission && PERMISSION[choice]) || rendered("span", html), () => answer(choice), permission && !at ? ".primary" : ""),
  );
  const meanings = question.choices
    .filter(([choice]) => Object.hasOwn(question.labels ?? {}, choice))
    .map(([choice]) => h("div", h("small", `${(permission && PERMISSION[choice]) || choice}: `, rendered("span", question.labels[choice]))));
  const words = permission ? refusal(answer) : question.free && freeAnswer(answer);
  const controls = h("div", holdBack(h("div.row", choices)), ...meanings, words);
  const title = permission ? `Allow ${question.tool}?` : (TITLES[question.kind] ?? "A question for you");
  const element = fill(
    h("section.question", { ariaLabel: title }),
    h("h3", title, question.agent_id && h("small", " from a sub-agent")),
    rendered(permission ? "pre.literal" : "p.plain", question.html),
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

function refusal(answer) {
  const label = "Or say what to do instead";
  const input = h("input.grow", { ariaLabel: label, placeholder: label, required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    answer("no", input.value);
  };
  return h("form.row", { onsubmit }, input, h("button.quiet", "Refuse with this"));
}

function freeAnswer(answer) {
  const input = h("input.grow", { ariaLabel: "Your answer", placeholder: "Your answer", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    answer(input.value);
  };
  return h("form.row", { onsubmit }, input, h("button.primary", "Answer"), holdBack(button("Skip", () => answer(null), ".quiet")));
}
