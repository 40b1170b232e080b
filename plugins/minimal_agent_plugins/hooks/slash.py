"""`/hooks`."""

from typing import TYPE_CHECKING

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand, markdown_code
from minimal_agent.errors import suggestion

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession

USAGE = "[on|off NAME]"


async def _hooks(live: "LiveSession", rest: str) -> str:
    import shlex

    from .reactor import Reactor
    from .state import Switches

    reactor, switches = await live.session.provide(Reactor), await live.session.provide(Switches)
    if not (reactor and switches):
        raise ConfigError("The 'hooks' plugin is not selected.")
    rules = reactor.rules()
    if words := rest.lower().split():
        state, name, names = words[0], " ".join(words[1:]), [rule.name for rule in rules]
        if state not in ("on", "off") or not name:
            raise ConfigError(f"Write /hooks {USAGE}.")
        if name not in names:
            raise ConfigError(f"There is no rule {name[:80]!r}. {suggestion(name[:80], names)}")
        async with live.session.held():
            switches.record(rule=name, on=state == "on")
            await live.session.flush(durable=True)
        return f"{markdown_code(name)} is {state} in this session."
    lines = []
    for rule in rules:
        config = rule.config
        verb = "push" if config.push else "exec" if config.exec else "pipeline"
        what = config.push or config.pipeline or shlex.join(config.exec or ())
        lines.append(
            f"- {markdown_code(rule.name)} **{'off' if rule.name in switches.off else 'on'}**: "
            f"{markdown_code(rule.matches.on)} → {verb} {markdown_code(what, 80)}, "
            f"from {markdown_code(rule.layer)}"
        )
    return "\n".join(lines) or "There are no rules. Add one under `[[hooks.rules]]`."


HOOKS = SlashCommand("hooks", "List the hook rules, or switch one for this session.", _hooks, USAGE)
