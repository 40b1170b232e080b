"""`/tools` and `/permissions`."""

from typing import TYPE_CHECKING

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand, markdown_code, markdown_text

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession

    from .switches import Switch


async def _tools(live: "LiveSession", rest: str) -> str:
    from .switches import switch, switches

    match rest.split():
        case []:
            heading = "`/tools off NAME` and `/tools on NAME` switch a tool or a category."
            found = await switches(live.session)
        case [state, name] if state.lower() in ("on", "off"):
            await switch(live.session, name, state.lower() == "on")
            heading = "That holds for this session."
            found = [each for each in await switches(live.session) if name in (each.name, each.category)]
        case _:
            raise ConfigError("Use: /tools [on|off NAME]")
    lines = [
        f"- {markdown_code(each.name)} ({markdown_text(each.category)}) {_state(each)}" for each in found
    ]
    return "\n".join([*lines, "", heading]) if lines else "This agent has no tools."


def _state(tool: "Switch") -> str:
    if not tool.on:
        return "**off**"
    if tool.withheld:
        return f"**withheld**: {markdown_text(tool.withheld)}"
    return markdown_text(tool.description, 45)


async def _mode(live: "LiveSession", rest: str) -> str:
    from .modes import MEANINGS, Modes

    modes = await live.session.provide(Modes)
    if modes is None:
        raise ConfigError("The 'permissions' plugin is not selected.")
    if name := rest.strip().lower():
        await modes.set(name)
        return f"The mode is **{modes.current}**. {MEANINGS[modes.current]}."
    lines = [f"- `/mode {each}`: {MEANINGS[each]}" for each in modes.available]
    return "\n".join([f"The mode is **{modes.current}**.", "", *lines])


async def _permissions(live: "LiveSession", rest: str) -> str:
    from minimal_agent.plugins import off_loop

    from .config import PermissionsConfig
    from .grants import Grants
    from .modes import Modes
    from .session import SessionGrants, revoked

    session = live.session
    store, granted = await session.provide(Grants), await session.provide(SessionGrants)  # type: ignore[type-abstract]
    modes = await session.provide(Modes)
    if not (store and granted and modes):
        raise ConfigError("The 'permissions' plugin is not selected.")
    saved = {
        each.id: each
        for each in await off_loop(store.saved)
        if each.workspace == session.workspace_root and each.belongs_to(session.owner)
    }
    own = dict(granted.own[session.session_id])
    match rest.lower().split():
        case []:
            config = live.agent.runtime.service(PermissionsConfig)
            rules = {"allow": config.allow, "ask": config.ask, "deny": config.deny}
            heading = f"The mode is **{modes.current}**. `/mode` changes it."
            if session.owner:
                rules = {}  # they are the operator's, and name its hosts and folders
            lines = [f"- {kind}: {markdown_code(str(rule))}" for kind, each in rules.items() for rule in each]
            for key, tool in own.items():
                words = [markdown_code(each) for each in (tool, granted.wording.get(key)) if each]
                lines.append(f"- `{key}` this session: {', '.join(words)}")
            lines += [f"- `{key}` always: {markdown_code(str(grant))}" for key, grant in saved.items()]
            hint = (
                "`/permissions revoke ID` takes one back, or `all`."
                if own or saved
                else "Nothing is granted."
            )
            return "\n".join([heading, "", *lines, "", hint])
        case ["revoke", wanted]:
            keys = [key for key in own | saved if wanted == "all" or key.startswith(wanted)]
            if wanted != "all" and len(keys) != 1:
                raise ConfigError(
                    f"{len(keys)} grants have an id that starts {wanted[:80]!r}. See: /permissions"
                )
            async with session.held():
                for key in keys:
                    if key in own:
                        granted.note("session", key, own[key], session=session.session_id, holds=False)
                        session.inbox.note(revoked(own[key]))
                    if key in saved:
                        await off_loop(store.revoke, saved[key])
            return f"Revoked {len(keys)}. Such calls ask again."
    raise ConfigError("Use: /permissions [revoke ID|all]")


COMMANDS = [
    SlashCommand("mode", "Show or change the mode.", _mode, "[ask|auto|plan|read-only]", for_owners=True),
    SlashCommand("tools", "List the tools, or switch one.", _tools, "[on|off NAME]", for_owners=True),
    SlashCommand(
        "permissions", "Show the mode, rules and grants.", _permissions, "[revoke ID|all]", for_owners=True
    ),
]
