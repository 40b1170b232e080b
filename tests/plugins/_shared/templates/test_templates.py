import pytest

from minimal_agent_plugins._shared.templates import api
from minimal_agent_plugins._shared.templates.api import TemplateError, check_template, evaluate, render


async def test_values_are_data_and_never_templates():
    assert await render("Hi {{ name }}!", {"name": "{{ 6 * 7 }} \ud83d"}) == "Hi {{ 6 * 7 }} \ud83d!"
    assert await evaluate("order.items | map(attribute='n')", {"order": {"items": [{"n": 1}, {"n": 2}]}}) == [
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{{ missing }}", "'missing' is undefined"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{% include 'x' %}", "no loader"),
        ("{% for a in range(99999) %}xxxx{% endfor %}", "256,000 characters"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "limit of 1 s"),
        ("{{ 9 ** (9 ** 99) }}", "limit of"),
        ("{{ 'x' * 10 ** 10 }}", "512 MiB"),
    ],
)
async def test_a_template_is_really_stopped_and_the_next_one_works(monkeypatch, text, cause):
    monkeypatch.setattr(api, "SECONDS", 1 if "limit of" in cause else 5)
    check_template(text)
    with pytest.raises(TemplateError, match=cause):
        await render(text, {})
    assert await evaluate("1 + 1", {}) == 2


async def test_mistakes_are_found_before_anything_runs():
    for text in ("a +", "a | nope", "a is nope", "(" * 5000):
        with pytest.raises(TemplateError):
            check_template("{{ (" + text + ") }}")
    with pytest.raises(TemplateError, match="'nope' is undefined"):
        await evaluate("[nope]", {})
