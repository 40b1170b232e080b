"""The plugins' panels: their list, and their files."""

from typing import Annotated

from attrs import evolve
from fastapi import APIRouter, Depends, HTTPException, Request, Response

from minimal_agent.plugins import PluginSet
from minimal_agent_plugins._shared.log import log
from minimal_agent_plugins.server.api import JSON, page

from .api import Panel
from .assets import static_file

router = APIRouter(prefix="/ui/panels", include_in_schema=False)


def _load(served: PluginSet) -> dict[str, Panel]:
    # As if merely found, so that a plugin whose hook fails loses only its own panels.
    names = tuple(served.names)
    loaded = PluginSet(evolve(served.selection, names=names, found=frozenset(names)), ["register_panels"])
    panels: dict[str, Panel] = {}
    for each in loaded.registrations:
        if not isinstance(each.item, Panel):
            log.warning(
                "Plugin %r returned %r from register_panels(), which is no Panel.", each.plugin, each.item
            )
        elif panels.setdefault(each.item.name, each.item) is not each.item:
            log.warning(
                "The panel %r of the plugin %r is left out: its name is taken.", each.item.name, each.plugin
            )
    return panels


async def _panels(request: Request) -> dict[str, Panel]:
    state = request.app.state
    if not hasattr(state, "panels"):
        state.panels = _load(state.plugins)
    panels: dict[str, Panel] = state.panels
    return panels


Panels = Annotated[dict[str, Panel], Depends(_panels)]


@router.get("/")
async def listing(panels: Panels) -> JSON:
    return JSON(
        [{"name": name, "title": each.title, "script": each.script.name} for name, each in panels.items()]
    )


@router.get("/{name}/{file}")
@page
def panel_file(name: str, file: str, panels: Panels) -> Response:
    for path in panels[name].script.parent.iterdir() if name in panels else ():
        if path.name == file and path.suffix in (".js", ".css", ".svg") and path.is_file():
            return static_file(path)
    raise HTTPException(404, "No panel has such a file.")
