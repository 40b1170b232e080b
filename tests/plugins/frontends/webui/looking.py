"""Checking how the page looks, and that everyone can use it."""

import os
from pathlib import Path

PHONE = {"width": 360, "height": 740}


async def screenshots(page, name):
    """Saves the page light, dark and on a phone, if `WEBUI_SCREENSHOTS` names a folder."""
    if not (folder := os.environ.get("WEBUI_SCREENSHOTS")):
        return
    size = page.viewport_size
    for look, scheme, viewport in [
        ("dark", "dark", size),
        ("phone", "light", PHONE),
        ("light", "light", size),
    ]:
        await page.emulate_media(color_scheme=scheme)
        await page.set_viewport_size(viewport)
        await page.screenshot(path=Path(folder, f"{name}-{look}.png"), animations="disabled")


async def barriers(page):
    """What axe finds serious or critical."""
    from axe_playwright_python.async_playwright import Axe

    results = await Axe().run(page, options={"resultTypes": ["violations"], "preload": False})
    return [
        f"{violation['id']} at {node['target']}: {node['failureSummary']}"
        for violation in results.response["violations"]
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]
