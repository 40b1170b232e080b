// The agent, model and mode: the open session's, or those that the next one will start with.
// A model or a mode is set by its slash command, so the pickers can do nothing that typing could not.

import { get, post, remove, session } from "./api.js";
import { apply, on } from "./state.js";

/** What was picked on the welcome screen, as `{ value, label }` by kind. */
let picked = {};
let asked = 0;

on("open", () => session.id && (picked = {}));
on(["snapshot", "created", "idle"], load);
on("tool.end", ({ name }) => name === "present_plan" && load()); // an approved plan changes the mode
document.addEventListener("command", load);

async function load() {
  const mine = ++asked;
  const query = picked.agent ? `?agent=${encodeURIComponent(picked.agent.value)}` : "";
  // The banner tells of a session that cannot be reached.
  const choices = await get(session.id ? session.ui("/choices") : `ui/welcome/choices${query}`).catch(() => null);
  if (mine !== asked || !choices) return;
  if (!session.id) for (const [kind, { label }] of Object.entries(picked)) choices[kind].current = label;
  apply({ type: "choices", choices });
}

const run = (id, kind, value) => post(session.api("/commands", id), { line: `/${kind} ${value}` });

/** A session keeps its agent, so another one leads to the welcome screen. */
export async function choose(kind, option) {
  if (kind === "agent") {
    picked = { agent: option };
    if (session.id) location.hash = "";
  } else if (session.id) await run(session.id, kind, option.value);
  else picked[kind] = option;
  document.dispatchEvent(new Event("command"));
}

/** Gives the new session's id. */
export async function createAsChosen() {
  const id = await create();
  picked = {};
  return id;
}

/** Asks the open session. On the welcome screen, it asks one that lasts only as long as the question. */
export async function lookAtSession(ask) {
  if (session.id) return ask(session.id);
  const id = await create();
  return ask(id).finally(() => remove(session.api("", id)));
}

/** If a choice is refused, no session is left for a message to go to. */
async function create() {
  const { agent, ...rest } = picked;
  const { session_id: id } = await post("api/sessions", { agent: agent?.value ?? null });
  try {
    for (const [kind, { value }] of Object.entries(rest)) await run(id, kind, value);
  } catch (error) {
    await remove(session.api("", id));
    throw error;
  }
  return id;
}
