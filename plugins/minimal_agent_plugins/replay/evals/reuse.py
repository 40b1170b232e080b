"""Paying only for what changed: a request that was recorded gets its recorded reply."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from minimal_agent import LLM, ConfigError
from minimal_agent.errors import scrub_credentials
from minimal_agent.llm import Connection, Endpoint, GenerateResponse, ModelRequest, standing_in
from minimal_agent_plugins._shared.log import log

from .cases import Case
from .miss import explain, outline
from .recorded_model import RecordedModel
from .recordings import OWN_FILE, Description, Recording, case_folder, read, write
from .sameness import Fingerprint, Sameness, map_text
from .servers import description_for, may_use_any, server_of

Mode = Literal["reuse", "fresh", "offline"]
MAX_GIVEN_BYTES = 1_000_000
SHOWN_CHARACTERS = 300
_AS_THEY_WERE = {"opaque", "reasoning"}
"""A vendor signs these, and refuses them if they change."""


class NotRecorded(ConfigError):
    """An offline eval needed a model."""


def folder_for(suite: Path) -> Path:
    """Where the recordings of a suite's file are."""
    return suite.with_suffix(".recordings")


class Recordings:
    """A folder of recordings, for one eval."""

    def __init__(self, folder: Path, mode: Mode = "reuse", varies: Sequence[re.Pattern[str]] = ()) -> None:
        self.varies = varies
        self.folder, self.mode = folder.absolute(), mode
        self.used: set[Path] = set()
        self._attempts: set[tuple[Path, int]] = set()
        self.lock = threading.RLock()
        above = self.folder.parents
        self.project = next((each for each in above if (each / ".git").exists()), self.folder.parent)

    @contextmanager
    def attempt(self, case: Case, repeat: int, workspace: Path, given: str = "") -> Iterator["Reuse"]:
        """Cover every model call in the block. `given` is more text that the user wrote, such as a prompt."""
        sameness = Sameness(workspace, self.project, f"{_given_by(case)}\n{given}", self.varies)
        folder = self.folder / case_folder(case.name)
        self._attempts.add((folder, repeat))
        reuse = Reuse(self, folder, repeat, sameness)
        with standing_in(reuse.connection):
            yield reuse
        if reuse.missed:  # a tool or a sub-agent may have swallowed it
            raise reuse.missed

    def description_of(self, model: str, at: Endpoint) -> Path:
        """Its file's name is part of each request's key, so no server gets another's replies."""
        server = server_of(at)
        or_any = self.mode != "fresh" and may_use_any(at, offline=self.mode == "offline")
        with self.lock:
            path = description_for(self.folder / "models" / model, server, or_any=or_any)
            known = read(path, Description)
            if known and not known.server and not or_any and self.mode != "offline":
                write(path, known.model_copy(update={"server": server}))
        return path

    def prune(self) -> list[Path]:
        """Delete the unused recordings of the cases and repeats that ran, and return them.

        Where a model that did not run has recordings, all stay: a judge's or a sub-agent's may be for it.
        """
        stale: list[Path] = []
        for folder, repeat in sorted(self._attempts):
            own = [each for each in folder.glob(f"{repeat}-*.json") if OWN_FILE.fullmatch(each.name)]
            models = {path: found.model for path in own if (found := read(path, Recording))}
            ran = {model for path, model in models.items() if path in self.used}
            if ran.issuperset(models.values()) and not folder.is_symlink():
                stale += sorted(models.keys() - self.used)
        for path in stale:
            path.unlink()
        return stale


