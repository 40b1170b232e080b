"""The input line: what it holds, remembers and completes."""

import re
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import suppress

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory

from minimal_agent.cli import SlashCommand, one_line
from minimal_agent.config import user_dir
from minimal_agent.live import LiveSession
from minimal_agent.llm import ContentPart
from minimal_agent.plugins import off_loop
from minimal_agent_plugins._shared.log import log

from .mentions import as_mention
from .paths import PathIndex

_OPEN_MENTION = re.compile(r"(?<![^\s(\[])@([^\s@]*)\Z")


def command_name(line: str) -> str | None:
    """None for a message, which may start with a path."""
    found = re.match(r"/([\w-]+(?:[:.][\w-]+)*)(\s|$)", line)
    return found[1].lower() if found else None


class Editor:
    def __init__(self) -> None:
        self.history = PrivateHistory()
        self.completions = Completions()
        self.buffer = Buffer(
            history=self.history,
            completer=self.completions,
            complete_while_typing=True,
            on_text_changed=self._changed,
        )
        self.attached: list[ContentPart] = []
        """What goes with the next message."""

    def list_paths_of(self, live: LiveSession) -> None:
        if self.completions.paths:
            self.completions.paths.close()
        self.completions.paths = PathIndex(live)

    @property
    def in_mention(self) -> bool:
        state = self.buffer.complete_state
        return _mention(state.original_document if state else self.buffer.document) is not None

    @property
    def has_chosen_path(self) -> bool:
        """Whether the arrow keys have picked one from the menu."""
        state = self.buffer.complete_state
        return bool(state and state.current_completion) and self.in_mention

    def accept_path(self) -> None:
        """Take the chosen path, or else the best. After a folder, the menu shows what is in it."""
        buffer, state = self.buffer, self.buffer.complete_state
        if not (state and state.completions):
            buffer.start_completion(select_first=True)
            return
        chosen = state.current_completion or state.completions[0]
        buffer.apply_completion(chosen)
        if not chosen.text.endswith("/"):
            buffer.insert_text(" ")

    def erase_in_mention(self) -> None:
        self.buffer.delete_before_cursor()
        if self.in_mention:
            self.buffer.start_completion()

    def _changed(self, buffer: Buffer) -> None:
        if self.completions.paths and _mention(buffer.document) == "":
            self.completions.paths.refresh()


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
    """Commands and `@file` as they are typed, and other paths on Tab."""

    def __init__(self) -> None:
        self.commands: Mapping[str, SlashCommand] = {}
        self.paths: PathIndex | None = None

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed, word = document.text_before_cursor, document.get_word_before_cursor(WORD=True)
        if typed == word and word.startswith("/") and word.count("/") == 1:
            for name, command in self.commands.items():
                if name.startswith(word[1:].lower()):
                    yield Completion(f"/{name}", -len(word), display_meta=one_line(command.help, 60))
        elif complete_event.completion_requested:
            found = PathCompleter(expanduser=True).get_completions(Document(word), complete_event)
            yield from (each for each in found if each.display_text.isprintable())

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        typed = _mention(document)
        if typed is None or self.paths is None:
            found = await off_loop(lambda: list(self.get_completions(document, complete_event)))
        else:
            paths = await self.paths.matches(typed)
            found = [Completion(as_mention(path), -len(typed) - 1, display=path) for path in paths]
        for each in found:
            yield each


def _mention(document: Document) -> str | None:
    """What follows the `@` that is being typed, if one is."""
    found = _OPEN_MENTION.search(document.text_before_cursor[-300:])
    return found[1] if found and not document.text.startswith("!") else None
