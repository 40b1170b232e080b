"""Exporting a session. These functions block, and only read the session."""

import os
from pathlib import Path

from attrs import field, frozen

from minimal_agent import ConfigError
from minimal_agent.audit import Source, Where
from minimal_agent_plugins._shared.files import replace_file

from ..redaction import Redactor
from .atif import to_atif
from .chat import to_jsonl
from .conversation import read_conversation
from .markdown import to_markdown
from .media import MediaFiles

__all__ = ["FORMATS", "Export", "export_session", "save_export"]

_WRITERS = {
    "atif": (to_atif, ".json", "application/json"),
    "markdown": (to_markdown, ".md", "text/markdown"),
    "jsonl": (to_jsonl, ".jsonl", "application/jsonl"),
}
FORMATS = tuple(_WRITERS)


@frozen(kw_only=True)
class Export:
    """A session in one format."""

    text: str = field(repr=False)
    filename: str
    """A name to offer it under."""
    media_type: str
    files: dict[str, bytes] = field(repr=False)
    """The media that the text refers to, by path from its own folder. Empty with no `media_folder`."""
    warnings: list[str]
    """What the record has lost, and the export therefore lacks."""
    redactions: int = 0
    """How many secrets were replaced."""


def export_session(
    session: Where, format: str, *, media_folder: str | None = None, redact: bool = True
) -> Export:
    """A session, or its folder, in one of `FORMATS`. With no `media_folder`, the text holds the media too.

    Known and key-shaped secrets are replaced, unless `redact` is false.
    """
    if format not in _WRITERS:
        raise ConfigError(f"There is no export format {format!r}. Use one of: {', '.join(FORMATS)}.")
    write, suffix, media_type = _WRITERS[format]
    source = Source.of(session)
    warnings: list[str] = []
    conversation = read_conversation(source, warnings)
    if not conversation.steps:
        raise ConfigError(f"Session {conversation.id} has no messages, so there is nothing to export.")
    redactor = Redactor()
    if redact:
        conversation = redactor.within(conversation)
    media = MediaFiles(source, media_folder, warnings)
    text = write(conversation, media)
    if not text:
        raise ConfigError(f"Session {conversation.id} has no reply of its own from a model to train on.")
    return Export(
        text=text,
        filename=conversation.id + suffix,
        media_type=media_type,
        files=media.files if media_folder else {},
        warnings=list(dict.fromkeys(warnings)),
        redactions=redactor.count,
    )


def save_export(session: Where, format: str, path: str | os.PathLike[str], *, redact: bool = True) -> Export:
    """Write the export to `path`, and its media to the folder `STEM.media` beside it."""
    path = Path(path)
    export = export_session(session, format, media_folder=f"{path.stem}.media", redact=redact)
    files = {path.parent / name: data for name, data in export.files.items()}
    try:
        for target, data in (files | {path: export.text.encode()}).items():
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.exists() and not target.is_file():  # a pipe or a device, which must not be replaced
                target.write_bytes(data)
            else:
                mode = target.stat().st_mode & 0o777 if target.exists() else None
                replace_file(target.resolve(), data, mode)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from error
    return export
