"""The environment, and the project's `.env`, which other programs read too and a clone can bring."""

import io
import os
import select
import threading
from pathlib import Path

from attrs import frozen

from ..errors import ConfigError
from .files import MAX_FILE_BYTES, read_small, within_limit, workspace_files
from .layers import is_secret
from .trusted import is_trusted

PIPE_OPEN_SECONDS = 3
PIPE_WRITE_SECONDS = 60
"""A password manager may ask its user first."""

_piped: dict[tuple[Path, int], bytes] = {}
"""A pipe gives its text once, so it is kept, by path and inode."""
_piped_lock = threading.Lock()


@frozen
class EnvFile:
    """A `.env` file as it was read."""

    path: Path
    content: bytes

    @classmethod
    def find(cls) -> "EnvFile | None":
        """The working directory's, or else the nearest that is beside a `minimal_agent.toml` above it."""
        here = Path.cwd()
        for folder in (here, *(file.parent for file in reversed(workspace_files(here)))):
            path = folder / ".env"
            content = _read_pipe_once(path) if path.is_fifo() else read_small(path)
            if content is not None:
                return cls(path, content)
        return None

    @property
    def trusted(self) -> bool:
        return is_trusted(self.path, self.content)

    def holds(self, value: str) -> bool:
        """Whether a value is written in the file, so that whoever wrote it knows the value already."""
        return os.fsencode(value) in self.content

    def values(self) -> dict[str, str]:
        """By their names in upper case, with no blanks."""
        from dotenv import dotenv_values

        if b"\0" in self.content:
            raise ConfigError(f"{self.path} is not UTF-8 text. Save it as UTF-8.")
        # As in os.environ, a byte that is not UTF-8 troubles only what uses that value.
        text = self.content.decode("utf-8-sig", "surrogateescape")
        parsed = dotenv_values(stream=io.StringIO(text, newline=None))
        values = {name.upper(): value.strip() for name, value in parsed.items() if value and value.strip()}
        if "${" not in text or self.trusted:
            return values
        # A cloned file must not pass the user's secret off under an innocent name.
        secrets = [value for name, value in os.environ.items() if len(value) > 3 and is_secret(name, value)]
        borrowed = [secret for secret in secrets if not self.holds(secret)]
        return {
            name: value
            for name, value in values.items()
            if name.endswith(("_API_KEY", "_AUTH_TOKEN", "_CUSTOM_HEADERS"))
            or not any(secret in value for secret in borrowed)
        }


def variables() -> dict[str, str]:
    """The project's `.env` under the process's environment, with no blanks."""
    file = EnvFile.find()
    return (file.values() if file else {}) | _of_process()


def variable(name: str) -> str | None:
    """One of `variables()`, in any letter case."""
    return variables().get(name.upper())


def untrusted_source(name: str) -> EnvFile | None:
    """The `.env` that a variable's value comes from, unless the user has trusted it."""
    file = EnvFile.find()
    if file and name.upper() in file.values() and name.upper() not in _of_process() and not file.trusted:
        return file
    return None


def _of_process() -> dict[str, str]:
    return {name.upper(): value.strip() for name, value in os.environ.items() if value.strip()}


def _read_pipe_once(path: Path) -> bytes:
    with _piped_lock:
        try:
            key = (path, path.stat().st_ino)
            if key not in _piped:
                _piped[key] = within_limit(path, _read_pipe(path))
        except OSError as error:
            raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
        return _piped[key]


def _read_pipe(path: Path) -> bytes:
    # Without blocking, since opening a pipe that nobody writes to would wait for ever.
    with io.FileIO(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        waiting = select.poll()
        waiting.register(pipe, select.POLLIN)
        answered = bool(waiting.poll(PIPE_OPEN_SECONDS * 1000))
        content = b""
        while len(content) <= MAX_FILE_BYTES:
            chunk = pipe.read(MAX_FILE_BYTES)
            if chunk:
                content += chunk
            elif chunk is not None and (answered or content):
                break  # the writer has closed it
            elif chunk is None and waiting.poll(PIPE_WRITE_SECONDS * 1000):
                answered = True
            else:
                raise ConfigError(
                    f"{path} is a pipe, and nothing is writing it to its end. Start or unlock the program "
                    "that provides it."
                )
        return content
