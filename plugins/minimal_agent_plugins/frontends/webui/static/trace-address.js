// The address of a run, a sub-agent, a call or a tool in the trace.

import { session } from "./api.js";

const PARAMETERS = { runId: "run", agentId: "agent", callId: "call", toolCallId: "tool" };

export const sessionLink = () => `#${encodeURIComponent(session.id)}`;

export function traceLink(target = {}) {
  const named = Object.entries(PARAMETERS).filter(([key]) => target[key] && !(key === "runId" && target.callId));
  const query = new URLSearchParams(named.map(([key, name]) => [name, target[key]]));
  return `${sessionLink()}/trace${named.length ? `?${query}` : ""}`;
}

/** What the page's address names, or null if it is not the trace's. */
export function addressed() {
  const found = location.hash.match(/^#[^/]+\/trace(?:\?(.*))?$/);
  const query = new URLSearchParams(found?.[1]);
  return found && Object.fromEntries(Object.entries(PARAMETERS).map(([key, name]) => [key, query.get(name)]));
}

/** The last of the rows that a target names. With no ids, that is the session's own last call. */
export function findRow(rows, { runId, agentId, callId, toolCallId }) {
  const last = (kind, ids) =>
    rows.findLast((row) => row.kind === kind && Object.entries(ids).every(([key, id]) => !id || row.target[key] === id));
  if (toolCallId) return last("tool", { agentId, runId, callId, toolCallId }) ?? last("tool", { agentId, callId, toolCallId });
  if (callId) return last("call", { agentId, callId });
  if (agentId) return last("agent", { agentId });
  if (runId) return last("run", { runId });
  return rows.findLast((row) => row.kind === "call" && !row.target.agentId) ?? rows.at(-1);
}
