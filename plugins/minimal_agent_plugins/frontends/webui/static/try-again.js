// Sending a call again with another prompt, model or tool result, and its replies beside the original's.

import { get, post } from "./api.js";
import { callAddress, messageText, problem, textBlock, usageLine } from "./detail-parts.js";
import { fill, h } from "./dom.js";
import { joined } from "./format.js";

const CHANGES = { system: "new system prompt", message: "new message", results: "new tool result" };
/** What was typed for the latest call, so that a look at another tab loses nothing. */
let draft = {};

export async function tryAgain(target, call) {
  const url = callAddress(target, "/tries");
  const { system, message, results, tries } = await get(url);
  if (draft.url !== url) draft = { url };
  const field = (name, label, tag, value, properties) => {
    const control = h(tag, { name, defaultValue: value, spellcheck: false, ...properties });
    Object.assign(control, { value: draft[name] ?? value, oninput: () => (draft[name] = control.value) });
    return h("label.field", label, control);
  };
  const send = h("button.primary", "Run");
  const status = h("div", { role: "status" });
  const replies = h("div.compared");
  const show = (made) => fill(replies, made.length > 0 && answer("Original", call), made.map((each, at) => answer(at ? "Earlier try" : "Latest try", each)));
  const form = h(
    "form.try",
    field("model", "Model or class", "input", call.model ?? ""),
    field("system", "System prompt", "textarea", system, { rows: 4 }),
    message != null && field("message", "User's message", "textarea", message, { rows: 3 }),
    results.map(({ name, text }, at) => field(`result${at}`, `Result of ${name}`, "textarea", text, { rows: 3 })),
    h("div.row", send, h("small.grow", "One call, billed to this session. No tool runs, and the conversation stays as it is.")),
  );
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (send.ariaDisabled) return;
    send.ariaDisabled = true;
    fill(status, h("p.muted", "Waiting for the model…"));
    // A browser rewrites line ends in a text area, so only what was edited is sent.
    const edited = [...form.elements].filter((each) => each.name && each.value !== each.defaultValue.replace(/\r\n?/g, "\n"));
    const values = Object.fromEntries(edited.map((each) => [each.name, each.value]));
    try {
      await post(url, { model: values.model, system: values.system, message: values.message, results: results.map((_, at) => values[`result${at}`] ?? null) });
      show((await get(url)).tries);
      fill(status, h("span.unseen", "The reply has come."));
      replies.scrollIntoView({ block: "nearest" });
    } catch (error) {
      fill(status, problem(error.message)).scrollIntoView({ block: "nearest" });
    }
    send.ariaDisabled = null;
  };
  show(tries);
  return [replies, form, status];
}

function answer(title, call) {
  return h(
    "section",
    h("h3", title),
    h("p.muted", joined(call.model, ...(call.changed ?? []).map((name) => CHANGES[name])), h("br"), usageLine(call)),
    h("div", call.reply ? textBlock(messageText(call.reply)) : h("p.bad", call.errors.at(-1) ?? "There was no reply.")),
  );
}
