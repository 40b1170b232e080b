// Which session is open, and the connection to its feed.

import { followStream, session } from "./api.js";
import { createAsChosen } from "./choices.js";
import { apply, open } from "./state.js";

let unfollow, creating;

// A browser allows six connections to a server, so a hidden tab gives its own up.
export function connect() {
  unfollow?.();
  const onTrouble = (trouble) => apply({ type: "connection", trouble });
  unfollow = session.id && !document.hidden ? followStream(session.ui("/changes"), apply, onTrouble) : null;
}

export function route() {
  const id = decodeURIComponent(location.hash.slice(1).split("/")[0]) || null;
  if (id && id === session.id) return; // only the place in it has changed
  session.id = id;
  open();
  connect();
}

/** A session is made when it is first needed, so that looking at the page leaves none behind. */
export async function ensureSession() {
  return session.id ?? (creating ??= createSession().finally(() => (creating = null)));
}

async function createSession() {
  const id = await createAsChosen();
  // Another may have been opened meanwhile.
  if (!session.id) {
    session.id = id;
    history.replaceState(null, "", `#${id}`);
    connect();
  }
  apply({ type: "created", id });
  return id;
}
