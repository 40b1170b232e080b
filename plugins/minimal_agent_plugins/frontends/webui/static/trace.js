// The trace of the open session, and its address.

import { session } from "./api.js";
import { inspect } from "./inspector.js";

const PARAMETERS = { runId: "run", agentId: "agent", callId: "call", toolCallId: "tool" };

export function traceLink(target = {}) {
  const named = Object.entries(PARAMETERS).filter(([key]) => target[key]);
  const query = new URLSearchParams(named.map(([key, name]) => [name, target[key]]));
  return `#${encodeURIComponent(session.id)}/trace${named.length ? `?${query}` : ""}`;
}

export const openTrace = ({ runId, agentId } = {}) => inspect({ runId, agent: agentId && { agent_id: agentId } });

export function routeTrace() {
  if (location.hash.includes("/trace")) openTrace();
}
