// Exporting a call or its session, and saving its run as an eval case.

import { get, post } from "./api.js";
import { address, download, problem } from "./detail-parts.js";
import { button, fill, h } from "./dom.js";
import { withMenu } from "./menu.js";

const FORMATS = { markdown: "Markdown", atif: "ATIF", jsonl: "JSONL" };

/** `whole` gives the call as text. `notice` is told what came of each choice. */
export function saveMenu(target, call, whole, notice) {
  const item = (label, act) => ({
    label,
    async run() {
      fill(notice, h("p.muted", "Working…"));
      fill(notice, await act().then((lines) => lines.map((line) => h("p", line)), (error) => problem(error.message)));
    },
  });
  async function exportCall() {
    download(`${call.call_id.replace(":", "-")}.json`, await whole());
    return [];
  }
  async function exportSession(format) {
    const { filename, text, notes } = await get(address(target, "/export", { format }));
    download(filename, text);
    return notes;
  }
  async function saveCase(options) {
    const { name, filename, base64, notes } = await post(address(target, `/runs/${encodeURIComponent(call.run_id)}/case`), options);
    if (base64) download(filename, Uint8Array.from(atob(base64), (each) => each.charCodeAt(0)));
    const done = base64 ? `Downloaded the case ${name} as ${filename}.` : `Added the case ${name} to ${filename}.`;
    return [`${done} Its checks say what the run did, right or wrong. Edit them.`, ...notes];
  }
  const items = [
    item("Export the call as JSON", exportCall),
    ...Object.entries(FORMATS).map(([format, name]) => item(`Export the session as ${name}`, () => exportSession(format))),
    !target.agentId && call.can_add_case && item("Add the run to evals.yaml", () => saveCase({})),
    !target.agentId && item("Download the run as an eval case", () => saveCase({ download: true })),
  ];
  return withMenu(button("Save or export", null, ".quiet"), () => items.filter(Boolean));
}
