// What the session is doing, what keeps it from going on, and trying again.

import { UNREACHABLE, post, session } from "./api.js";
import { $, button, fill, h } from "./dom.js";
import { plainError } from "./format.js";
import { on, state } from "./state.js";

const SILENT_SECONDS = 15;
const doing = h("span.doing");
// Hidden from screen readers, which would read out each second.
const clock = h("span.clock", { ariaHidden: "true" });
const cause = h("small.cause");
const retry = button("Retry", tryAgain);
let retrying = false;
let timer;

async function tryAgain() {
  if (retrying) return;
  retrying = true;
  await post(session.api("/retry"), { stop: state.busy }).finally(() => (retrying = false));
}

const span = (seconds) => (seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`);

function describe({ busy, call, can_retry, trouble }) {
  if (trouble) return {};
  if (!busy) return { canRetry: can_retry };
  if (!call) return { text: "Working…" };
  const wait = Math.ceil((call.retryAt - Date.now()) / 1000);
  if (wait > 0) return { text: "Trying again", time: ` in ${span(wait)}`, error: call.error };
  const silent = Math.floor((Date.now() - call.heardAt) / 1000);
  if (silent >= SILENT_SECONDS) return { text: "The model has been silent", time: ` for ${span(silent)}`, canRetry: true };
  if (call.fallback) return { text: `Trying ${call.fallback} instead…`, error: call.error };
  return { text: call.error ? "Trying again…" : "Working…", error: call.error };
}

function write(element, text = "") {
  if (element.textContent !== text) element.textContent = text;
}

function show() {
  const { text, time, error, canRetry } = describe(state);
  document.body.classList.toggle("busy", state.busy);
  if (!canRetry && document.activeElement === retry) $("message").focus();
  if (!text && !canRetry) fill($("activity"));
  else if (!$("activity").firstChild) fill($("activity"), h("span", doing, clock), retry, cause);
  write(doing, text);
  write(clock, time);
  write(cause, plainError(error));
  doing.parentNode?.toggleAttribute("hidden", !text);
  retry.hidden = !canRetry;
  clearTimeout(timer);
  if (state.call) timer = setTimeout(show, 250);
}

on("*", show);
on(["snapshot", "connection", "session_halted"], () => {
  const text = state.trouble ?? state.halted;
  write($("banner"), text ?? "");
  $("banner").hidden = !text;
});
on("snapshot", () => {
  if ($("toast").textContent === UNREACHABLE) $("toast").hidden = true;
});
