// Messages that wait for the model.

import { remove, session } from "./api.js";
import { holdAgain, holdBack } from "./deliberate.js";
import { $, button, fill, h } from "./dom.js";

const rows = new Map();

export function reset(items) {
  rows.clear();
  fill($("queue"));
  items.forEach((item) => change({ op: "post", item }));
}

export function change({ op, item }) {
  rows.get(item.id)?.remove();
  rows.delete(item.id);
  holdAgain($("queue")); // the rows move
  if (op !== "post" || item.origin === "system") return;
  const label = !item.wake ? "Note" : item.origin === "user" ? "Queued" : `From ${item.origin}`;
  const takeBack = button("Remove", () => remove(session.api(`/queue/${item.id}`)), ".quiet");
  rows.set(item.id, $("queue").appendChild(h("li", h("small", label), h("span.clip.grow", item.text || "Attachment"), holdBack(takeBack))));
}
