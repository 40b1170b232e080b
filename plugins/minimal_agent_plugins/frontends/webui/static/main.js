// Loads the page's modules, and starts it.

import * as composer from "./composer.js";
import * as questions from "./questions.js";
import * as queue from "./queue.js";
import { $, closePanel, toast } from "./dom.js";
import { routeTrace } from "./trace.js";
import { connect, ensureSession, route } from "./opening.js";
import { addPanelButtons } from "./plugin-panels.js";
import * as sidebar from "./sidebar.js";
import { on, state } from "./state.js";
import "./activity.js";
import "./status.js";
import "./theme.js";
import "./header.js";
import "./transcript.js";

// The composer
on("open", composer.load);
on("created", ({ id }) => composer.moveDraftTo(id));
on(["snapshot", "run.start", "idle", "question.open", "question.close"], composer.showPurpose);
on("snapshot", () => questions.reset(state.questions));
on("question.open", ({ question }) => questions.open(question));
on("question.close", ({ question_id }) => questions.close(question_id));
on("snapshot", () => queue.reset(state.queue));
on("queue", queue.change);
composer.start(ensureSession);

// The page
on("open", () => {
  closePanel();
  document.querySelector("dialog")?.close();
});
$("close-panel").onclick = closePanel;
$("skip").onclick = () => $("message").focus();
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.defaultPrevented || document.querySelector("dialog")) return;
  closePanel();
  sidebar.setOpen(false);
});
addEventListener("hashchange", route);
addEventListener("hashchange", routeTrace);
addEventListener("unhandledrejection", (event) => toast(event.reason.message));
document.addEventListener("visibilitychange", connect);
route();
routeTrace();
addPanelButtons();
