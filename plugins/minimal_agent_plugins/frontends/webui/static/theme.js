// Light, dark, or as the system has it.

import { $ } from "./dom.js";

const THEMES = ["system", "light", "dark"];

function use(theme) {
  document.documentElement.dataset.theme = localStorage.theme = theme;
  $("theme").textContent = `Theme: ${theme}`;
}

$("theme").onclick = () => use(THEMES[(THEMES.indexOf(localStorage.theme) + 1) % THEMES.length]);
use(localStorage.theme ?? "system");
