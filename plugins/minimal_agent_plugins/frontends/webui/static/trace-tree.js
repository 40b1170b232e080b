// The trace's rows as a tree on a time axis. Only those in view are in the page.

import { fill, h } from "./dom.js";
import { badges, briefUsage, elapsed, failed, span } from "./trace-figures.js";

const ROW_PX = 34;
const SPARE_ROWS = 8;

export class Tree {
  rows = new Map();
  chosen = null;
  /** The server's clock, less the browser's. */
  skew = 0;
  #opened = new Map();
  #filter = null;
  #lines = [];
  #drawn = new Map();
  #canvas = h("div", { role: "none" });
  #onChoose;

  /** `onChoose(row, deliberate)`: moving over a row with the arrow keys is not deliberate. */
  constructor(onChoose) {
    this.#onChoose = onChoose;
    this.element = h("div.trace-tree", { role: "tree", ariaLabel: "Runs, calls and tools", tabIndex: 0 }, this.#canvas);
    this.element.onscroll = () => this.draw();
    this.element.onkeydown = (event) => this.#press(event);
    this.element.onclick = (event) => this.#click(event);
  }

  get now() {
    return Date.now() + this.skew;
  }

  get isEmpty() {
    return !this.#lines.length;
  }

  /** A reader who is at the end stays there. */
  update() {
    const { scrollTop, clientHeight, scrollHeight } = this.element;
    const wasAtEnd = this.#lines.length && scrollHeight - scrollTop - clientHeight < ROW_PX;
    this.#layOut();
    if (wasAtEnd) this.element.scrollTop = this.element.scrollHeight;
    this.draw();
  }

  /** Shows only the rows that hold these words, and with `failures` that went wrong, below their parents. */
  filter(text, failures, search) {
    const words = text.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = (row) => {
      const said = [row.name, row.about, row.status, row.error, row.labels].join(" ").toLowerCase();
      return words.every((word) => said.includes(word) || search.has(row, word)) && (!failures || failed(row) || row.labels?.some((label) => /retr/.test(label)));
    };
    this.#filter = words.length || failures ? matches : null;
    this.#layOut();
    this.element.scrollTop = 0;
    this.draw();
  }

  /** For when more is known of what the rows hold. */
  filterAgain() {
    this.#layOut();
    this.draw();
  }

  /** The rows from the top of the tree down to this one. */
  path(row) {
    return row ? [...this.path(this.rows.get(row.parent)), row] : [];
  }

  reveal(row, centred) {
    this.chosen = row?.key;
    for (const above of this.path(row).slice(0, centred ? undefined : -1)) this.#opened.set(above.key, true);
    this.#layOut();
    const top = this.#lines.findIndex((line) => line.row.key === this.chosen) * ROW_PX;
    const { scrollTop, clientHeight } = this.element;
    const nearest = Math.min(top, Math.max(scrollTop, top + ROW_PX - clientHeight));
    if (top >= 0 && nearest !== scrollTop) this.element.scrollTop = centred ? top - clientHeight / 2 : nearest;
    this.draw();
  }

  #layOut() {
    const below = Map.groupBy(this.rows.values(), (row) => row.parent);
    const kept = this.#filter && new Set([...this.rows.values()].filter(this.#filter).flatMap((row) => this.path(row)));
    const tops = below.get(null) ?? [];
    const lastRun = tops.findLast((row) => row.kind === "run");
    if (lastRun && !this.#opened.has(lastRun.key)) this.#opened.set(lastRun.key, true);
    this.#lines = [];
    const add = (siblings, depth, top) => {
      siblings.forEach((row, index) => {
        if (kept && !kept.has(row)) return;
        const children = below.get(row.key);
        const open = children && (Boolean(kept) || (this.#opened.get(row.key) ?? row.kind !== "run"));
        this.#lines.push({ row, depth, open, top: top ?? row, place: index + 1, among: siblings.length });
        if (open) add(children, depth + 1, top ?? row);
      });
    };
    add(tops, 0);
    this.#canvas.style.height = `${this.#lines.length * ROW_PX}px`;
  }

  /** Elements are kept from one drawing to the next, so that a click survives a live change. */
  draw() {
    const first = Math.floor(this.element.scrollTop / ROW_PX) - SPARE_ROWS;
    const last = first + Math.ceil(this.element.clientHeight / ROW_PX) + 2 * SPARE_ROWS;
    const drawn = new Map();
    this.#lines.forEach((line, index) => {
      const { key } = line.row;
      if ((index < first || index > last) && key !== this.chosen) return;
      const element = this.#drawn.get(key) ?? h("div.trace-row", { role: "treeitem", id: `trace-row-${key}` }, h("span.trace-fold"), h("span.trace-cells"));
      drawn.set(key, this.#drawLine(element, line, index));
    });
    for (const [key, element] of this.#drawn) if (!drawn.has(key)) element.remove();
    [...drawn.values()].forEach((element, index) => {
      const there = this.#canvas.children[index];
      if (there !== element) this.#canvas.insertBefore(element, there ?? null);
    });
    this.#drawn = drawn;
    if (drawn.has(this.chosen)) this.element.setAttribute("aria-activedescendant", drawn.get(this.chosen).id);
    else this.element.removeAttribute("aria-activedescendant");
  }

  #drawLine(element, { row, depth, open, top, place, among }, index) {
    Object.assign(element, { ariaLevel: depth + 1, ariaPosInSet: place, ariaSetSize: among, ariaExpanded: open ?? null });
    Object.assign(element, { ariaSelected: row.key === this.chosen, title: row.error ?? row.about });
    Object.assign(element.dataset, { key: row.key, kind: row.kind });
    element.style.top = `${index * ROW_PX}px`;
    element.style.setProperty("--depth", Math.min(depth, 8));
    fill(
      element.lastChild,
      h("span.trace-name", h("i.trace-mark"), h("b", row.name), badges(row), h("small.clip", row.about)),
      h("small.trace-usage.clip", briefUsage(row.totals)),
      row === top && open ? this.#ruler(row) : this.#bar(row, top),
      h("small.trace-time", span(elapsed(row, this.now))),
    );
    return element;
  }

  /** Each run has an axis of its own, since hours may pass between two. */
  #ruler(run) {
    const ticks = ["0", span(elapsed(run, this.now) / 2)];
    return h("span.trace-track.ruler", { ariaHidden: true }, ticks.map((text) => h("small", text)));
  }

  #bar(row, top) {
    const whole = Math.max(1, elapsed(top, this.now));
    const from = Math.min(1, Math.max(0, (row.start - top.start) / whole));
    const bar = h(failed(row) ? "i.failed" : "i");
    bar.style.left = `${100 * from}%`;
    bar.style.width = `${100 * Math.min(1 - from, elapsed(row, this.now) / whole)}%`;
    return h("span.trace-track", bar);
  }

