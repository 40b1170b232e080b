"""Converts the published BF16 weights of a SmolLM to a GGUF, one tensor in memory at a time."""

import json
import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from .disk import publish, require_space
from .errors import ModelLoadError
from .progress import progress


@frozen
class Recipe:
    """How to convert one family of models, in llama.cpp's terms."""

    architecture: gguf.MODEL_ARCH
    pre_tokenizer: str
    quantisation: str

    def kind_of(self, name: str, shape: Sequence[int]) -> gguf.GGMLQuantizationType:
        # llama.cpp wants the norms' vectors at full precision.
        if len(shape) == 1:
            return gguf.GGMLQuantizationType.F32
        # These lose the most by rounding, and are a small part of the whole.
        if name.endswith(("embed_tokens.weight", "v_proj.weight")):
            return gguf.GGMLQuantizationType.Q8_0
        return gguf.GGMLQuantizationType[self.quantisation]


SMOLLM2 = Recipe(gguf.MODEL_ARCH.LLAMA, "smollm", "Q8_0")
SMOLLM3 = Recipe(gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe", "Q4_0")


@frozen
class _Tensor:
    name: str
    shape: tuple[int, ...]
    kind: gguf.GGMLQuantizationType
    file: Path
    offset: int

    @property
    def converted_size(self) -> int:
        return math.prod(gguf.quant_shape_to_byte_shape(self.shape, self.kind))

    def read(self) -> NDArray[np.float32]:
        # numpy has no BF16, which is the upper half of a float32.
        bits = np.fromfile(self.file, "<u2", math.prod(self.shape), offset=self.offset).astype(np.uint32)
        bits <<= 16
        return bits.view(np.float32).reshape(self.shape)


def source_files(files: Sequence[str]) -> list[str]:
    """Which of a repository's files a conversion reads."""
    weights = [file for file in files if file.endswith(".safetensors") and "/" not in file]
    return ["config.json", "tokenizer.json", *weights]


def to_gguf(source: Path, target: Path, recipe: Recipe) -> None:
    partial = target.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    try:
        with closing(gguf.GGUFWriter(partial, gguf.MODEL_ARCH_NAMES[recipe.architecture])) as writer:
            config = json.loads((source / "config.json").read_bytes())
            writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{recipe.quantisation}"])
            writer.add_tokenizer_pre(recipe.pre_tokenizer)
            _describe_network(writer, config)
            _describe_tokenizer(writer, config, json.loads((source / "tokenizer.json").read_bytes()))
            _write_weights(writer, config, recipe, source, target)
        publish(partial, target)
    except (KeyError, ValueError) as error:
        raise ModelLoadError(
            f"Cannot convert the files in {source}: {error!r}. Delete that folder and try again."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    tokens = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    types = {}
    for token in tokenizer["added_tokens"]:
        tokens[token["id"]] = token["content"]
        types[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    # A merge is published as "a b" or as ["a", "b"].
    merges = [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    numbers = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list([tokens[number] for number in numbers])
    writer.add_token_types([types.get(number, gguf.TokenType.NORMAL) for number in numbers])
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _write_weights(
    writer: gguf.GGUFWriter, config: dict[str, Any], recipe: Recipe, source: Path, target: Path
) -> None:
    tensors = [tensor for file in sorted(source.glob("*.safetensors")) for tensor in _index(file, recipe)]
    if not tensors:
        raise ValueError("there are no weights")
    total = sum(tensor.converted_size for tensor in tensors)
    require_space(target.parent, total)
    names = gguf.get_tensor_name_map(recipe.architecture, config["num_hidden_layers"])
    for tensor in tensors:
        name = names[tensor.name.removesuffix(".weight")] + ".weight"
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), tensor.converted_size, tensor.kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    done = 0
    with progress(f"Converting to {target.name}", total) as show:
        for tensor in tensors:
            values = tensor.read()
            if tensor.name.endswith(("q_proj.weight", "k_proj.weight")):
                values = _pair_rotary_rows(values, config["hidden_size"] // config["num_attention_heads"])
            writer.write_tensor_data(gguf.quantize(values, tensor.kind))
            done += tensor.converted_size
            show(done)


def _index(weights: Path, recipe: Recipe) -> list[_Tensor]:
    """A safetensors file is the length of a JSON header, the header, and the tensors' bytes."""
    with weights.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(min(length, 10_000_000)))
    header.pop("__metadata__", None)
    if any(entry["dtype"] != "BF16" for entry in header.values()):
        raise ValueError("the weights are not BF16")
    tensors = []
    for name, entry in header.items():
        shape, offset = tuple(entry["shape"]), 8 + length + entry["data_offsets"][0]
        tensors.append(_Tensor(name, shape, recipe.kind_of(name, shape), weights, offset))
    return tensors


def _pair_rotary_rows(matrix: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    within_head = np.arange(head_size).reshape(2, -1).T.ravel()
    return matrix[np.add.outer(np.arange(0, len(matrix), head_size), within_head).ravel()]
