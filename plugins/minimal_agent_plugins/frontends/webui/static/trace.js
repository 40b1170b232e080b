// The open session's trace: its totals, its tree and the chosen row, following live.

import { followStream, session } from "./api.js";
import { $, closePanel, fill, h, openPanel } from "./dom.js";
import { on } from "./state.js";
import { addressed, findRow, sessionLink, traceLink } from "./trace-address.js";
import { Chosen } from "./trace-chosen.js";
import { countFigures, elapsed, figures, span, usageFigures } from "./trace-figures.js";
import { Search } from "./trace-search.js";
import { Tree } from "./trace-tree.js";

const TICK_MS = 250;
const SETTLE_MS = 120;
let view;

on(["open", "created"], () => ($("open-inspector").disabled = !session.id));
$("open-inspector").onclick = () => openTrace();

/** `target` may have a `runId`, an `agentId`, a `callId` and a `toolCallId`. */
export function openTrace(target = {}) {
  if (!view?.isShown || view.sessionId !== session.id) {
    view?.stop();
    view = new TraceView();
  }
  view.seek(target);
}

/** Opens or closes the trace, as the address says. */
export function routeTrace() {
  const target = addressed();
  if (target) openTrace(target);
  else if (view?.isShown) closePanel();
}

class TraceView {
  sessionId = session.id;
  #tree = new Tree((row, deliberate) => this.#choose(row, deliberate));
  #chosen = new Chosen(() => this.#back());
  #search = new Search(() => {
    this.#tree.filterAgain();
    this.#showNote();
  });
  #words;
  #totals = h("div.trace-totals");
  #note = h("p.trace-note.muted", { role: "status" }, "Loading…");
  #stopped = new AbortController();
  #resizing = new ResizeObserver(() => (this.isShown ? this.#tree.draw() : this.#closed()));
  #ticker = setInterval(() => this.#tick(), TICK_MS);
  /** What was asked for, until it has a row. */
  #sought;
  #isLoaded = false;
  #sums;
  #element;
  #unfollow;
  #settling;

  constructor() {
    const filter = () => {
      this.#search.ask(words.value);
      this.#tree.filter(words.value, failures.checked, this.#search);
      this.#showNote();
    };
    const words = h("input.grow", { type: "search", maxLength: 200, placeholder: "Find a name or any text", ariaLabel: "Find in the trace", oninput: filter });
    this.#words = words;
    const failures = h("input", { type: "checkbox", onchange: filter });
    const list = h("div.trace-list", this.#totals, h("div.trace-filter", words, h("label", failures, "Failures")), this.#note, this.#tree.element);
    this.#element = h("div.trace", list, this.#chosen.element);
    fill(openPanel("Trace", { wide: true }), this.#element).classList.add("trace-frame");
    this.#tree.element.focus();
    // Whatever closes or replaces the panel leaves it no size.
    this.#resizing.observe(this.#element);
    document.addEventListener("visibilitychange", () => this.#connect(), { signal: this.#stopped.signal });
    this.#connect();
  }

  get isShown() {
    return !this.#stopped.signal.aborted && this.#element.getClientRects().length > 0;
  }

  stop() {
    this.#stopped.abort();
    this.#resizing.disconnect();
    this.#unfollow?.();
    clearInterval(this.#ticker);
    clearTimeout(this.#settling);
  }

  seek(target) {
    this.#sought = target;
    this.#address(target);
    if (this.#isLoaded) this.#find();
  }

  #closed() {
    this.stop();
    if (session.id === this.sessionId && addressed()) history.replaceState(null, "", sessionLink());
  }

  // A browser allows six connections to a server, so a hidden tab gives its own up.
  #connect() {
    this.#unfollow?.();
    const onTrouble = (trouble) => (this.#note.textContent = trouble);
    this.#unfollow = document.hidden ? null : followStream(session.ui("/trace"), (page) => this.#apply(page), onTrouble);
  }

  #apply({ rows, more, totals, now }) {
    for (const row of rows) this.#tree.rows.set(row.key, row);
    if (more) return;
    this.#isLoaded = true;
    this.#tree.skew = now - Date.now();
    this.#tree.update();
    this.#search.ask(this.#words.value);
    this.#showNote();
    this.#sums = totals;
    this.#showTotals();
    if (this.#sought) this.#find();
    else this.#showChosen();
  }

  #showTotals() {
    const runs = [...this.#tree.rows.values()].filter((row) => row.kind === "run");
    const time = runs.reduce((sum, run) => sum + elapsed(run, this.#tree.now), 0);
    fill(this.#totals, runs.length > 0 && figures([["Time", span(time)], ...countFigures(this.#sums), ...usageFigures(this.#sums)]));
  }

  #showNote() {
    const whyEmpty = !this.#tree.rows.size ? "Nothing has run yet." : this.#search.isBusy ? "Searching…" : "Nothing matches.";
    this.#note.textContent = this.#search.error ?? (this.#tree.isEmpty ? whyEmpty : "");
  }

  #find() {
    const target = this.#sought;
    const row = findRow([...this.#tree.rows.values()], target);
    const isNamed = Object.values(target).some(Boolean);
    if (row) this.#sought = null;
    this.#tree.chosen = row?.key;
    this.#element.classList.toggle("detailed", Boolean(target.callId || target.toolCallId));
    if (row) this.#showChosen();
    else if (isNamed) this.#chosen.showUnlisted(target);
    this.#tree.reveal(row, true); // last, since the detail takes room from the tree
  }

  #choose(row, deliberate) {
    this.#sought = null;
    this.#tree.reveal(row, false);
    const settle = () => {
      this.#address(row.target);
      this.#showChosen();
    };
    // A held arrow key must not load every row that it passes.
    clearTimeout(this.#settling);
    if (!deliberate) return void (this.#settling = setTimeout(settle, SETTLE_MS));
    settle();
    this.#element.classList.add("detailed");
    if (!this.#tree.element.getClientRects().length) this.#chosen.element.focus();
  }

  #back() {
    this.#element.classList.remove("detailed");
    this.#tree.reveal(this.#tree.rows.get(this.#tree.chosen), true);
    this.#tree.element.focus();
  }

  #address(target) {
    if (session.id === this.sessionId) history.replaceState(null, "", traceLink(target));
  }

  #showChosen() {
    const row = this.#tree.rows.get(this.#tree.chosen);
    if (row) this.#chosen.show(this.#tree.path(row), this.#tree.now);
  }

  #tick() {
    if (!this.isShown) return this.#closed();
    if (![...this.#tree.rows.values()].some((row) => !row.end)) return;
    this.#tree.draw();
    this.#showTotals();
    if (!this.#tree.rows.get(this.#tree.chosen)?.end) this.#showChosen();
  }
}
