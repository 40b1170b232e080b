// Files for the next message: chosen, pasted or dropped.

import { session } from "./api.js";
import { $, fill, h, toast } from "./dom.js";
import { fileChip } from "./file-chip.js";
import { icon, iconButton } from "./icons.js";
import { read, readText } from "./text-files.js";

const MEDIA = ["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"];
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

export function attach(files, { data, name, summary }) {
  const size = files.reduce((sum, each) => sum + each.data.length, data.length) * 0.75;
  if (files.length >= MAX_FILES || size > MAX_BYTES) throw new Error(`${name} does not fit: a message takes 10 files, of 16 MB in all.`);
  files.push({ data, name, summary, mime_type: data.slice(5, data.indexOf(";")) });
  showFiles();
}

function detach(file) {
  const at = draftFiles().indexOf(file);
  draftFiles().splice(at, 1);
  showFiles();
  ($("attachments").querySelectorAll("button")[at] ?? $("attach")).focus();
}

function chip(file) {
  const remove = iconButton("close", `Remove ${file.name}`, (event) => event.detail < 2 && detach(file));
  const picture = file.mime_type.startsWith("image/") ? h("img", { src: file.data, alt: "" }) : icon("file");
  return h("div.attached", file.summary ? fileChip(file.summary) : h("span.chip", { title: file.name }, picture, h("span.clip", file.name)), remove);
}

export function showFiles() {
  fill($("attachments"), draftFiles().map(chip));
}

/** Any other type is tried as text, since browsers call a .ts file a video and a .csv file a workbook. */
async function contentOf(file) {
  if (!MEDIA.includes(file.type)) return readText(file);
  if (!file.size) throw new Error(`${file.name} is empty.`);
  if (file.size > MAX_BYTES) throw new Error(`${file.name} is over the limit of 16 MB.`);
  return { data: await read(file, "readAsDataURL") };
}

/** One that is refused does not keep the others out. */
async function add(files) {
  const draft = draftFiles();
  const problems = [];
  for (const file of [...files]) {
    try {
      const content = await contentOf(file);
      if (content) attach(draft, { ...content, name: file.name });
    } catch (error) {
      problems.push(error.message);
    }
  }
  const more = problems.length > 3 ? [`And ${problems.length - 3} more.`] : [];
  if (problems.length) toast([...problems.slice(0, 3), ...more].join(" "));
}

$("attach").onclick = () => $("files").click();
$("files").onchange = () => add($("files").files).finally(() => ($("files").value = ""));
$("message").onpaste = (event) => {
  const { files } = event.clipboardData;
  // Office programs copy a picture of the text along with the text. File managers copy a file's name with it.
  const text = event.clipboardData.getData("text/plain");
  if (!files.length || (text && !text.includes(files[0].name))) return;
  event.preventDefault();
  add(files);
};

const showTarget = (shown) => $("composer").classList.toggle("dropping", shown);
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  showTarget(true);
});
addEventListener("dragleave", () => showTarget(false));
addEventListener("drop", (event) => {
  showTarget(false);
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  add(event.dataTransfer.files);
});
