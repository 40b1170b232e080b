// A chosen row of the trace: a model call, or a tool call.

import { get, session } from "./api.js";
import { address, callAddress, entry, indented, load, messageText, pretty, problem, textBlock, usageLine } from "./detail-parts.js";
import { button, h, rendered } from "./dom.js";
import { joined, plural } from "./format.js";
import { copyButton } from "./prose.js";
import { saveMenu } from "./saving.js";
import { tryAgain } from "./try-again.js";

/** It stays from one call to the next, for stepping through a run. */
let chosenTab = "Input";

/** `wanted` is `{ callId, agentId, sessionId, row }`. The trace shows the usage of a call that has a `row`. */
export function showCall(view, wanted) {
  view.classList.add("detail");
  return load(view, async () => {
    const { call, target } = await find(wanted);
    const notice = h("div.saved", { role: "status" });
    const whole = async () => pretty(await get(callAddress(target, "/whole")));
    return [
      h("div.row", verdict(call), h("span.grow"), copyButton("Copy the call", whole), saveMenu(target, call, whole, notice)),
      !wanted.row?.totals && h("p.muted", joined(call.model, usageLine(call))),
      !call.verified && problem(`Not verified: ${call.unverified_reason}.`),
      call.errors.map(problem),
      notice,
      tabs({
        Input: async () => input(target, call),
        Reply: async () => reply(call),
        Tools: async () => offeredTools(call),
        Diff: () => diff(target),
        Bytes: async () => [h("p.muted", `Its messages' hash is ${call.sha256}`), textBlock((await get(callAddress(target, "/body"))).text)],
        "Try again": () => tryAgain(target, call),
      }),
    ];
  });
}

/** `target` is `{ toolCallId, callId, agentId }`, where `callId` is the model call that asked for it. */
export function showTool(view, target) {
  view.classList.add("detail");
  return load(view, async () => {
    const { tool } = await get(address(target, "/tool-call", { id: target.toolCallId, call_id: target.callId ?? "" }));
    if (!tool) return h("p.muted", "The record does not have this tool call's arguments or result.");
    const values = Object.entries(tool.arguments).map(([name, value]) => [h("h4", name), textBlock(typeof value === "string" ? value : pretty(value))]);
    return [
      heading("Arguments", copyButton("Copy the arguments", () => pretty(tool.arguments))),
      values.length ? values : h("p.muted", "None."),
      heading("Result", tool.result && copyButton("Copy the result", () => tool.result)),
      tool.is_shortened && h("p.muted", "This is all of it. The model was shown only a part."),
      tool.result ? textBlock(indented(tool.result)) : h("p.muted", tool.result === "" ? "It is empty." : "No result is on the record."),
    ];
  });
}

/** A fork's inherited calls are on the record of the session that it came from. */
async function find(target) {
  try {
    return { target, call: await get(callAddress(target)) };
  } catch (error) {
    const parent = error.status === 404 && (await get(session.api("", target.sessionId))).forked_from;
    if (!parent) throw error;
    return find({ ...target, sessionId: parent });
  }
}

const heading = (title, action) => h("div.row.part", h("h3.grow", title), action);

function verdict({ verified }) {
  return verified ? h("span.badge.good", { title: "The record matches what was sent." }, "Verified") : h("span.badge.bad", "Not verified");
}

function tabs(contents) {
  const content = h("div.tab");
  const buttons = Object.keys(contents).map((name) => button(name, () => choose(name), ".quiet"));
  function choose(name) {
    chosenTab = name;
    for (const each of buttons) each.ariaPressed = each.textContent === name;
    load(content, contents[name]);
  }
  choose(chosenTab);
  return [h("div.tabs", { role: "group", ariaLabel: "Parts of the call" }, buttons), content];
}

/** It opens at what is new. The other messages come a page at a time. */
function input(target, call) {
  const entries = (messages) =>
    messages.map((each) => entry(each.role, messageText(each), { open: each.role !== "system", mark: each.new && "new" }));
  const list = h("div", entries(call.messages));
  let [start, end] = [call.start, call.start + call.messages.length];
  const earlier = button("", () => extend(Math.max(0, start - call.page), start), ".quiet.more");
  const later = button("", () => extend(end, Math.min(call.total, end + call.page)), ".quiet.more");
  function label() {
    Object.assign(earlier, { hidden: !start, textContent: `Show earlier (${plural(start, "message")})` });
    Object.assign(later, { hidden: end >= call.total, textContent: `Show later (${plural(call.total - end, "message")})` });
  }
  async function extend(from, to) {
    const { messages } = await get(callAddress(target, "", { start: from }));
    if (to !== start && from !== end) return; // a second click has brought them already
    const added = entries(messages.slice(0, to - from));
    list[to === start ? "prepend" : "append"](...added);
    [start, end] = [Math.min(start, from), Math.max(end, to)];
    added[0].firstChild.focus();
    label();
  }
  label();
  return [earlier, list, later];
}

function reply(call) {
  if (call.reply) return entry("assistant", messageText(call.reply));
  return h("p.muted", call.errors.length ? "There was no reply." : "No reply is on the record.");
}

function offeredTools({ tools }) {
  return tools.length ? tools.map((tool) => entry(tool.name, pretty(tool), { open: false })) : h("p.muted", "No tools were offered.");
}

async function diff(target) {
  const { html } = await get(callAddress(target, "/diff"));
  return html == null ? h("p.muted", "No call comes before this one.") : rendered("pre.diff", html);
}
