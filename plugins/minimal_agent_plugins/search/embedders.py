"""MiniLM on this machine."""

import asyncio
import os
import threading
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from minimal_agent.plugins import off_loop

from .api import SearchError
from .config import SearchConfig

MINILM = "Xenova/all-MiniLM-L6-v2"
_FILES = ("tokenizer.json", "onnx/model.onnx")
_TOKENS = 256


def require(*modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise SearchError("Embeddings need an extra: pip install 'minimal-agent[search]'")


class MiniLM:
    lifetime = "process"

    def __init__(self, config: SearchConfig) -> None:
        self.name = config.model or MINILM
        self._loading: Future[tuple[Any, Any]] | None = None

    async def embed(self, texts: list[str]) -> list[list[float]]:
        if self._loading is None or (self._loading.done() and self._loading.exception()):
            self._loading = Future()
            self._loading.set_running_or_notify_cancel()
            # A daemon, so that a download never holds up an exit.
            threading.Thread(target=self._load, args=(self._loading,), daemon=True).start()
        return await off_loop(_encode, *await asyncio.wrap_future(self._loading), texts)

    def _load(self, loading: Future[tuple[Any, Any]]) -> None:
        try:
            require("numpy", "onnxruntime", "tokenizers", "huggingface_hub")
            vocabulary, weights = map(self._file, _FILES)
            os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
            import onnxruntime
            from tokenizers import Tokenizer

            options = onnxruntime.SessionOptions()
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            model = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
            loading.set_result((Tokenizer.from_file(vocabulary).compile(), model))
        except Exception as error:
            loading.set_exception(SearchError(f"{self.name} cannot be loaded: {error}"))

    def _file(self, name: str) -> str:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        if (folder := Path(self.name).expanduser()).is_absolute():
            return str(folder / name)
        cached = try_to_load_from_cache(self.name, name)
        return cached if isinstance(cached, str) else str(hf_hub_download(self.name, name))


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
