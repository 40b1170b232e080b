import os
import subprocess
import sys

import pytest
from huggingface_hub import constants

from minimal_agent_plugins.models.local.cache import ModelCache
from minimal_agent_plugins.models.local.convert import SMOLLM2, to_gguf
from tests.plugins.models.local import tiny
from tests.plugins.models.local.loopback_hub import Hub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The hub for this process and its children."""
    server = Hub()
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # The library reads its variables on import.
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    yield server
    server.stop()


@pytest.fixture
def cache(hub, tmp_path):
    """The cache that child processes use by default."""
    return ModelCache(tmp_path / "hf" / "assets" / "minimal_agent")


@pytest.fixture(scope="session")
def tiny_gguf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    for name, data in tiny.source_files().items():
        (folder / name).write_bytes(data)
    to_gguf(folder, folder / "tiny.gguf", SMOLLM2)
    return folder / "tiny.gguf"


@pytest.fixture
def python(cache, tmp_path):
    """Start a program in a process that ends with the test."""
    children = []

    def start(program, *arguments):
        child = subprocess.Popen(
            [sys.executable, "-c", program, *map(str, arguments)],
            cwd=tmp_path,
            env={name: value for name, value in os.environ.items() if name != "HF_ASSETS_CACHE"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        children.append(child)
        return child

    yield start
    for child in children:
        with child:
            child.kill()
