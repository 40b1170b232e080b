// The server's rendering of markdown, and copying.

import { loadImage } from "./api.js";
import { h, rendered } from "./dom.js";
import { icon, iconButton } from "./icons.js";

const COPIED_MS = 1500;

export function prose(html) {
  const element = rendered("div.prose", html);
  for (const image of element.querySelectorAll("img[data-stored]")) loadImage(image, image.dataset.stored);
  for (const wide of element.querySelectorAll("pre > code, table, .formula")) wide.tabIndex = 0;
  for (const block of element.querySelectorAll("pre")) {
    const language = /^language-([\w+#.-]{1,30})$/.exec(block.lastChild?.className)?.[1];
    if (language) block.dataset.language = language;
    block.prepend(copyButton("Copy code", () => block.lastChild.textContent, ".quiet.copy"));
  }
  return element;
}

export function copyButton(label, text, classes) {
  const element = iconButton("copy", label, copy, classes);
  function show(name, title) {
    element.replaceChildren(icon(name));
    element.title = element.ariaLabel = title;
  }
  async function copy() {
    await writeClipboard(await text());
    element.focus();
    show("check", "Copied");
    setTimeout(show, COPIED_MS, "copy", label);
  }
  return element;
}

/** A page served over plain HTTP, other than on loopback, has no `navigator.clipboard`. */
export async function writeClipboard(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const field = document.body.appendChild(h("textarea.unseen", { value: text, readOnly: true }));
  field.select();
  const copied = document.execCommand("copy");
  field.remove();
  if (!copied) throw new Error("The browser did not allow copying.");
}