class Reuse:
    """One attempt's calls."""

    def __init__(self, recordings: Recordings, folder: Path, repeat: int, sameness: Sameness) -> None:
        self.made = 0
        self.reused = 0
        self.reused_usd: float | None = 0.0
        """What the reused calls cost when they were recorded. None is unknown."""
        self.reused_seconds = 0.0
        self.missed: NotRecorded | None = None
        self.recordings, self.sameness = recordings, sameness
        self._folder, self._repeat = folder, repeat
        self._models: dict[LLM, RecordedModel] = {}
        self._taken: set[Path] = set()
        """A request that is made twice in one attempt has two recordings."""
        self._last: Path | None = None

    def connection(self, llm: LLM, connect: Callable[[], Connection]) -> Connection:
        if llm not in self._models:
            self._models[llm] = RecordedModel(self, llm, connect)
        return self._models[llm]

    def need_recording(self, asked: Fingerprint) -> None:
        """If the eval is offline, raises `NotRecorded` with how the request differs from the nearest."""
        if self.recordings.mode == "offline":
            paths = sorted(self._folder.glob(f"{self._repeat}-*.json"))
            every = {path: found for path in paths if (found := read(path, Recording))}
            unused = [found for path, found in every.items() if path not in self._taken]
            self.need_model("this request is new or has changed", explain(asked, unused, [*every.values()]))

    def need_model(self, why: str, detail: str = "") -> None:
        """Raises `NotRecorded` if the eval is offline."""
        if self.recordings.mode == "offline":
            self.missed = self.missed or NotRecorded(
                f"The eval is offline, and {why}. Run it once online, and keep {self.recordings.folder}."
                + (detail and f"\n{detail}")
            )
            raise self.missed

    def find(self, asked: Fingerprint) -> GenerateResponse | None:
        """The recorded reply, at no cost."""
        if self.recordings.mode == "fresh":
            return None
        with self.recordings.lock:
            path, found = self._place(asked)
            if found is None:
                return None
            self._take(path)
            cost = found.usage.cost_usd if found.usage else None
            self.reused += 1
            self.reused_seconds += found.seconds
            self.reused_usd = None if cost is None or self.reused_usd is None else self.reused_usd + cost
        return self._reply(found, asked)

    def keep(
        self, asked: Fingerprint, request: ModelRequest, reply: GenerateResponse, llm: LLM, seconds: float
    ) -> GenerateResponse:
        """Record a reply. If another variant has just recorded this request, its reply stands for both."""
        data = reply.model_dump(exclude={"usage", "raw"}, exclude_defaults=True)
        signed = {name: data.pop(name) for name in sorted(_AS_THEY_WERE) if name in data}
        data = self.sameness.portable_reply(data, asked) | signed
        key = llm.endpoint.api_key
        if self._holds_a_credential(data, request, key):
            log.warning("A reply in %s holds a credential, so it is not recorded.", self._folder.name)
            return reply
        last = scrub_credentials(self.sameness.portable(request.messages[-1].text))
        recording = Recording(
            model=self.sameness.portable(llm.model),
            asked=(last.replace(key, "[redacted]") if key else last)[-SHOWN_CHARACTERS:],
            reply=data,
            usage=reply.usage,
            seconds=round(seconds, 1),
            dates=asked.dates,
            outline=outline(asked.parts),
            today=self.sameness.today if self.sameness.today in asked.dates else None,
        )
        with self.recordings.lock:
            path, found = self._place(asked)
            self._take(path)
            if found and self.recordings.mode != "fresh":
                return self._reply(found, asked)
            write(path, recording)
        return reply

    def discard_last(self) -> None:
        """Delete the recording of the last call, whose reply was of no use."""
        if self._last and self.recordings.mode != "offline":
            self._last.unlink(missing_ok=True)

    def _place(self, asked: Fingerprint) -> tuple[Path, Recording | None]:
        """The request's recording, or else a free path for it."""
        stem = f"{self._repeat}-{asked.key}"
        paths = sorted(self._folder.glob(f"{stem}-*.json"), key=lambda each: (len(each.name), each.name))
        for path in paths:
            found = None if path in self._taken else read(path, Recording)
            if found and self.sameness.same_dates(asked.dates, found.dates, found.today):
                return path, found
        numbered = (self._folder / f"{stem}-{number}.json" for number in range(1, len(paths) + 2))
        return next(each for each in numbered if each not in paths), None

    def _take(self, path: Path) -> None:
        self._taken.add(path)
        self._last = path
        self.recordings.used.add(path)

    def _reply(self, found: Recording, asked: Fingerprint) -> GenerateResponse:
        signed = {name: value for name, value in found.reply.items() if name in _AS_THEY_WERE}
        return GenerateResponse(**self.sameness.local_reply(found.reply, asked) | signed, usage=found.usage)

    def _holds_a_credential(self, reply: object, request: ModelRequest, key: str | None) -> bool:
        """One that the model made up, or that the case gives, is no secret."""
        texts: list[str] = []
        map_text(reply, lambda text: texts.append(text) or text)  # type: ignore[func-returns-value]
        text = "\n".join([*texts, json.dumps(reply)])
        if key and len(key) >= 8 and key in text:
            return True
        read_text = "\n".join(each.text for each in request.messages if each.role != "assistant")
        secrets = _scrubbed_words(read_text) | {
            word for word in _scrubbed_words(text) if word in read_text or word in str(os.environ.values())
        }
        return any(word in text and word not in self.sameness.given for word in secrets)


def _scrubbed_words(text: str) -> set[str]:
    word = re.compile(r"[\w~+-]{8,}")
    return set(word.findall(text)) - set(word.findall(scrub_credentials(text)))


def _given_by(case: Case) -> str:
    """The text that the case's author wrote."""
    parts = [*case.turns, repr(case.expect), repr(case.services), *case.files]
    parts += [each.text for each in case.history]
    contents = list(case.files.values())
    for path in case.folder.rglob("*") if case.folder else ():
        parts.append(path.name)
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                contents.append(file.read(MAX_GIVEN_BYTES))
    parts += [each if isinstance(each, str) else each.decode(errors="replace") for each in contents]
    return "\n".join(parts)
