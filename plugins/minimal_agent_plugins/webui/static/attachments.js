// Files for the next message: chosen, pasted or dropped.

import { $, fill, h } from "./dom.js";

const MAX_FILES = 10;
const MAX_BYTES = 16e6;
export const attached = [];

export function attach(data, name) {
  const size = attached.reduce((sum, each) => sum + each.data.length, data.length) * 0.75;
  if (attached.length === MAX_FILES || size > MAX_BYTES) throw new Error("A message takes 10 files, of 16 MB in all.");
  attached.push({ data, name, mime_type: data.slice(5, data.indexOf(";")) });
  show();
}

export function detach(items) {
  attached.splice(0, Infinity, ...attached.filter((each) => !items.includes(each)));
  show();
}

function show() {
  const chip = (each) =>
    h(
      "span.chip",
      each.mime_type.startsWith("image/") && h("img", { src: each.data, alt: "" }),
      h("span.clip", each.name),
      h("button.quiet", { type: "button", ariaLabel: `Remove ${each.name}`, onclick: () => detach([each]) }, "×"),
    );
  fill($("attachments"), attached.map(chip));
}

async function read(files) {
  for (const file of [...files]) {
    if (!$("files").accept.split(",").includes(file.type)) throw new Error(`${file.name} is not a PNG, JPEG, GIF, WebP or PDF file.`);
    if (file.size > MAX_BYTES) throw new Error(`${file.name} is over the limit of 16 MB.`);
    const reader = new FileReader();
    await new Promise((resolve, reject) => {
      reader.onload = resolve;
      reader.onerror = () => reject(reader.error);
      reader.readAsDataURL(file);
    });
    attach(reader.result, file.name);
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
