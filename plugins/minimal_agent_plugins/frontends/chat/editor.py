"""The input line: what it holds, remembers and completes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory

from minimal_agent.cli import SlashCommand, one_line
from minimal_agent.config import user_dir
from minimal_agent.llm import ContentPart
from minimal_agent_plugins._shared.log import log


def command_name(line: str) -> str | None:
    """None for a message, which may start with a path."""
    found = re.match(r"/([\w-]+)(\s|$)", line)
    return found[1].lower() if found else None


class Editor:
    def __init__(self) -> None:
        self.history = PrivateHistory()
        self.completions = Completions()
        self.buffer = Buffer(
            history=self.history, completer=ThreadedCompleter(self.completions), complete_while_typing=True
        )
        self.attached: list[ContentPart] = []
        """What goes with the next message."""


class PrivateHistory(FileHistory):
    def __init__(self) -> None:
        self._path = user_dir() / "chat_history"
        super().__init__(self._path)

    def load_history_strings(self) -> Iterator[str]:
        with suppress(OSError):
            yield from super().load_history_strings()

    def store_string(self, string: str) -> None:
        """Not as it was typed, since the session may redact it. See `keep`."""

    def keep(self, text: str) -> None:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
            self._path.chmod(0o600)
            super().store_string(text)
        except OSError as error:
            log.warning("The input history is not saved: %s", error)


class Completions(Completer):
    """Commands as they are typed, and paths on Tab."""

    def __init__(self) -> None:
        self.commands: Mapping[str, SlashCommand] = {}

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed, word = document.text_before_cursor, document.get_word_before_cursor(WORD=True)
        if typed == word and word.startswith("/") and word.count("/") == 1:
            for name, command in self.commands.items():
                if name.startswith(word[1:].lower()):
                    yield Completion(f"/{name}", -len(word), display_meta=one_line(command.help, 60))
        elif complete_event.completion_requested:
            yield from PathCompleter(expanduser=True).get_completions(Document(word), complete_event)
