"""Turns a model's name into a GGUF file, going to the hub only for what the cache lacks."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from attrs import frozen
from filelock import FileLock, Timeout
from huggingface_hub import constants

from minimal_agent import ConfigError

from . import convert
from .disk import ELSEWHERE, publish
from .errors import CacheError, HubRefusedError, HubUnreachableError
from .hub import Repository
from .names import HubName, choose, parse
from .progress import notice

DEFAULT = HubName("Qwen/Qwen3-4B-GGUF", "Q4_K_M")
FALLBACK = HubName("HuggingFaceTB/SmolLM2-1.7B-Instruct")

# These are published as safetensors, and are converted here.
_CONVERTED = {
    repo.lower(): repo for repo in (f"HuggingFaceTB/SmolLM2-{n}-Instruct" for n in ("135M", "360M", "1.7B"))
}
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
        # The choice is remembered, so that sessions made with the fallback go on resuming.
        marker = self.folder / "use-fallback"
        if not marker.exists():
            try:
                return self._from_hub(DEFAULT)
            except HubRefusedError:
                cause = f"The hub refused {DEFAULT.repo}"
            except HubUnreachableError:
                if not self._cached(FALLBACK):
                    raise
                cause = f"{DEFAULT.repo} cannot be downloaded"
        else:
            cause = f"{DEFAULT.repo} was not available (delete {marker} to try again)"
        notice(f"{cause}, so using the smaller {FALLBACK.repo}.")
        model = self._from_hub(FALLBACK)
        with suppress(OSError):  # A read-only cache still serves its models.
            marker.touch()
        return model

    def _from_hub(self, name: HubName) -> ModelFile:
        if repo := _CONVERTED.get(name.repo.lower()):
            if (name.wanted or "Q8_0").upper() != "Q8_0":
                raise ConfigError(f"{repo} is converted here, and only to Q8_0. Leave out {name.wanted!r}.")
            name = HubName(repo)
        if model := self._cached(name):
            return model
        repository = Repository.look_up(name.repo)
        with self._locked(name.repo) as folder:
            if name.repo.lower() in _CONVERTED:
                return self._cached(name) or self._convert(repository)
            files = choose(name, repository.files)
            for file in files:
                repository.download(file, folder / file)
            listing = folder / f"{_LISTING}.partial"
            listing.write_text("\n".join(repository.files), encoding="utf-8")
            publish(listing, folder / _LISTING)
            return self._gguf(name.repo, files[0])

    def _cached(self, name: HubName) -> ModelFile | None:
        if name.repo.lower() in _CONVERTED:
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
        return ModelFile(repo, self.folder / repo / f"{Path(repo).name}-Q8_0.gguf")

    def _convert(self, repository: Repository) -> ModelFile:
        model = self._converted(repository.name)
        source = model.path.parent / "source"
        for file in convert.SOURCE_FILES:
            repository.download(file, source / file)
        convert.to_gguf(source, model.path)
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
