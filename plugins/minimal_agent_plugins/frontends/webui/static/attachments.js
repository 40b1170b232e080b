// Files for the next message: chosen, pasted or dropped.

import { session } from "./api.js";
import { $, fill, h } from "./dom.js";

const MAX_FILES = 10;
const MAX_BYTES = 16e6;
// By session, with null for the one that is not made yet. They are too large for the browser's storage.
const drafts = new Map();

/** The files of the open session's draft. Keep the list across an `await`, as another session may be open by then. */
export function draftFiles(id = session.id) {
  if (!drafts.has(id)) drafts.set(id, []);
  return drafts.get(id);
}

/** The welcome screen's files go to the session that was made from it. */
export function moveFilesTo(id) {
  if (drafts.has(null)) drafts.set(id, drafts.get(null));
  drafts.delete(null);
}

export function attach(files, data, name) {
  const size = files.reduce((sum, each) => sum + each.data.length, data.length) * 0.75;
  if (files.length >= MAX_FILES || size > MAX_BYTES) throw new Error("A message takes 10 files, of 16 MB in all.");
  files.push({ data, name, mime_type: data.slice(5, data.indexOf(";")) });
  showFiles();
}

function detach(file) {
  draftFiles().splice(draftFiles().indexOf(file), 1);
  showFiles();
}

export function showFiles() {
  const chip = (each) =>
    h(
      "span.chip",
      each.mime_type.startsWith("image/") && h("img", { src: each.data, alt: "" }),
      h("span.clip", each.name),
      h("button.quiet", { type: "button", ariaLabel: `Remove ${each.name}`, onclick: (event) => event.detail < 2 && detach(each) }, "×"),
    );
  fill($("attachments"), draftFiles().map(chip));
}

async function read(files) {
  const draft = draftFiles();
  for (const file of [...files]) {
    if (!$("files").accept.split(",").includes(file.type)) throw new Error(`${file.name} is not a PNG, JPEG, GIF, WebP or PDF file.`);
    if (file.size > MAX_BYTES) throw new Error(`${file.name} is over the limit of 16 MB.`);
    const reader = new FileReader();
    await new Promise((resolve, reject) => {
      reader.onload = resolve;
      reader.onerror = () => reject(reader.error);
      reader.readAsDataURL(file);
    });
    attach(draft, reader.result, file.name);
  }
}

$("attach").onclick = () => $("files").click();
$("files").onchange = () => read($("files").files).finally(() => ($("files").value = ""));
// Office programs copy a picture of the text along with the text.
$("message").onpaste = ({ clipboardData }) => void (clipboardData.types.includes("text/plain") || read(clipboardData.files));
addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  read(event.dataTransfer.files);
});
