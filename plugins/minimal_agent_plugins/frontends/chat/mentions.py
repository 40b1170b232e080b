"""`@file` in a message: what it names goes along, read under the same rules as `read_file`."""

import os
import re
from os.path import expanduser

from minimal_agent import MinimalAgentError
from minimal_agent.live import LiveSession
from minimal_agent.llm import ContentPart, TextPart
from minimal_agent.plugins import off_loop
from minimal_agent.tools import ToolContext, ToolError
from minimal_agent_plugins._shared.attached import MAX_CHARACTERS, attached_name, attachment
from minimal_agent_plugins.context.media.api import check_readable
from minimal_agent_plugins.environment.api import Entry, Environment, Refused
from minimal_agent_plugins.tools.files.api import read_for_person

MAX_LISTED = 500
_MENTION = re.compile(r"""(?<![^\s(\[])@(?:"([^"\n]+)"|([^\s"]+))""")
_MEDIA = re.compile(r".+ \(\S+, ([\d,]+) bytes\)\. It follows\.")
_FIRST_PAGE = re.compile(r"\[The file goes on \(([\d,]+) bytes in all\)\. Continue with offset=(\d+)\.\]")
_AFTER_A_PATH = re.compile(r"(?::\d+)*(?:['’]s)?[.,;:!?)\]]*$")  # noqa: RUF001


def as_mention(path: str) -> str:
    return f'@"{path}"' if " " in path else f"@{path}"


def describe_attached(part: ContentPart) -> str | None:
    """The path, how much it adds to the context, and whether that is only the file's start."""
    name = attached_name(part)
    if not (name and isinstance(part, TextPart)):
        return None
    text = part.text.partition("\n")[2]
    if media := _MEDIA.fullmatch(text):
        return f"{name} ({media[1]} bytes)"
    size = f"{len(text):,} characters, roughly {len(text) // 4 + 1:,} tokens"
    if page := _FIRST_PAGE.fullmatch(text.rpartition("\n")[2]):
        return f"{name} ({size}): only the first {int(page[2]):,} lines of a file of {page[1]} bytes"
    return f"{name} ({size})"


async def mentioned(live: LiveSession, text: str) -> tuple[list[ContentPart], list[str]]:
    """What goes with this text, and why the rest does not. A word that names no file is only text."""
    words = dict.fromkeys(quoted or bare for quoted, bare in _MENTION.findall(text))
    environment = await live.session.provide(Environment) if words else None  # type: ignore[type-abstract]
    parts: list[ContentPart] = []
    problems: list[str] = []
    if not (environment and live.session.view.workspace_root):
        return parts, problems
    seen = set()
    for word in words:
        try:
            entry = await _find(live, environment, word)
            if entry and entry.path not in seen:
                seen.add(entry.path)
                if sum(len(part.text) for part in parts if isinstance(part, TextPart)) > MAX_CHARACTERS:
                    raise ToolError(f"The files before it have over {MAX_CHARACTERS:,} characters.")
                parts += await _read(live, environment, entry)
        except (ToolError, MinimalAgentError) as error:
            reason = str(error).removesuffix(" Ask the user to do this.")  # it is worded for the model
            problems.append(f"@{word} was not attached. {reason}")
    return parts, problems


async def _find(live: LiveSession, environment: Environment, word: str) -> Entry | None:
    workspace = live.session.view.workspace_root
    assert workspace
    if len(word) > 1000:
        return None
    for path in filter(None, dict.fromkeys([word, _AFTER_A_PATH.sub("", word)])):
        try:
            entry = await environment.stat(workspace, path)
        except Refused:
            if await off_loop(os.path.lexists, workspace / await off_loop(expanduser, path)):
                raise
        except ToolError:
            pass  # no file could have that name
        else:
            if entry.kind != "missing":
                return entry
    return None


async def _read(live: LiveSession, environment: Environment, entry: Entry) -> list[ContentPart]:
    workspace = live.session.view.workspace_root
    assert workspace
    await check_readable(live, entry.path)
    if entry.kind != "folder":
        # A running turn has not seen the file yet, so it must not be free to overwrite it.
        async with live.session.held():
            ctx = ToolContext(session=live.session.view)
            text, media = await read_for_person(ctx, entry.path, not live.busy)
        return [attachment(entry.path, text), *media]
    listing = await environment.walk(workspace, entry.path, depth=1)
    names = [each.path + "/" * (each.kind == "folder") for each in listing.entries]
    more = [f"[and {len(names) - MAX_LISTED:,} more]"] if len(names) > MAX_LISTED else []
    text = "\n".join([*names[:MAX_LISTED], *more, *listing.gaps]) or "[The folder is empty.]"
    return [attachment(f"{entry.path}/", text)]
