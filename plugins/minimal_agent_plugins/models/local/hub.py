"""Lists and downloads a hub repository's files.

`hf_hub_download` starts again from nothing after an interruption, so the transfer is done here, on
that library's client: its endpoint, token, proxy and offline settings all apply.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

import httpx2
from attrs import frozen
from huggingface_hub import HfApi, constants, get_hf_file_metadata, get_session, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from minimal_agent import ConfigError

from .disk import publish, require_space
from .errors import HubRefusedError, HubUnreachableError
from .progress import progress

_REFUSALS = {401, 403, 404, 410, 451}
_ATTEMPTS_WITHOUT_PROGRESS = 3
_WORTH_SHOWING = 5_000_000
# No separators of other systems and no step upwards: these names become paths and are printed.
_PLAIN_PATH = re.compile(r"\w[\w .,+=()-]*(/\w[\w .,+=()-]*)*")


@frozen
class Repository:
    name: str
    revision: str | None
    files: list[str]

    @classmethod
    def look_up(cls, name: str) -> "Repository":
        with _explained(name):
            info = HfApi().model_info(name, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        files = [file.rfilename for file in info.siblings or []]
        return cls(name, info.sha, [file for file in files if _PLAIN_PATH.fullmatch(file)])

    def download(self, file: str, target: Path) -> None:
        """Carry on from what an earlier attempt left. The caller keeps other processes out."""
        if target.exists():
            return
        url = hf_hub_url(self.name, file, revision=self.revision)
        with _explained(self.name):
            remote = get_hf_file_metadata(url)
        if not remote.size or not remote.etag:
            raise HubUnreachableError(f"The hub gave no size or checksum for {url}. Check HF_ENDPOINT.")

        partial = _partial_file(target, remote.etag)
        with partial.open("ab") as out:
            require_space(target.parent, remote.size - out.tell())
            shown = progress(f"Downloading {self.name}/{file}", remote.size, out.tell())
            with _explained(self.name), shown if remote.size >= _WORTH_SHOWING else nullcontext(id) as show:
                _transfer(url, out, remote.size, show)
        if not _is_intact(partial, remote.size, remote.etag):
            partial.unlink()
            raise HubUnreachableError(f"{self.name}/{file} arrived damaged and was discarded. Try again.")
        publish(partial, target)


def _partial_file(target: Path, etag: str) -> Path:
    """Named after the content, so that two versions of a file are never spliced."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.{hashlib.sha256(etag.encode()).hexdigest()[:12]}.partial")
    for other in target.parent.glob(f"{target.name}.*.partial"):
        if other != partial:
            other.unlink()
    return partial


def _transfer(url: str, out: BinaryIO, size: int, show: Callable[[int], object]) -> None:
    furthest, attempts = out.tell(), 0
    while out.tell() < size:
        try:
            _append_rest(url, out, size, show)
        except httpx2.TransportError:
            furthest, attempts = (out.tell(), 0) if out.tell() > furthest else (furthest, attempts + 1)
            if attempts == _ATTEMPTS_WITHOUT_PROGRESS:
                raise


def _append_rest(url: str, out: BinaryIO, size: int, show: Callable[[int], object]) -> None:
    headers = {**build_hf_headers(), "Accept-Encoding": "identity", "Range": f"bytes={out.tell()}-"}
    with get_session().stream(
        "GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT
    ) as reply:
        hf_raise_for_status(reply)
        if reply.status_code != httpx2.codes.PARTIAL_CONTENT:
            out.truncate(0)
            out.seek(0, os.SEEK_END)
        for chunk in reply.iter_bytes():
            out.write(chunk)
            if out.tell() > size:
                return
            show(out.tell())
    if out.tell() < size:
        raise httpx2.ReadError("the file ended early")


def _is_intact(path: Path, size: int, etag: str) -> bool:
    if path.stat().st_size != size:
        return False
    # The hub's tag for a large file is its SHA-256.
    if not re.fullmatch(r"[0-9a-f]{64}", etag):
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == etag


@contextmanager
def _explained(repo: str) -> Iterator[None]:
    instead = "or give the path of a .gguf file as the model"
    try:
        yield
    except HFValidationError as error:
        raise ConfigError(f"{repo!r} cannot be a repository's name. Check it, {instead}.") from error
    except OfflineModeIsEnabled as error:
        raise HubUnreachableError(
            f"{repo} is not in the cache, and HF_HUB_OFFLINE is set. Unset it, {instead}."
        ) from error
    except HfHubHTTPError as error:
        status = error.response.status_code
        if status in _REFUSALS:
            raise HubRefusedError(
                f"The hub refused {repo} (HTTP {status}). Check the name; "
                "a private or gated model needs a valid HF_TOKEN."
            ) from error
        raise HubUnreachableError(
            f"The hub failed to send {repo} (HTTP {status}). Try again later, {instead}."
        ) from error
    except (httpx2.HTTPError, ValueError) as error:
        # A ValueError is a page that is not the hub's, such as a network's sign-in form.
        raise HubUnreachableError(
            f"Cannot download {repo} from {constants.ENDPOINT}: {str(error).rstrip('.') or 'no answer'}. "
            f"Check the network and try again (a download carries on where it stopped), {instead}."
        ) from error
