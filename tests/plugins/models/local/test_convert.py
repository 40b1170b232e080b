import gguf
import numpy as np
import pytest

from minimal_agent_plugins.models.local.convert import SMOLLM2, SMOLLM3, to_gguf
from minimal_agent_plugins.models.local.errors import ModelLoadError
from tests.plugins.models.local import tiny


def test_weights_survive_and_rotary_rows_are_paired(tiny_gguf):
    tensors = gguf.GGUFReader(tiny_gguf).tensors
    converted = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in tensors}
    original = tiny.weights()
    paired = [head + half + row for head in (0, 32) for row in range(16) for half in (0, 16)]
    assert len(converted) == len(original)
    for name, expected in {
        "output_norm": original["model.norm.weight"],
        "blk.0.attn_v": original["model.layers.0.self_attn.v_proj.weight"],
        "blk.0.attn_q": original["model.layers.0.self_attn.q_proj.weight"][paired],
        "blk.0.attn_k": original["model.layers.0.self_attn.k_proj.weight"][paired],
    }.items():
        np.testing.assert_allclose(converted[f"{name}.weight"], expected, atol=0.05)


def test_smollm3_is_read_from_all_its_files_with_its_added_tokens(tmp_path):
    for name, data in tiny.smollm3_files().items():
        (tmp_path / name).write_bytes(data)
    to_gguf(tmp_path, tmp_path / "out.gguf", SMOLLM3)
    model = gguf.GGUFReader(tmp_path / "out.gguf")
    kinds = {tensor.name.removesuffix(".weight"): tensor.tensor_type.name for tensor in model.tensors}
    assert len(kinds) == len(tiny.weights())
    assert (kinds["token_embd"], kinds["blk.0.attn_v"], kinds["blk.0.ffn_up"]) == ("Q8_0", "Q8_0", "Q4_0")
    assert model.fields["general.architecture"].contents() == "smollm3"
    assert model.fields["tokenizer.ggml.merges"].contents() == ["t h"]
    assert model.fields["tokenizer.ggml.tokens"].contents()[:2] == ["<tool_call>", "<|im_start|>"]
    types = model.fields["tokenizer.ggml.token_type"].contents()
    assert types[:2] == [gguf.TokenType.USER_DEFINED, gguf.TokenType.CONTROL]


@pytest.mark.parametrize("damaged", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_damaged_source_is_explained_and_leaves_no_model(damaged, tmp_path):
    for name, data in tiny.source_files().items():
        (tmp_path / name).write_bytes(data[:-100] if name == damaged else data)
    with pytest.raises(ModelLoadError, match="Delete that folder"):
        to_gguf(tmp_path, tmp_path / "out.gguf", SMOLLM2)
    assert not list(tmp_path.glob("out*"))
