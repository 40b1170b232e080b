"""A session's tools as a person sees them."""

from typing import NamedTuple

from minimal_agent import ConfigError, Session
from minimal_agent.tools import Catalog

from .confinement import Confinement
from .names import switch_names
from .profiles import Toggles


class Switch(NamedTuple):
    name: str
    category: str
    description: str
    on: bool
    withheld: str | None
    """Why it is not offered, if it isn't."""
    category_on: bool


async def switches(session: Session) -> list[Switch]:
    catalog, toggles = await _parts(session)
    if (confinement := await session.provide(Confinement)) and any(
        tool.can_run_read_only for tool in catalog.by_name.values()
    ):
        await confinement.check()
    await catalog.refresh()
    return [
        Switch(
            tool.name,
            tool.category or "other",
            tool.as_llm_tool().description.partition("\n")[0],
            toggles.off.isdisjoint(switch_names(tool)),
            catalog.withheld(tool),
            (tool.category or "other") not in toggles.off,
        )
        for tool in catalog.by_name.values()
    ]


async def switch(session: Session, name: str, on: bool) -> None:
    """`name` is a tool's or a category's."""
    if not any(name in (each.name, each.category) for each in await switches(session)):
        raise ConfigError(f"There is no tool or category {name!r}.")
    async with session.held():
        catalog, toggles = await _parts(session)
        names = {name}
        if on and (tool := catalog.by_name.get(name)):
            category = tool.category or "other"
            if category != name and category in toggles.off:
                raise ConfigError(f"{name} stays off while its category, {category}, is switched off.")
            # It may be off under an earlier name.
            names |= toggles.off & switch_names(tool) - {category, *catalog.by_name}
        for each in sorted(names):
            (toggles.set_as_owner if session.owner else toggles.set)(each, on)


async def _parts(session: Session) -> tuple[Catalog, Toggles]:
    catalog, toggles = await session.provide(Catalog), await session.provide(Toggles)
    if catalog is None or toggles is None:
        raise ConfigError("The 'permissions' plugin is not selected.")
    return catalog, toggles
