"""Named folders of documents, read under the same rules as the file tools."""

import os
from pathlib import Path

from attrs import frozen

from minimal_agent.config import Config, Loader
from minimal_agent_plugins._shared.text import is_binary
from minimal_agent_plugins.environment.api import Environment, ReadableFolders

from .api import Document, SearchError
from .config import SearchConfig, SourceConfig

MAX_FILE = 4 * 1024**2
MAX_SOURCE = 256 * 1024**2
_BATCH = 64


@frozen
class Source:
    name: str
    settings: SourceConfig
    is_trusted: bool

    def place(self, workspace: Path) -> Path:
        """Links are not resolved: one in the workspace must not make its target readable."""
        return Path(os.path.normpath(workspace / os.path.expanduser(self.settings.path)))  # noqa: PTH111

    async def read(
        self, workspace: Path, environment: Environment, readable: ReadableFolders
    ) -> tuple[list[Document], list[str]]:
        """Its documents, and a sentence on each that was skipped."""
        from wcmatch import glob

        place = self.place(workspace)
        if not place.is_relative_to(workspace):
            if not self.is_trusted:
                raise SearchError(
                    f"{place} is outside the workspace, and the file that names it is not trusted. "
                    "The user can read that file, then run: minimal-agent trust"
                )
            readable.add(place)
        if (await environment.stat(workspace, str(place))).kind != "folder":
            raise SearchError(f"{place} is not a folder. Check search.sources.{self.name}.path.")
        flags = glob.GLOBSTAR | glob.BRACE | glob.MATCHBASE | glob.DOTGLOB | glob.IGNORECASE
        listing = await environment.walk(
            workspace, str(place), keep=lambda path: glob.globmatch(path, self.settings.glob, flags=flags)
        )
        files = [entry for entry in listing.entries if entry.kind == "file"]
        too_big = [f"{entry.path} is over {MAX_FILE >> 20} MiB." for entry in files if entry.size > MAX_FILE]
        skipped = [*listing.gaps, *too_big]
        files = [entry for entry in files if entry.size <= MAX_FILE]
        if sum(entry.size for entry in files) > MAX_SOURCE:
            raise SearchError(
                f"{place} holds over {MAX_SOURCE >> 20} MiB. Narrow search.sources.{self.name}.glob."
            )
        documents = []
        for start in range(0, len(files), _BATCH):
            paths = [entry.path for entry in files[start : start + _BATCH]]
            found = await environment.read_many(workspace, paths, size=MAX_FILE)
            for path in paths:
                if (data := found.get(path)) is None:
                    skipped.append(f"{path} could not be read.")
                elif is_binary(data):
                    skipped.append(f"{path} is not UTF-8 text.")
                else:
                    text = data.decode("utf-8-sig", "backslashreplace")
                    documents.append(Document(path, text, Path(path).stem))
        return documents, skipped


def collection_of(workspace: Path, name: str) -> str:
    return f"source:{workspace}:{name}"


def configured(config: Config) -> tuple[Source, ...]:
    sources = config.table("search", SearchConfig).sources
    trusted = config.trusted_only().table("search", SearchConfig).sources if sources else {}
    return tuple(Source(name, each, trusted.get(name) == each) for name, each in sources.items())


def _note(sources: tuple[Source, ...]) -> str:
    names = ", ".join(source.name for source in sources) or "none"
    return f"The document sources are now: {names}. Any other was dropped, and cannot be searched."


CONFIGURED = Loader("search sources", configured, _note)
