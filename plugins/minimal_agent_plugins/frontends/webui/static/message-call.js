// From a reply in the conversation to the call that wrote it.

import { get, session } from "./api.js";
import { showCall } from "./detail.js";
import { fill, h, openPanel } from "./dom.js";
import { openTrace } from "./trace.js";

/** A fork's trace does not have the calls that it inherited, so one of those is shown alone. */
export async function inspectMessage(line) {
  const from = session.id;
  const { session_id: sessionId, call_id: callId, run_id: runId } = await get(session.ui(`/messages/${line}/call`));
  if (session.id !== from) return;
  if (sessionId === from) return openTrace({ runId, callId });
  const link = h("a", { href: `#${encodeURIComponent(sessionId)}/trace?${new URLSearchParams({ call: callId })}` }, "the original session");
  const view = h("div");
  fill(openPanel("Inherited call"), h("p.muted", "This call was made before the fork, in ", link, "."), view);
  await showCall(view, { sessionId, callId });
}
