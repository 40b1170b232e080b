// Light, dark, or as the system has it.

import { $, fill } from "./dom.js";
import { icon } from "./icons.js";

const THEMES = ["system", "light", "dark"];

function use(theme) {
  document.documentElement.dataset.theme = localStorage.theme = theme;
  fill($("theme"), icon("theme"), `Theme: ${theme}`);
}

$("theme").onclick = () => use(THEMES[(THEMES.indexOf(localStorage.theme) + 1) % THEMES.length]);
use(localStorage.theme ?? "system");
