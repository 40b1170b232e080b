"""Adding a server to a TOML file, or removing one, with the rest left as it was written."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from filelock import FileLock

from minimal_agent import ConfigError
from minimal_agent.config import is_trusted, read_small, trust, user_dir
from minimal_agent.errors import suggestion
from minimal_agent_plugins._shared.extras import require_extra
from minimal_agent_plugins._shared.files import replace_file

from .config import parse_server

BOM = "\ufeff"


def user_file() -> Path:
    return user_dir() / "config.toml"


def applies(path: Path) -> bool:
    """Whether a server that is written there would be started."""
    content = read_small(path)
    return path == user_file() or content is None or is_trusted(path, content)


def check(name: str, values: Mapping[str, Any]) -> None:
    if not re.fullmatch(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", name) or len(name) > 32:
        raise ConfigError("A server's name has up to 32 letters and digits, with single - or _ between them.")
    parse_server(values, f"{name}: ")


def add(path: Path, name: str, values: Mapping[str, Any], comment: str = "") -> None:
    check(name, values)
    with _servers(path) as servers:
        if name in servers:
            raise ConfigError(f"{path} has a server {name} already. Remove it first.")
        servers[name] = {key: value for key, value in values.items() if value}
        if comment and not _is_inline(servers):
            servers[name].comment(comment)


def _is_inline(table: object) -> bool:
    from tomlkit.items import InlineTable

    return isinstance(table, InlineTable)


def remove(path: Path, name: str) -> None:
    with _servers(path) as servers:
        if name not in servers:
            raise ConfigError(f"{path} has no server {name!r}. {suggestion(name, servers)}")
        del servers[name]


def _with_comments(old: str, new: str) -> str:
    """To the parser, the comments above the next table are the end of a removed one. Put them back."""
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    lines = []
    for change, start, end, first, last in SequenceMatcher(None, before, after).get_opcodes():
        lines += after[first:last]
        if change == "delete":
            lines += [line for line in before[start:end] if line.lstrip().startswith("#")]
    kept = "".join(lines)
    return kept if tomllib.loads(kept) == tomllib.loads(new) else new


@contextmanager
def _servers(path: Path) -> Iterator[Any]:
    require_extra("MCP", "mcp")
    import tomlkit

    user_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(user_dir() / "settings.lock"):
        content = read_small(path)
        try:
            text = (content or b"").decode()
            document = tomlkit.parse(text.removeprefix(BOM))
        except ValueError as error:
            raise ConfigError(f"{path} is not valid TOML: {error}.") from None
        table: Any = document
        for wanted in ("mcp", "servers"):
            key = next((key for key in table if key.lower() == wanted), wanted)
            if key not in table:
                table[key] = {} if _is_inline(table) else tomlkit.table(is_super_table=True)
            if not isinstance(table := table[key], Mapping):
                raise ConfigError(f"{path}: {wanted} must be a table.")
        yield table
        new = _with_comments(text.removeprefix(BOM), tomlkit.dumps(document))
        if "\r\n" in text:
            new = re.sub(r"\r?\n", "\r\n", new)
        data = (BOM * text.startswith(BOM) + new).encode()
        replace_file(path.resolve(), data, path.stat().st_mode if path.exists() else 0o600)
        # Our own edit keeps the trust that the file had, and gives none to what nobody has read.
        if path != user_file() and (content is None or is_trusted(path, content)):
            trust(path, data)
