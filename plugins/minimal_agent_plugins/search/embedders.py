"""MiniLM on this machine, and the packages that embeddings need."""

import asyncio
import os
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from minimal_agent import MissingExtraError
from minimal_agent.plugins import Runtime, in_own_thread, off_loop
from minimal_agent_plugins._shared.checks import Finding

from .api import SearchError
from .config import SearchConfig

MINILM = "Xenova/all-MiniLM-L6-v2"
_FILES = ("tokenizer.json", "onnx/model.onnx")
_TOKENS = 256
_MODULES = ("numpy", "onnxruntime", "tokenizers", "huggingface_hub")
RERANK_MODULES = ("numpy", "safetensors", "tokenizers", "huggingface_hub")


def require(*modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise SearchError(str(MissingExtraError("Searching by meaning", "search")))


def check_search(runtime: Runtime) -> list[Finding]:
    """For `minimal-agent doctor`."""
    config = runtime.service(SearchConfig)
    findings = []
    if (kind := config.embeddings) != "off":
        findings.append(_check(f"{kind} embeddings need", *(_MODULES if kind == "local" else ["numpy"])))
    if config.rerank:
        findings.append(_check("reranking needs", *RERANK_MODULES))
    return findings


def _check(needs: str, *modules: str) -> Finding:
    try:
        require(*modules)
    except SearchError as error:
        return Finding("warning", "search", str(error))
    return Finding("ok", "search", f"what {needs} is installed")


class MiniLM:
    lifetime = "process"

    def __init__(self, config: SearchConfig) -> None:
        self.name = config.model or MINILM
        self._loading: Future[tuple[Any, Any]] | None = None

    async def embed(self, texts: list[str]) -> list[list[float]]:
        if self._loading is None or (self._loading.done() and self._loading.exception()):
            self._loading = in_own_thread(self._load)  # so that a download never holds up an exit
        return await off_loop(_encode, *await asyncio.wrap_future(self._loading), texts)

    def _load(self) -> tuple[Any, Any]:
        try:
            require(*_MODULES)
            vocabulary, weights = (model_file(self.name, name) for name in _FILES)
            os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
            import onnxruntime
            from tokenizers import Tokenizer

            options = onnxruntime.SessionOptions()
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            model = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
            return Tokenizer.from_file(vocabulary).compile(), model
        except Exception as error:
            raise SearchError(f"{self.name} cannot be loaded: {error}") from error


def model_file(model: str, name: str) -> str:
    """The path of a model's file, in an absolute folder or from the hub. It may download."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if (folder := Path(model).expanduser()).is_absolute():
        return str(folder / name)
    cached = try_to_load_from_cache(model, name)
    return cached if isinstance(cached, str) else str(hf_hub_download(model, name))


def _encode(tokenizer: Any, model: Any, texts: list[str]) -> list[list[float]]:
    import numpy as np

    rows = [list(tokenizer.encode(text, padding=None, truncation=None).ids) for text in texts]
    rows = [[*row[:-1][: _TOKENS - 1], row[-1]] for row in rows]
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    mask = np.zeros_like(ids)
    for index, row in enumerate(rows):
        ids[index, : len(row)], mask[index, : len(row)] = row, 1
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    states = model.run(None, {each.name: inputs[each.name] for each in model.get_inputs()})[0]
    means: list[list[float]] = ((states * mask[..., None]).sum(1) / mask.sum(1, keepdims=True)).tolist()
    return means
