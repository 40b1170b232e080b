// A button for each panel that a plugin adds. Its script loads when it is first pressed.

import { get, post, remove, session } from "./api.js";
import { $, button, fill, h, openPanel } from "./dom.js";

async function show({ name, title, script }) {
  const body = openPanel(title);
  const sessionId = session.id;
  try {
    const module = await import(`./panels/${name}/${encodeURIComponent(script)}`);
    await module.default(body, { sessionId, get, post, remove, h });
  } catch (error) {
    fill(body, h("p.bad", `This panel failed: ${error?.message ?? error}`));
  }
}

export async function addPanelButtons() {
  const panels = await get("ui/panels/");
  $("open-tools").before(...(panels ?? []).map((panel) => button(panel.title, () => show(panel), ".quiet")));
}
