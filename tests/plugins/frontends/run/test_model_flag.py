import pytest

from minimal_agent.cli import configured_selection


@pytest.mark.parametrize(
    ("flags", "table"),
    [
        ({"model": "localhost:llama3:8b"}, {"backend": "localhost", "model": "llama3:8b"}),
        ({"model": "llama3:8b"}, {"model": "llama3:8b"}),
        ({"model": "local:8b", "backend": "openai"}, {"backend": "openai", "model": "local:8b"}),
    ],
)
def test_the_model_flag_may_name_its_backend(flags, table):
    config, _ = configured_selection(**flags)
    assert config.flags["llm"] == table
