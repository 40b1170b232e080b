// Regenerating a reply and editing a sent message. Both keep what was there as a branch.

import { post, session } from "./api.js";
import { holdBack } from "./deliberate.js";
import { $, button, dialog, h } from "./dom.js";
import { fileChanges } from "./rewind.js";
import { on } from "./state.js";

let sending = false;
let editing = null;

on("open", () => (editing = null));

/** Sends run `run`'s message again, with `text` if there is one. Resolves to whether it was sent. */
export async function resend(run, text) {
  if (sending) return false;
  sending = true;
  const url = session.ui("/resend");
  try {
    let answer = await post(url, { run, text });
    if (!answer.sent) {
      const choice = await askAboutFiles(answer);
      if (!choice) return false;
      answer = await post(url, { run, text, ...choice });
    }
    $("message").focus();
    return answer.sent;
  } finally {
    sending = false;
  }
}

function askAboutFiles({ plan_id, rows, notes }) {
  return new Promise((resolve) => {
    const choose = (choice) => () => {
      resolve(choice);
      box.close();
    };
    const plan = h(
      "div.plan",
      h("p", "The present conversation is kept as a branch. You can keep the files as they are, or put them back:"),
      fileChanges(rows, notes),
    );
    const restore = button("Put files back", choose({ plan_id }), ".primary");
    const box = dialog("Files have changed since this message", plan, restore);
    restore.before(holdBack(button("Keep files", choose({ keep_files: true }))));
    box.addEventListener("close", () => resolve(null));
  });
}

/** Puts an editor in place of the text of the message `article`. */
export function edit(article, run, text) {
  editing?.form.remove();
  const field = h("textarea", { ariaLabel: "Edited text", value: text, dir: "auto", rows: 3 });
  const send = h("button.primary", "Save and send");
  const hint = h("small.grow", "What follows is kept as a branch.");
  const form = h("form.editor", field, h("div.row.end", hint, h("div.row", button("Cancel", cancel), send)));
  editing = { line: article.dataset.line, form };

  function cancel() {
    const opener = form.parentElement.querySelector(".edit");
    editing = null;
    form.remove();
    opener?.focus();
  }
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (!(await resend(run, field.value))) return;
    editing = null;
    form.remove();
  };
  form.onkeydown = (event) => {
    if (event.isComposing) return;
    const sends = event.key === "Enter" && event.target === field && !event.shiftKey && matchMedia("(pointer: fine)").matches;
    if (!sends && event.key !== "Escape") return;
    event.preventDefault();
    if (sends) form.requestSubmit();
    else cancel();
  };
  article.append(form);
  field.focus();
}

/** The transcript is drawn anew when a tab comes back, and what was typed must outlast that. */
export function restoreEditor(article) {
  if (editing?.line === article.dataset.line) article.append(editing.form);
}