  #fold(row, open) {
    this.#opened.set(row.key, open);
    this.#layOut();
    this.draw();
  }

  #click({ target }) {
    const line = this.#lines.find(({ row }) => row.key === target.closest(".trace-row")?.dataset.key);
    if (!line) return;
    if (target.matches(".trace-fold") && line.open != null) this.#fold(line.row, !line.open);
    else this.#onChoose(line.row, true);
  }

  #press(event) {
    const lines = this.#lines;
    if (!lines.length || event.altKey || event.ctrlKey || event.metaKey) return;
    const at = lines.findIndex(({ row }) => row.key === this.chosen);
    const { row, open } = lines[at] ?? lines[0];
    const go = (index) => this.#onChoose(lines[Math.min(lines.length - 1, Math.max(0, index))].row, false);
    const page = Math.floor(this.element.clientHeight / ROW_PX);
    const action = {
      ArrowDown: () => go(at + 1),
      ArrowUp: () => go(at - 1),
      PageDown: () => go(at + page),
      PageUp: () => go(at - page),
      Home: () => go(0),
      End: () => go(Infinity),
      ArrowRight: () => (open ? go(at + 1) : open === false && this.#fold(row, true)),
      ArrowLeft: () => (open ? this.#fold(row, false) : row.parent && this.#onChoose(this.rows.get(row.parent), false)),
      Enter: () => this.#onChoose(row, true),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}
