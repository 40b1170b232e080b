// What the views of a call, a tool and a try have in common.

import { session } from "./api.js";
import { button, fill, h } from "./dom.js";
import { count, duration, joined, plural, usd } from "./format.js";

const SHOWN_CHARACTERS = 20_000;

/** The address of something in a session's record, or in a sub-agent's. */
export function address({ sessionId, agentId }, path, query = {}) {
  const parameters = new URLSearchParams({ agent_id: agentId ?? "", ...query });
  return `ui/sessions/${encodeURIComponent(sessionId ?? session.id)}${path}?${parameters}`;
}

export const callAddress = (target, path = "", query = {}) => address(target, `/calls/${encodeURIComponent(target.callId)}${path}`, query);

export const pretty = (value) => JSON.stringify(value, null, 2);

/** A text that is a JSON object or list, laid out. Its numbers keep their digits. */
export function indented(text) {
  if (!/^\s*[[{]/.test(text)) return text;
  try {
    return pretty(JSON.parse(text, (_, value, context) => (typeof value === "number" ? JSON.rawJSON(context.source) : value)));
  } catch {
    return text;
  }
}

export const problem = (text) => h("p.bad.plain", { role: "alert" }, text);

/** Fills `view` with what `make` gives, or with its error. Of two loads, the later one stays. */
export async function load(view, make) {
  const part = h("div", h("p.muted", "Loading…"));
  fill(view, part);
  fill(part, await make().catch((error) => problem(error.message)));
}

/** A long text opens on request, since laying it out would stall the page. */
export function textBlock(text) {
  const block = h("pre", text.slice(0, SHOWN_CHARACTERS));
  if (text.length <= SHOWN_CHARACTERS) return block;
  const more = button(`Show all ${text.length.toLocaleString("en")} characters`, showAll, ".quiet");
  function showAll() {
    Object.assign(block, { textContent: text, tabIndex: -1 }).focus({ preventScroll: true });
    more.remove();
  }
  return [block, more];
}

export function entry(name, text, { open = true, mark } = {}) {
  const summary = h("summary", h("b", name), mark && h("span.badge.good", mark), h("small", plural(text.length, "character")));
  return h("details.entry", { open }, summary, textBlock(text));
}

export function messageText({ text, reasoning, media, calls }) {
  const asked = calls.map((call) => `${call.name} ${pretty(call.arguments)}`);
  return [reasoning && `(reasoning) ${reasoning}`, text, ...media.map((kind) => `(${kind})`), ...asked].filter(Boolean).join("\n");
}

export function usageLine({ usage, latency_ms }) {
  if (!usage) return duration(latency_ms);
  return joined(
    `${count(usage.prompt_tokens)} in${usage.cached_tokens ? ` (${count(usage.cached_tokens)} cached)` : ""}`,
    `${count(usage.completion_tokens)} out`,
    usage.cost_usd != null && usd(usage.cost_usd),
    usage.estimated && "estimated",
    duration(latency_ms),
  );
}

export function download(filename, data) {
  const link = h("a", { download: filename, href: URL.createObjectURL(new Blob([data])) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
