"""llama.cpp's server, on threads of this process. Each model is loaded once and stays until exit."""

import atexit
import ctypes
import os
import secrets
import socket
import threading
from contextlib import suppress
from pathlib import Path

import gguf
import loky
import psutil
import xllamacpp
from attrs import field, frozen

from . import background, smollm
from .config import LocalConfig
from .errors import ModelLoadError

_CONTEXT_WINDOW = 16384
# A request is cancelled, and the server stops, only between batches.
_BATCH_TOKENS = 64


@frozen
class Server:
    model: Path
    url: str
    key: str = field(repr=False)
    states: Path
    """The only folder where the server may save and restore its state."""
    context_window: int
    pid: int = field(factory=os.getpid)
    """The process that runs it. A forked child is only a client."""


_lock = threading.Lock()
_servers: dict[tuple[Path, LocalConfig], Server] = {}
# Dropping the last reference is the only way to stop one, so there is no other.
_running: list[xllamacpp.Server] = []


def serve(model: Path, config: LocalConfig, states: Path) -> Server:
    identity = model.resolve(), config
    with _lock:
        background.stop_if_exiting()
        if identity not in _servers:
            key = secrets.token_urlsafe(32)
            _require_gguf(model)
            try:
                parameters = _parameters(model, config, key, states)
                _running.append(xllamacpp.Server(parameters))
            except RuntimeError:
                raise ModelLoadError(_diagnose(model)) from None
            # This waits for the server's loop, which would miss a stop that came before it began.
            _running[-1].handle_metrics()
            _servers[identity] = Server(model, _running[-1].listening_address, key, states, parameters.n_ctx)
        return _servers[identity]


@atexit.register
def _stop_all() -> None:
    # The library's threads must end before its static objects are destroyed.
    background.stop()
    with _lock:
        _hang_up({server.url for server in _servers.values() if server.pid == os.getpid()})
        _running.clear()


def _leave_to_parent() -> None:
    """A forked child has none of the servers' threads, so it goes on calling its parent's."""
    global _lock
    _lock = threading.Lock()
    libc = ctypes.CDLL(None)
    if _running and hasattr(libc, "on_exit"):
        # The library's static destructors would crash, so leave before them, once Python has ended.
        libc.on_exit(libc._exit, None)
    while _running:
        # Never freed, since that would wait for those threads.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_running.pop()))
    # With a copy of the listening socket open, a call would wait for ever once the parent has ended.
    urls = {server.url for server in _servers.values()}
    for end in psutil.Process().net_connections("tcp4") if urls else ():
        if end.laddr and f"http://{end.laddr.ip}:{end.laddr.port}" in urls:
            os.close(end.fd)


os.register_at_fork(after_in_child=_leave_to_parent)


def _hang_up(urls: set[str]) -> None:
    """A stopping server waits for its clients, and holds the GIL, so they could never close by themselves."""
    for client in psutil.Process().net_connections("tcp4") if urls else ():
        if client.raddr and f"http://{client.raddr.ip}:{client.raddr.port}" in urls:
            with suppress(OSError), socket.fromfd(client.fd, client.family, client.type) as copy:
                copy.shutdown(socket.SHUT_RDWR)


def _parameters(model: Path, config: LocalConfig, key: str, states: Path) -> xllamacpp.CommonParams:
    params = xllamacpp.CommonParams()
    params.model.path = str(model)
    params.offline = True
    params.verbosity = -1

    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [key]
    # No web page has an origin under .invalid, so none may read a reply.
    params.cors_origins = "http://none.invalid"
    params.cors_credentials = False
    params.ui = False
    params.endpoint_slots = False
    params.endpoint_metrics = True
    params.slot_save_path = f"{states}/"

    threads = config.threads or loky.cpu_count(only_physical_cores=True)
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    if config.gpu_layers is not None:
        params.n_gpu_layers = config.gpu_layers
    params.n_ctx = config.context_window or _CONTEXT_WINDOW
    params.n_batch = params.n_ubatch = _BATCH_TOKENS
    params.n_parallel = 1
    params.cache_ram_mib = 1024
    params.warmup = False

    if family := smollm.family_of(model):
        params.chat_template = family.template()
        params.n_ctx = config.context_window or family.context_window
        params.n_predict = smollm.MAX_REPLY_TOKENS
        params.sampling.temp = 0
    return params


def _require_gguf(model: Path) -> None:
    try:
        with model.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise ModelLoadError(f"Cannot read {model}: {error.strerror}. Check its permissions.") from error
    if magic != b"GGUF":
        raise ModelLoadError(f"{model} is not a GGUF file. Delete it and download it again, or name another.")


def _diagnose(model: Path) -> str:
    """The library says only that it failed."""
    with suppress(ValueError, IndexError, KeyError, OverflowError):
        architecture = gguf.GGUFReader(model).fields["general.architecture"].contents()
        return (
            f"llama.cpp cannot load {model}. If memory is short, lower context_window under [local] or use a "
            f"smaller model. If its architecture, {architecture!r}, is new, run: pip install -U xllamacpp"
        )
    return f"{model} is damaged or incomplete. Delete it and download it again."
