// An attached text file: its name, which opens to show how it starts.

import { h } from "./dom.js";
import { plural } from "./format.js";
import { icon } from "./icons.js";

export function fileChip({ name, lines, start, cut }) {
  return h(
    "details.file",
    h("summary.chip", { title: name }, icon("file"), h("span.clip", name), h("small", plural(lines, "line"))),
    h("pre", { tabIndex: 0, dir: "auto" }, start, cut && h("small", "\n… The model is given the whole file.")),
  );
}
