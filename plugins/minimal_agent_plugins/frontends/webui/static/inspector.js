// A run's timeline, and for each call exactly what the model was sent.

import { get, session } from "./api.js";
import { showCall } from "./detail.js";
import { button, fill, h, openPanel } from "./dom.js";
import { count, duration, joined, plural, usd, when } from "./format.js";

/** The latest run, unless one is named. `agent` is a sub-agent. */
export async function inspect({ runId, agent } = {}) {
  const { runs } = await get(session.api(agent ? `/agents/${agent.agent_id}/runs` : "/runs"));
  const body = openPanel(agent ? "Sub-agent" : "Inspector");
  if (!runs.length) return fill(body, h("p.muted", "Nothing has run yet."));
  const read = (path) => get(session.ui(`${path}?agent_id=${agent?.agent_id ?? ""}`));
  const label = (run, at) => joined(`Run ${at + 1}`, when(run.started_at), run.status, plural(run.calls, "call"));
  const choice = h("select", { ariaLabel: "Run" }, runs.map((run, at) => h("option", { value: run.run_id }, label(run, at))));
  choice.value = runId ?? runs.at(-1).run_id;
  choice.onchange = async () => {
    const view = h("div");
    body.lastChild.replaceWith(view);
    showRun(view, await read(`/runs/${encodeURIComponent(choice.value)}`), agent?.agent_id);
  };
  fill(body, agent && h("p.plain", agent.task), choice, h("div"));
  await choice.onchange();
}

function showRun(view, { calls, reason }, agentId) {
  const longest = Math.max(1, ...calls.flatMap((call) => [call.latency_ms, ...call.tool_executions.map((each) => each.duration_ms)]));
  const bar = (name, about, ms, kind) => {
    const line = h(`i.${kind}`);
    line.style.width = `${(100 * ms) / longest}%`;
    return h("span.step", h(kind === "model" ? "b.clip" : "code.clip", name), h("small.clip", about), h("span.track", line), h("small", duration(ms)));
  };
  const rows = calls.map((call, at) => {
    const { usage } = call;
    const tokens = usage && `${count(usage.prompt_tokens)} in, ${count(usage.completion_tokens)} out`;
    return button(
      [
        bar(`Call ${at + 1}`, joined(tokens, usage?.cost_usd != null && usd(usage.cost_usd)), call.latency_ms, "model"),
        call.tool_executions.map((each) => bar(each.name, each.status ?? "not ended", each.duration_ms, "work")),
      ],
      () => choose(at),
    );
  });
  async function choose(at) {
    const detail = h("div");
    view.lastChild.replaceWith(detail);
    rows.forEach((row, index) => (row.ariaPressed = index === at));
    await showCall(detail, { callId: calls[at].call_id, agentId });
  }
  fill(view, reason && !calls.at(-1)?.errors.includes(reason) && h("p.bad", reason), h("div.timeline", rows), h("p.muted", "This run called no model."));
  if (calls.length) choose(calls.length - 1);
}
