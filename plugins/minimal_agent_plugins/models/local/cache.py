"""Turns a model's name into a GGUF file, going to the hub only for what the cache lacks."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from attrs import frozen
from filelock import FileLock, Timeout
from huggingface_hub import constants

from minimal_agent import ConfigError
from minimal_agent_plugins._shared.files import replace_file

from . import convert
from .disk import ELSEWHERE
from .errors import CacheError, HubRefusedError
from .hub import Repository
from .names import HubName, choose, parse
from .progress import notice

DEFAULT = HubName("ggml-org/SmolLM3-3B-GGUF", "Q4_K_M")
FALLBACK = HubName("HuggingFaceTB/SmolLM3-3B")
"""The same model, as its makers publish it."""

# These are published as safetensors, and are converted here.
_RECIPES = {
    FALLBACK.repo: convert.SMOLLM3,
    **{f"HuggingFaceTB/SmolLM2-{size}-Instruct": convert.SMOLLM2 for size in ("135M", "360M", "1.7B")},
}
_SPELLINGS = {repo.lower(): repo for repo in _RECIPES}
_LISTING = ".files"


@frozen
class ModelFile:
    name: str
    """The same however the model was asked for, because a session resumes only with its own model."""
    path: Path


class ModelCache:
    def __init__(self, folder: Path | None) -> None:
        self.folder = (folder or Path(constants.HF_ASSETS_CACHE, "minimal_agent")).expanduser().absolute()

    def get(self, name: str) -> ModelFile:
        name = name.strip()
        try:
            if name.lower() == "auto":
                return self._auto()
            source = parse(name)
            return ModelFile(str(source), source) if isinstance(source, Path) else self._from_hub(source)
        except OSError as error:
            raise CacheError(
                f"Cannot store {name} in {self.folder}: {error}. "
                f"Check the free space and permissions, or {ELSEWHERE}."
            ) from error

    def _auto(self) -> ModelFile:
        if model := self._cached(FALLBACK) or self._cached(DEFAULT):
            return model
        try:
            return self._from_hub(DEFAULT)
        except HubRefusedError:
            notice(f"The hub refused {DEFAULT.repo}, so converting {FALLBACK.repo} instead.")
        return self._from_hub(FALLBACK)

    def _from_hub(self, name: HubName) -> ModelFile:
        if repo := _SPELLINGS.get(name.repo.lower()):
            only = _RECIPES[repo].quantisation
            if (name.wanted or only).upper() != only:
                raise ConfigError(f"{repo} is converted here, and only to {only}. Leave out {name.wanted!r}.")
            name = HubName(repo)
        if model := self._cached(name):
            return model
        repository = Repository.look_up(name.repo)
        with self._locked(name.repo) as folder:
            if name.repo in _RECIPES:
                return self._cached(name) or self._convert(repository)
            files = choose(name, repository.files)
            for file in files:
                repository.download(file, folder / file)
            replace_file(folder / _LISTING, "\n".join(repository.files).encode())
            return self._gguf(name.repo, files[0])

    def _cached(self, name: HubName) -> ModelFile | None:
        if name.repo in _RECIPES:
            model = self._converted(name.repo)
            return model if model.path.exists() else None
        folder = self.folder / name.repo
        try:
            # The repository's whole listing, so that a name means the same with and without a network.
            files = choose(name, (folder / _LISTING).read_text(encoding="utf-8").splitlines())
        except (FileNotFoundError, ConfigError):
            return None
        return self._gguf(name.repo, files[0]) if all((folder / file).exists() for file in files) else None

    def _gguf(self, repo: str, file: str) -> ModelFile:
        return ModelFile(f"{repo}/{file}", self.folder / repo / file)

    def _converted(self, repo: str) -> ModelFile:
        return ModelFile(repo, self.folder / repo / f"{Path(repo).name}-{_RECIPES[repo].quantisation}.gguf")

    def _convert(self, repository: Repository) -> ModelFile:
        model = self._converted(repository.name)
        source = model.path.parent / "source"
        for file in convert.source_files(repository.files):
            repository.download(file, source / file)
        convert.to_gguf(source, model.path, _RECIPES[repository.name])
        shutil.rmtree(source)
        return model

    @contextmanager
    def _locked(self, repo: str) -> Iterator[Path]:
        folder = self.folder / repo
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            notice(f"Waiting for another download of {repo}")
            lock.acquire()
        try:
            yield folder
        finally:
            lock.release()
