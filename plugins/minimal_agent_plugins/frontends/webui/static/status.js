// The line under the message box: model, cost against each cap, and context use.

import { get, session } from "./api.js";
import { $, fill, h } from "./dom.js";
import { count, usd } from "./format.js";
import { apply, on } from "./state.js";

let loading = false;
let stale = false;

on("open", () => fill($("status")));
on(["snapshot", "run.start", "call.response", "agent.spawn", "agent.end", "idle"], refresh);
on("status", ({ status }) => show(status));

/** One request at a time, however fast events come. */
export async function refresh() {
  stale = true;
  if (loading) return;
  loading = true;
  while (stale && session.id) {
    stale = false;
    const id = session.id;
    const status = await get(session.ui("/status")).catch((error) => error);
    if (id !== session.id) continue;
    if (!(status instanceof Error)) apply({ type: "status", status });
    else if (status.status) fill($("status"), status.message); // the banner tells of a lost connection
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
  loading = false;
}

function gauge(text, value, max) {
  return h("span", max > 0 && h("meter", { max, value, high: max * 0.8, optimum: 0, ariaLabel: text }), text);
}

const unsure = (amount, format) => (amount ? ` (${format(amount)} unconfirmed)` : "");

function spending(usage) {
  if (usage.cost_usd == null) return `${count(usage.total_tokens)} tokens${unsure(usage.unconfirmed_tokens, count)}, price unknown`;
  return `${usd(usage.cost_usd)} spent${unsure(usage.unconfirmed_usd, usd)}`;
}

function cached({ cached_tokens, prompt_tokens }) {
  const title = `${cached_tokens.toLocaleString()} of ${prompt_tokens.toLocaleString()} input tokens were read from the provider's cache`;
  return h("span", { title }, `${Math.round((100 * cached_tokens) / prompt_tokens)}% cached`);
}

function show({ model, usage, caps, context }) {
  const cap = ({ key, unit, spent, cap, unconfirmed }) => {
    const name = key.split(".").pop().replace(/_(usd|tokens)$/, "").replaceAll("_", " ");
    const text = unit === "usd" ? `${usd(spent)} of ${usd(cap)} ${name}` : `${count(spent)} of ${count(cap)} ${name} tokens`;
    return gauge(text + unsure(unconfirmed, unit === "usd" ? usd : count), spent, cap);
  };
  const filled = context?.window ? `${Math.round((100 * context.tokens) / context.window)}% of context` : `${count(context?.tokens)} in context`;
  fill(
    $("status"),
    h("span.grow", model),
    usage && h("span", spending(usage)),
    usage?.cached_tokens > 0 && cached(usage),
    caps.map(cap),
    context && gauge(filled, context.tokens, context.window),
  );
}
