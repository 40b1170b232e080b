// The chosen row of the trace: its heading and figures, above a call's or a tool's detail.

import { showCall, showTool } from "./detail.js";
import { button, fill, h } from "./dom.js";
import { joined } from "./format.js";
import { iconButton } from "./icons.js";
import { writeClipboard } from "./prose.js";
import { traceLink } from "./trace-address.js";
import { badges, countFigures, elapsed, figures, span, usageFigures } from "./trace-figures.js";

export class Chosen {
  #path = h("small.clip");
  #name = h("h3");
  #figures = h("div");
  #body = h("div");
  #copy = button("Copy link", () => this.#copyLink(), ".quiet");
  #target;
  #shown;

  constructor(onBack) {
    const head = h("div.trace-heading", iconButton("left", "Back to the trace", onBack, ".quiet.trace-back"), h("div.grow", this.#path, this.#name), this.#copy);
    this.element = h("section.trace-chosen", { ariaLabel: "Detail", tabIndex: 0, hidden: true }, head, this.#figures, this.#body);
  }

  /** `path` ends with the row. The detail is loaded again only when the row, or its status, is another. */
  show(path, now) {
    const row = path.at(-1);
    const isGroup = row.kind === "run" || row.kind === "agent";
    const started = new Date(row.start).toLocaleTimeString();
    const pairs = [["Started", started], ["Took", span(elapsed(row, now))], ...(isGroup ? countFigures(row.totals) : []), ...usageFigures(row.totals)];
    const above = path.slice(0, -1).map((each) => each.name);
    this.#head(row.target, joined(above.join(" › "), row.kind === "call" && row.about), row.name, badges(row));
    fill(this.#figures, figures(pairs));
    const view = this.#freshBody(`${row.key} ${row.status} ${row.labels}`);
    if (!view) return;
    if (isGroup) fill(view, row.error && h("p.bad.plain", row.error), row.about && [h("h4", row.kind === "run" ? "Prompt" : "Task"), h("p.plain", row.about)]);
    else (row.kind === "call" ? showCall : showTool)(view, { ...row.target, row });
  }

  /** What has no row may be from before this session was forked, which the detail can find. */
  showUnlisted(target) {
    const name = target.toolCallId ? "Tool call" : target.callId ? "Call" : "Not found";
    this.#head(target, "Not in this session's trace", name);
    fill(this.#figures);
    const view = this.#freshBody(traceLink(target));
    if (view && (target.toolCallId || target.callId)) (target.toolCallId ? showTool : showCall)(view, target);
  }

  #head(target, path, ...name) {
    this.element.hidden = false;
    this.#target = target;
    this.#path.textContent = path;
    fill(this.#name, name);
  }

  #freshBody(identity) {
    if (identity === this.#shown) return null;
    this.#shown = identity;
    this.#copy.textContent = "Copy link";
    this.element.scrollTop = 0;
    return fill(this.#body, h("div")).firstChild;
  }

  async #copyLink() {
    await writeClipboard(new URL(traceLink(this.#target), location.href).href);
    this.#copy.focus();
    this.#copy.textContent = "Copied";
  }
}
