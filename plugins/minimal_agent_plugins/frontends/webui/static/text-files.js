// Reading a text file that is to be attached.

import { button, dialog, h } from "./dom.js";

// As in the server's attached.py.
const MAX_CHARACTERS = 300_000;
const MAX_PREVIEW = 2_000;
const ENCODINGS = {
  "windows-1252": "Western European",
  "windows-1250": "Central European",
  "windows-1251": "Cyrillic",
  "windows-1253": "Greek",
  "windows-1254": "Turkish",
  "windows-1255": "Hebrew",
  "windows-1256": "Arabic",
  shift_jis: "Japanese",
  gb18030: "Simplified Chinese",
  big5: "Traditional Chinese",
  "euc-kr": "Korean",
  macintosh: "Older Mac",
  "utf-8": "Unicode",
};

/** `method` is one of FileReader's. */
export function read(blob, method, ...options) {
  const reader = new FileReader();
  return new Promise((resolve, reject) => {
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${blob.name} cannot be read. If it is a folder, attach its files.`));
    reader[method](blob, ...options);
  });
}

/** Its `data` in UTF-8, and the `summary` for its chip. Null if the person gives up. */
export async function readText(file) {
  // No character takes more than four bytes, so this is enough to tell that there are too many.
  let text = await read(file.size > 4 * MAX_CHARACTERS ? file.slice(0, 4 * MAX_CHARACTERS + 4) : file, "readAsText");
  if (text.includes("\0")) throw new Error(`${file.name} is not text, a PDF, or a PNG, JPEG, GIF or WebP image. Save it as one of those, or as CSV.`);
  if (text.length > MAX_CHARACTERS) throw new Error(`${file.name} is over the limit of ${MAX_CHARACTERS.toLocaleString("en")} characters.`);
  if (!text) throw new Error(`${file.name} is empty.`);
  if (text.includes("\ufffd")) text = await askEncoding(file.name, await file.arrayBuffer());
  if (text === null) return null;
  const lines = text.replace(/(\r\n?|\n)$/, "").split(/\r\n?|\n/);
  return {
    data: await read(new Blob([text], { type: "text/plain" }), "readAsDataURL"),
    summary: { name: file.name, lines: lines.length, start: lines.join("\n").slice(0, MAX_PREVIEW), cut: text.length > MAX_PREVIEW },
  };
}

/** A file that is not Unicode does not say what it is, and a guess would misspell names unnoticed. */
function askEncoding(name, bytes) {
  const options = Object.entries(ENCODINGS).map(([value, label]) => h("option", { value }, `${label} (${value})`));
  const choice = h("select", { onchange: preview }, options);
  const sample = h("pre.sample", { dir: "auto", tabIndex: 0 });
  const decoded = () => new TextDecoder(choice.value).decode(bytes);

  function preview() {
    const telling = decoded().split(/[\r\n]+/).filter((line) => /[^\0-\x7f]/.test(line));
    sample.textContent = telling.slice(0, 5).map((line) => line.substr(Math.max(0, line.search(/[^\0-\x7f]/) - 60), 160)).join("\n");
  }

  preview();
  const body = [h("p", `${name} is not in UTF-8. Choose the encoding in which these lines read right.`), h("label.field", "Encoding", choice), sample];
  const box = dialog("Does this look right?", body, button("Attach", () => box.close("attach"), ".primary"));
  return new Promise((resolve) => box.addEventListener("close", () => resolve(box.returnValue ? decoded() : null)));
}
