// What the session is doing, and what keeps it from going on.

import { $ } from "./dom.js";
import { on, state } from "./state.js";

function show(doing = "Working…") {
  document.body.classList.toggle("busy", state.busy);
  $("activity").textContent = state.busy ? doing : "";
}

on(["snapshot", "run.start", "call.response", "idle"], () => show());
on("call.failed", ({ error, retry_in, fallback }) => {
  if (fallback) show(`Trying ${fallback} instead. ${error}`);
  else if (retry_in != null) show(`Trying again in ${Math.ceil(retry_in)} s. ${error}`);
});
on(["snapshot", "connection", "session_halted"], () => {
  const text = state.trouble ?? state.halted;
  Object.assign($("banner"), { textContent: text ?? "", hidden: !text });
});
