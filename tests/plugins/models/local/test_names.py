import pytest

from minimal_agent import ConfigError
from minimal_agent_plugins.models.local.names import HubName, choose, parse

BIG = ["BF16/m-BF16-00001-of-00002.gguf", "BF16/m-BF16-00002-of-00002.gguf"]
FILES = ["README.md", "m-Q4_K_M.gguf", "m-Q4_K.gguf", "m-IQ4_K.gguf", "m.f16.gguf", "mmproj-F16.gguf", *BIG]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("o/r", ["m-Q4_K_M.gguf"]),
        ("o/r:q4_k", ["m-Q4_K.gguf"]),
        ("o/r:F16", ["m.f16.gguf"]),
        ("o/r/m-IQ4_K.gguf", ["m-IQ4_K.gguf"]),
        ("o/r:M-IQ4_K.GGUF", ["m-IQ4_K.gguf"]),
        ("o/r:BF16", BIG),
        (f"o/r/{BIG[1]}", BIG),
    ],
)
def test_a_hub_name_picks_its_files(name, files):
    assert choose(parse(name), FILES) == files


def test_a_lone_model_needs_no_quantisation():
    assert choose(HubName("o/r"), ["m-Q8_0.gguf"]) == ["m-Q8_0.gguf"]


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("o/r:Q2_K", FILES, "no file for Q2_K.*m-Q4_K_M.gguf"),
        ("o/r", ["a-Q4_K_M.gguf", "b-Q4_K_M.gguf"], "several files.*a-Q4_K_M.gguf, b-Q4_K_M.gguf"),
        ("o/r", ["model.safetensors"], "no GGUF file"),
    ],
)
def test_a_name_that_picks_no_single_model_says_what_there_is(name, files, message):
    with pytest.raises(ConfigError, match=message):
        choose(parse(name), files)


def test_a_file_wins_over_a_hub_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "o").mkdir()
    (tmp_path / "o/r").touch()
    assert parse("o/r") == parse("~/o/r") == tmp_path / "o/r"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gone.gguf", "no model file at .*gone.gguf"),
        ("models/gone.gguf", "no model file"),
        ("models/small/gone.gguf", "no model file"),
        ("~nobody-at-all/gone.gguf", "no model file"),
        ("models", "is a folder"),
        ("gpt-4o-mini", "owner/repo:QUANT"),
        ("../..:Q8_0", "owner/repo:QUANT"),
        ("", "owner/repo:QUANT"),
        ("x" * 5000, "owner/repo:QUANT"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_name_is_explained(name, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models/small").mkdir(parents=True)
    with pytest.raises(ConfigError, match=message):
        parse(name)
