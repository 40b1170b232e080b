"""Slash commands, which plugins register and every chat offers."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from attrs import frozen

from minimal_agent.errors import ConfigError, suggestion

from .terminal import one_line

if TYPE_CHECKING:
    from minimal_agent import LiveSession
    from minimal_agent.llm import ContentPart


@frozen
class SlashReply:
    """What a slash command answers."""

    text: str = ""
    """Markdown, for the person. The model does not see it."""
    switch_to: str | None = None
    """The id of a session for the front end to show."""
    attach: "ContentPart | None" = None
    """To go with the person's next message."""
    quit: bool = False


@frozen
class SlashCommand:
    """A command that every chat offers."""

    slash: str
    """Its name, without the slash."""
    help: str
    run: "Callable[[LiveSession, str], Awaitable[SlashReply | str]]"
    """Gets the rest of the line. Import what is heavy inside it."""
    usage: str = ""
    for_owners: bool = False
    """Whether a session that has an owner offers it. Set it only if the command shows and changes
    nothing but that owner's own, and loosens no rule or cap.
    """


@frozen
class SlashSource:
    """Commands that depend on the session, such as its skills. A fixed command of the same name wins."""

    slash: "Callable[[LiveSession], Awaitable[Sequence[SlashCommand]]]"


def markdown_text(text: str, width: int = 200) -> str:
    """Text from outside, as one line of markdown that shows just that text."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", one_line(text, width))


def markdown_code(text: str, width: int = 400) -> str:
    """The same, as a code span. Not for a table's cell."""
    line = one_line(text, width)
    fence = _backticks(line, 1)
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"


def markdown_block(text: str, language: str = "") -> str:
    """Any number of lines, as a code block that none of them can end."""
    fence = _backticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def _backticks(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


async def slash_commands(registered: Iterable[object], live: "LiveSession") -> dict[str, SlashCommand]:
    """The commands that this session offers, by name. One that has an owner lacks the operator's."""
    items = list(registered)
    commands = {item.slash: item for item in items if isinstance(item, SlashCommand)}
    for source in (item for item in items if isinstance(item, SlashSource)):
        commands = {each.slash: each for each in await source.slash(live)} | commands
    return _offered(commands, live.session.owner)


def fixed_commands(registered: Iterable[object], owner: str | None) -> dict[str, SlashCommand]:
    """Those that every session of this owner offers."""
    return _offered({item.slash: item for item in registered if isinstance(item, SlashCommand)}, owner)


def _offered(commands: dict[str, SlashCommand], owner: str | None) -> dict[str, SlashCommand]:
    if owner is not None:
        commands = {name: each for name, each in commands.items() if each.for_owners}

    async def show_help(_: "LiveSession", rest: str) -> str:
        return "\n".join(
            f"- {markdown_code(f'/{name} {each.usage}')} {markdown_text(each.help)}"
            for name, each in sorted(commands.items())
        )

    commands["help"] = SlashCommand("help", "List the commands.", show_help, for_owners=True)
    return dict(sorted(commands.items()))


def commands_named(typed: str, names: Collection[str]) -> list[str]:
    """Those that a word after the slash can mean. `commit` is enough for `git:commit`."""
    wanted = typed.lower()
    return [wanted] if wanted in names else [each for each in names if each.endswith(f":{wanted}")]


async def run_slash(registered: Iterable[object], live: "LiveSession", line: str) -> SlashReply:
    """Run a line such as `/model fast`."""
    name, rest = [*line.strip().removeprefix("/").split(maxsplit=1), "", ""][:2]
    commands = await slash_commands(registered, live)
    fitting = commands_named(name, commands)
    if not fitting:
        raise ConfigError(f"There is no command /{name[:80]}. {suggestion(name[:80], commands)}")
    if len(fitting) > 1:
        raise ConfigError(f"Which one: {', '.join(f'/{each}' for each in fitting)}?")
    reply = await commands[fitting[0]].run(live, rest)
    return SlashReply(reply) if isinstance(reply, str) else reply
