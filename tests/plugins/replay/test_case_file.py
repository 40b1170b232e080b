import sys
from pathlib import Path

import pytest

from minimal_agent import ConfigError
from minimal_agent.config import trust
from minimal_agent_plugins.replay.evals.cases import Case, load_suite

CLEAN = """\
cases:
  - name: café
    task: Which port is set?
    files:
      conf/app.ini: |
        port = 81
        debug = no
    expect:
      not_contains: 80
"""
ONE = "cases:\n  - name: a\n    task: Go.\n"


def load(text, **options):
    Path("cases.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_suite("cases.yaml", **options)


@pytest.fixture
def module(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("own_code.py").write_text(
        "import dataclasses, pathlib\npathlib.Path('imported').touch()\n"
        "@dataclasses.dataclass\nclass Customer:\n    id: str\n    age: int\n    notes: list\n"
        "def fine(outcome): return True\n"
    )
    yield
    sys.modules.pop("own_code", None)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "# Ports\n\n---\n" + CLEAN.rstrip() + "  # the old one",
        CLEAN.replace("conf/", ".\\conf\\"),
        CLEAN.replace("not_contains", "Not-Contains"),
        CLEAN.replace("not_contains: 80", "- not: {contains: '80'}"),
        CLEAN.replace("80", "80\xa0"),
        CLEAN.removeprefix("cases:\n"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved_or_typed(saved):
    clean = load(CLEAN)
    assert clean.cases[0].files == {"conf/app.ini": "port = 81\ndebug = no\n"}
    assert load(saved) == clean


@pytest.mark.parametrize("text", ["81", "no", "1.10", "007", "12:30", "2026-01-02", "null", "true", "1e3"])
def test_a_value_with_no_quotes_is_the_text_that_was_typed(text):
    case = load(f"- task: {text}\n  files:\n    a: {text}\n  expect:\n    contains: {text}").cases[0]
    assert (case.task, case.files["a"], case.expect[0].rule.value) == (text, text, text)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "empty"),
        ("cases: []", 1, "empty list"),
        (ONE, 2, "no check"),
        (ONE + "    expect: {}", 2, "no check"),
        (ONE + "    expect:", 2, "no check"),
        (ONE + "    expect: {contains: []}", 4, "empty list"),
        (ONE + "    expect: {contains: ''}", 4, "no value"),
        (ONE + "    expect: {output: {}}", 4, "no value"),
        (ONE + "    expect: {files: {}}", 4, "files"),
        (ONE + "    expect:\n      contians: a", 5, "Did you mean 'contains'"),
        (ONE + "    expect:\n      contains: a\n      contains: b", 6, "twice"),
        (ONE + "    expect: {contains: 1,000}", 4, "comma"),
        (ONE + "    expect:\n      contains: bug #12", 5, "drops the #"),
        (ONE + "    expect:\n      contains: #fff", 5, "#"),
        (ONE + "    expect:\n      not_contains: \u201csecret\u201d", 5, "curly"),
        (ONE + "    expect:\n      command: ! grep a b", 5, "drops a !"),
        (ONE + "    expect:\n      regex: [0-9]", 5, "as a list"),
        (ONE + '    expect:\n      not_regex: "\\bno\\b"', 5, "backspace"),
        (ONE + '    expect:\n      regex: "\\d"', 5, "single quotes"),
        (ONE + "    expect:\n      regex: (a", 5, "not a regular expression"),
        (ONE + "    expect:\n      not_called: shell, write_file", 5, "not a tool's name"),
        (ONE + "    expect:\n\tcontains: a", 5, "tabs"),
        (ONE + "    expect: {contains: a}\n    repeats: 1.5", 5, "whole number"),
        (ONE + "    expect: {contains: a}\n    timeout: 2m", 5, "no unit"),
        (ONE + "    expect: {contains: a}\n    folder: missing", 5, "no folder"),
        (ONE + "    expect: {contains: a}\n    output: {port: 81}", 5, "under expect"),
        (ONE + "    expect: {contains: a}\n  - {name: a, task: b, expect: {contains: c}}", 5, "also named"),
        (ONE + "    expect: {contains: a}\n    files: {a: b, a/c: d}", 2, "both as a file"),
        (CLEAN.replace("name: ", "name:\xa0"), 2, "no-break space"),
        (CLEAN.encode("cp1252"), 2, "UTF-8"),
        ("cases: " + "[" * 100, 1, "nested"),
        ("cases: &a [*a]", 1, "aliases"),
    ],
)
def test_a_bad_file_names_its_line(text, line, words):
    with pytest.raises(ConfigError, match=rf"^cases\.yaml, line {line}: .*{words}"):
        load(text)


