// The branches that rewinds and edits have left, each of which can be checked out.

import { get, session } from "./api.js";
import { button, fill, h, openPanel } from "./dom.js";
import { joined, plural } from "./format.js";
import { checkOut } from "./rewind.js";
import { on } from "./state.js";

export async function showBranches() {
  const body = openPanel("Branches");
  const list = h("ul.branches");
  const older = button("Show older", () => load(oldest));
  let oldest;

  async function load(before) {
    const { branches, more } = await get(session.ui(`/branches${before ? `?before=${before}` : ""}`));
    oldest = branches.at(-1)?.number;
    fill(list, before && [...list.children], branches.map(row));
    older.hidden = !more;
    const about = oldest
      ? "Going back keeps what it leaves as a branch. So does checking one out, so nothing is lost."
      : "No branches yet. When you edit a message, regenerate a reply or rewind, what you leave is kept here.";
    if (!before) fill(body, h("p.muted", about), list, older);
  }

  const stop = on(["snapshot", "rewound"], () => (body.isConnected && session.id ? load() : stop()));
  await load();
}

function row(branch) {
  const { number, messages, files, interrupted, prompt, reply } = branch;
  const holds = messages == null ? "files only" : plural(messages, "message") + (files ? ", with the files" : "");
  const go = Object.assign(button("Check out", () => checkOut(branch)), { ariaLabel: `Check out branch ${number}` });
  return h(
    "li",
    h(
      "div.grow",
      h("small", joined(`Branch ${number}`, holds), " ", interrupted && h("span.badge.warn", "interrupted")),
      h("b.clip", prompt || (messages === 0 && "An empty conversation")),
      h("span.clip.muted", reply),
    ),
    go,
  );
}
