"""Whether a file that someone names may be attached."""

from typing import TYPE_CHECKING

from minimal_agent import ConfigError

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession


async def check_readable(live: "LiveSession", path: str) -> None:
    """Raise `ConfigError` unless `read_file` may read this unasked. The environment knows no tool's rules."""
    from minimal_agent.tools import Ask, Catalog, Deny, GuardedCall, ToolContext

    catalog = await live.session.provide(Catalog)
    if not (catalog and (tool := catalog.by_name.get("read_file"))):
        raise ConfigError(
            "This agent has no read_file tool, so files are not read by name. Upload it instead."
        )
    if why := catalog.withheld(tool):
        raise ConfigError(why)
    ctx = ToolContext(session=live.session.view)
    call = GuardedCall(tool=tool, args=tool.input_schema(file_path=path), ctx=ctx, needs_permission=False)
    for guard in live.session.view.guards:
        if hasattr(guard, "check") and isinstance(verdict := await guard.check(call), Ask | Deny):
            raise ConfigError(f"{path} is not attached: {verdict.reason}")