@pytest.mark.parametrize("path", ["../a", "/tmp/a", "a/../../b", "..\\a", "C:\\a", "~/a", "."])
@pytest.mark.parametrize(
    "where", ["files: {{'{}': a}}\n    expect: {{contains: a}}", "expect: {{files: '{}'}}"]
)
def test_a_path_cannot_leave_the_workspace(path, where):
    with pytest.raises(ConfigError, match=r"line 4: .* not a path inside"):
        load(ONE + "    " + where.format(path))


def test_no_file_is_written_through_a_link_that_leads_out(tmp_path):
    for name in ("source", "outside", "scratch"):
        (tmp_path / name).mkdir()
    (tmp_path / "source/link").symlink_to(tmp_path / "outside")
    case = Case("a", "Go.", {"contains": "a"}, folder=tmp_path / "source", files={"link/a": "x"})
    with pytest.raises(ConfigError, match="leads out"):
        case.write_files(tmp_path / "scratch")
    assert not [*(tmp_path / "outside").iterdir()]


def test_a_case_adds_to_the_defaults():
    suite = load(
        "repeats: 3\nvariants: {small: m1, terse: {prompt: Be brief.}}\n"
        "defaults: {files: {a: 1, b: 2}, expect: {not_called: shell}, timeout: 9}\n"
        "cases:\n- {turns: [One., Two.], files: {b: 3}, expect: {contains: x}, timeout: 4}\n- {task: Three.}"
    )
    first, second = suite.cases
    assert (first.turns, first.files, first.timeout) == (("One.", "Two."), {"a": "1", "b": "3"}, 4)
    assert [check.kind for check in first.expect] == ["not_called", "contains"]
    assert (second.name, second.files, second.timeout, second.repeats) == (
        "Three.",
        {"a": "1", "b": "2"},
        9,
        3,
    )
    variants = [(each.name, each.model, each.prompt) for each in suite.variants]
    assert variants == [("small", "m1", None), ("terse", None, "Be brief.")]


@pytest.mark.parametrize(
    "line",
    [
        "defaults: {expect: {function: 'own_code:fine'}}",
        "defaults: {output: 'own_code:Customer'}",
        "defaults: {services: {'own_code:Customer': {id: a, age: 1, notes: []}}}",
        "defaults: {folder: ..}",
        "variants: {a: {agent: 'own_code:fine'}}",
        "variants: {a: {plugins: [own_code]}}",
    ],
)
def test_code_and_outside_files_need_trust_in_this_very_content(line, module):
    text = f"{line}\n{ONE}    expect: {{contains: a}}\n"
    with pytest.raises(ConfigError, match=r"line 1: .* minimal-agent trust cases\.yaml"):
        load(text)
    assert not Path("imported").exists()
    trust(Path("cases.yaml").absolute(), text.encode())
    assert load(text).cases
    with pytest.raises(ConfigError, match="needs your trust"):
        load(text + "# changed")


def test_each_attempt_gets_services_of_its_own_with_the_types_of_their_fields(module):
    text = (
        ONE
        + "    expect: {contains: a}\n    services:\n      own_code:Customer: {id: 1.10, age: 7, notes: []}"
    )
    case = load(text, trust=True).cases[0]
    [first] = case.make_services().values()
    first.notes.append("seen")
    [second] = case.make_services().values()
    assert (second.id, second.age, second.notes) == ("1.10", 7, [])
