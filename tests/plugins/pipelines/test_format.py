import re
from pathlib import Path

import pytest

from minimal_agent import ConfigError
from minimal_agent_plugins.pipelines.format import parse_pipeline
from minimal_agent_plugins.pipelines.library import load_pipelines

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))
BAD = {
    "": "the file must be a mapping",
    "steps: []": "steps must be a list",
    "step: [{transform: 1}]": "step: unknown key",
    "steps: [{transform: 1, tool: a}]": "steps.1 must have exactly one",
    "steps: [{tool: a, arg: {b: 1}}]": "steps.1.arg: unknown key",
    "steps: [{tool: a, tool: b}]": "line 1: the key 'tool' is there twice",
    "steps: [{transform: 1, on_error: retry}]": "steps.1.on_error must be",
    "steps: [{transform: '1 +'}]": "steps.1.transform: It is not valid",
    "steps: [{transform: b}, {transform: 1, name: b}]": "steps.1.transform: no earlier step is named 'b'",
    "steps: [{for_each: [1], steps: [{tool: a, args: {b: '{{ itme }}'}}]}]": "steps.1.steps.1.args.b: no",
    "steps:\n- agent: {{ input }}": "line 2: put a value that starts with {{ in quotes",
    "steps: [{agent: a, schema: {type: text}}]": "steps.1.schema.type: ",
    "steps: [{agent: a, schema: {$ref: '#'}}]": "steps.1.schema.$ref: ",
    "steps:\n\t- tool: a": "line 2 is not valid YAML",
    "steps: &a [*a]": "it is nested past",
    "[" * 100_000: "it is nested past",
    BOMB: "its aliases expand past",
}


@pytest.mark.parametrize("text", BAD, ids=BAD.values())
def test_a_mistake_is_named_by_file_and_key(text):
    with pytest.raises(ConfigError, match=re.escape(f"p.yaml: {BAD[text]}")):
        parse_pipeline(text, "p")


def test_a_file_as_people_save_it_reads_like_a_clean_one(save, workspace):
    save(
        "A.YML",
        "\ufeff---\r\nDescription:\r\nSteps:\r\n- Tool: t\r\n  args: {a: no, b: 12:30, c: 007, d: 7}\r\n",
    )
    save("._A.yaml", "\0")
    assert load_pipelines(workspace)["a"].steps[0]["args"] == {"a": "no", "b": "12:30", "c": "007", "d": 7}


def test_calls_must_lead_somewhere_and_never_back(save, workspace):
    save("a", "steps: [{parallel: {x: [{call: b}]}}]")
    with pytest.raises(ConfigError, match=r"a.yaml: steps.1.parallel.x.1.call: there is no pipeline 'b'"):
        load_pipelines(workspace)
    save("b", "steps: [{call: c}]")
    save("c", "steps: [{call: a}]")
    with pytest.raises(ConfigError, match=r"a.yaml: .*call: it calls itself: a -> b -> c -> a"):
        load_pipelines(workspace)


def test_a_repository_cannot_replace_the_users_pipeline(save, workspace):
    save("a", "steps: [{transform: 1}]")
    own = save("a", "steps: [{transform: 2}]", Path.home())
    assert load_pipelines(workspace)["a"].source == str(own)
