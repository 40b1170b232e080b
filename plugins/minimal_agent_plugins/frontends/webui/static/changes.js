// How the workspace's files have changed in this session: what `/diff` says.

import { post, session } from "./api.js";
import { fill, h, openPanel, rendered } from "./dom.js";
import { on } from "./state.js";

const LINE_KINDS = { "+": ".added", "-": ".removed", "@": ".hunk" };

export async function showChanges() {
  const body = openPanel("Changes", { wide: true });
  const spans = [h("option", { value: "" }, "Whole session"), h("option", { value: "turn" }, "Last turn")];
  const span = h("select", { ariaLabel: "Changes of", onchange: load }, spans);
  const path = h("input.grow", { type: "search", placeholder: "A file or folder", ariaLabel: "Only this file or folder", onchange: load });
  const result = h("div.changes", h("p.muted", "Comparing…"));
  let asked = 0;

  async function load() {
    const mine = ++asked;
    // With its `@`, a folder named "turn" is taken for a path.
    const line = `/diff ${span.value} ${path.value.trim() && `@${path.value.trim()}`}`;
    const shown = await read(line).catch((error) => h("p.bad", error.message));
    if (mine === asked) fill(result, shown);
  }

  fill(body, h("div.row.changes-filter", span, path), result);
  const stop = on(["idle", "rewound"], () => (body.isConnected ? load() : stop()));
  await load();
}

async function read(line) {
  const { text } = await post(session.api("/commands"), { line });
  const shown = rendered("div", (await post("ui/markdown", { text })).html);
  for (const block of shown.querySelectorAll("pre")) {
    const lines = block.textContent.replace(/\n$/, "").split("\n");
    fill(block, lines.map((each) => h(`span.line${LINE_KINDS[each[0]] ?? ""}`, `${each}\n`)));
  }
  return shown;
}
