// A card for each tool call, with the sub-agents that it started.

import { fill, h, rendered } from "./dom.js";
import { count, duration, joined } from "./format.js";
import { iconButton } from "./icons.js";
import { on } from "./state.js";
import { openTrace } from "./trace.js";

const cards = new Map();

export const reset = () => cards.clear();

export function forgetRemoved() {
  for (const [id, card] of cards) if (!card.element.isConnected) cards.delete(id);
}

/** `runId` is a function, since the page learns of a run after its first messages. */
export function create(call, runId) {
  const card = { state: h("span.state"), result: h("div"), agents: h("ul.tree") };
  card.details = h(
    "details",
    h("summary", h("span.dot"), h("b", call.name), rendered("span.gist.clip", call.gist), card.state),
    call.diff && Object.assign(rendered("pre.diff", call.diff), { tabIndex: 0 }),
    call.content && Object.assign(rendered("pre.written", call.content), { tabIndex: 0 }),
    h("dl", { tabIndex: 0 }, call.arguments.filter(([, html]) => !(call.diff || call.content) || html !== call.gist).map(([name, html]) => [h("dt", name), rendered("dd", html)])),
    card.result,
  );
  const inspect = iconButton("trace", `Inspect ${call.name}`, () => openTrace({ runId: runId(), toolCallId: call.id }));
  card.element = h("div.tool", card.details, inspect, card.agents);
  card.element.dataset.status = "running";
  cards.set(call.id, card);
  return card.element;
}

export function setResult({ tool_call_id, text, failure }, media) {
  const card = cards.get(tool_call_id);
  if (!card) return;
  fill(card.result, h("pre.result", { tabIndex: 0 }, media, text || "(no output)"));
  // Not sooner, when it could be taken for the change that an approval below it asks about.
  if (!failure && card.details.querySelector(".diff")) card.details.open = true;
  if (card.element.dataset.status !== "running") return;
  card.element.dataset.status = failure ?? "ended";
  card.state.textContent = failure ?? "";
}

export function end({ tool_call_id, status, duration_ms }) {
  const card = cards.get(tool_call_id);
  if (!card) return;
  card.element.dataset.status = status;
  card.state.textContent = status === "ok" ? duration(duration_ms) : status.replaceAll("_", " ");
}

export function setAsking(id, asking) {
  const card = cards.get(id);
  if (!card) return;
  if (card.element.dataset.status === "running") card.state.textContent = asking ? "waiting" : "";
}

export function setAgents(agents) {
  for (const [id, own] of Map.groupBy(agents, (agent) => agent.parent?.tool_call_id)) {
    if (cards.has(id)) fill(cards.get(id).agents, own.map(branch));
  }
}

function branch(agent) {
  const about = joined(agent.status, agent.usage && `${count(agent.usage.total_tokens)} tokens`);
  const open = h("button.quiet", { onclick: () => openTrace({ agentId: agent.agent_id }) }, h("span.dot"), h("span.clip.grow", agent.task), h("span.state", about));
  open.dataset.status = agent.status;
  return h("li", open, h("ul.tree", agent.agents.map(branch)));
}

on("tool.end", end);
on("status", ({ status }) => setAgents(status.agents));
