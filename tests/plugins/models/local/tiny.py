"""A Llama with random weights, small enough to convert and load in a moment."""

import json

import numpy as np

WIDTH = 64
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]


def weights():
    random = np.random.default_rng(1)
    matrices = [f"self_attn.{x}_proj" for x in "qkvo"] + [f"mlp.{x}_proj" for x in ("gate", "up", "down")]
    shapes = {
        "embed_tokens": (len(vocabulary()), WIDTH),
        "norm": (WIDTH,),
        "layers.0.input_layernorm": (WIDTH,),
        "layers.0.post_attention_layernorm": (WIDTH,),
        **{f"layers.0.{name}": (WIDTH, WIDTH) for name in matrices},
    }
    tensors = {f"model.{name}.weight": random.normal(size=shape) for name, shape in shapes.items()}
    # Only letters get large logits, so that a reply is valid UTF-8.
    letters = np.array([token.isascii() and token.isalpha() for token in vocabulary()])
    tensors["model.embed_tokens.weight"][~letters] *= 0.01
    return {name: values.astype(np.float32) for name, values in tensors.items()}


def vocabulary():
    # Byte-level BPE spells the 68 unprintable bytes with the characters from 256 on.
    codes = [*range(33, 127), *range(161, 173), *range(174, 256 + 68)]
    return [*SPECIAL, *map(chr, codes), "th"]


def safetensors(tensors):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in tensors:
        halves = (values.view(np.uint32) >> 16).astype("<u2").tobytes()
        header[name] = {
            "dtype": "BF16",
            "shape": values.shape,
            "data_offsets": [len(data), len(data + halves)],
        }
        data += halves
    index = json.dumps(header).encode()
    return len(index).to_bytes(8, "little") + index + data


def source_files():
    """As SmolLM2 is published."""
    config = {
        "max_position_embeddings": 8192,
        "num_hidden_layers": 1,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000,
        "vocab_size": len(vocabulary()),
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    tokenizer = {
        "model": {"vocab": {token: n for n, token in enumerate(vocabulary())}, "merges": ["t h"]},
        "added_tokens": [{"id": n, "content": text, "special": True} for n, text in enumerate(SPECIAL)],
    }
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors": safetensors(weights().items()),
    }


def smollm3_files():
    """As SmolLM3 is published: weights in two files, merges as pairs, added tokens outside the vocabulary."""
    files = source_files()
    tokenizer = json.loads(files["tokenizer.json"])
    for token in tokenizer["added_tokens"]:
        del tokenizer["model"]["vocab"][token["content"]]
    tokenizer["added_tokens"][0] |= {"content": "<tool_call>", "special": False}
    tokenizer["model"]["merges"] = [["t", "h"]]
    tensors = list(weights().items())
    return {
        "config.json": files["config.json"],
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model-00001-of-00002.safetensors": safetensors(tensors[:5]),
        "model-00002-of-00002.safetensors": safetensors(tensors[5:]),
    }
