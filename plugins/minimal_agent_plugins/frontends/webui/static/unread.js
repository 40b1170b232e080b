// Which sessions have worked since this browser last showed them at rest.

import { session } from "./api.js";
import { state } from "./state.js";

const KEY = `minimal_agent_unread:${location.pathname}`;
const KEPT = 200;
const load = () => new Set(JSON.parse(localStorage.getItem(KEY)));
let ids = load();

function change(edit) {
  ids = load(); // another tab may have changed them
  edit();
  localStorage.setItem(KEY, JSON.stringify([...ids].slice(-KEPT)));
}

export const has = (id) => ids.has(id);
export const watch = (id) => change(() => ids.add(id));

export function note(rows) {
  change(() => {
    for (const { session_id: id, busy } of rows) {
      if (busy) ids.add(id);
      else if (id === session.id && !state.busy && !document.hidden) ids.delete(id);
    }
  });
}
