"""A BERT sentence encoder in NumPy, so that a model's own weights run without PyTorch. All of it blocks."""

import json
import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

Floats = NDArray[Any]
TOKENS = 128


class Encoder:
    def __init__(self, config: str, vocabulary: str, weights: str) -> None:
        self._config = json.loads(Path(config).read_bytes())
        if (self._config.get("model_type"), self._config.get("hidden_act")) != ("bert", "gelu"):
            raise ValueError("it is not a BERT model with GELU")
        self._weights = load_file(weights)
        self._tokenizer = Tokenizer.from_file(vocabulary).compile()
        self._vector = lru_cache(maxsize=4096)(self._encode)

    def cosines(self, query: str, texts: list[str]) -> list[float]:
        wanted = self._encode(query)
        return [float(self._vector(text) @ wanted) for text in texts]

    def _encode(self, text: str) -> Floats:
        """The mean of the tokens' states, at unit length."""
        ids = list(self._tokenizer.encode(text, padding=None, truncation=None).ids)
        ids = [*ids[:-1][: TOKENS - 1], ids[-1]]
        states = self._norm(
            "embeddings",
            self._weights["embeddings.word_embeddings.weight"][ids]
            + self._weights["embeddings.position_embeddings.weight"][: len(ids)]
            + self._weights["embeddings.token_type_embeddings.weight"][0],
        )
        for number in range(self._config["num_hidden_layers"]):
            states = self._layer(f"encoder.layer.{number}", states)
        mean: Floats = states.mean(0)
        return mean / float(np.linalg.norm(mean))

    def _layer(self, name: str, states: Floats) -> Floats:
        heads = (len(states), self._config["num_attention_heads"], -1)
        query, key, value = (
            self._dense(f"{name}.attention.self.{part}", states).reshape(heads).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        attention = query @ key.swapaxes(1, 2) / math.sqrt(key.shape[-1])
        attention = np.exp(attention - attention.max(-1, keepdims=True))
        mixed = (attention @ value / attention.sum(-1, keepdims=True)).swapaxes(0, 1).reshape(states.shape)
        output = f"{name}.attention.output"
        attended = self._norm(output, states + self._dense(f"{output}.dense", mixed))
        inner = _gelu(self._dense(f"{name}.intermediate.dense", attended))
        return self._norm(f"{name}.output", attended + self._dense(f"{name}.output.dense", inner))

    def _dense(self, name: str, states: Floats) -> Floats:
        result: Floats = states @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
        return result

    def _norm(self, name: str, states: Floats) -> Floats:
        spread = np.sqrt(states.var(-1, keepdims=True) + self._config["layer_norm_eps"])
        result: Floats = (states - states.mean(-1, keepdims=True)) / spread
        result *= self._weights[f"{name}.LayerNorm.weight"]
        result += self._weights[f"{name}.LayerNorm.bias"]
        return result


def _gelu(x: Floats) -> Floats:
    """The usual approximation, since NumPy has no erf."""
    result: Floats = 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)))
    return result
