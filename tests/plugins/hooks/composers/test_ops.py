import pytest

from minimal_agent import ConfigError
from minimal_agent.config import Config, Layer
from minimal_agent_plugins.hooks.api import EventKind, HookEvent
from minimal_agent_plugins.hooks.composers.config import event_kinds, load
from minimal_agent_plugins.hooks.composers.engine import Engine
from minimal_agent_plugins.hooks.composers.records import audit


class Kinds:
    def under(self, config):
        kinds = [*(EventKind(name, ("k", "n")) for name in "abc"), *event_kinds(config)]
        return {kind.name: kind for kind in kinds}


def composers(*rules):
    first = Layer("user.toml", {"composers": {"rules": [{"name": "other", "op": "any", "on": "c"}]}})
    return load(Config([first, Layer("my.toml", {"composers": {"rules": list(rules)}})]), Kinds())


def play(script, **rule):
    """ "a1@3" is the event a with the key 1 at second 3, and "@9" only moves the clock."""
    engine, seen = Engine(), []
    engine.configure(composers({"name": "x", "ttl": 10, **rule}))
    for number, word in enumerate(script.split()):
        event, _, now = word.partition("@")
        now = float(now or 0)
        fields = {"k": event[1:] or None, "n": number}
        for each in engine.feed(HookEvent(event[0], fields), now) if event else engine.advance(now):
            if each.what != "disarmed":
                seen.append((each.what, number, [one["n"] for one in each.event().fields["inputs"]]))
    return seen


AB = {"inputs": ["a", "b"]}
KEYED = {**AB, "correlate_by": "k"}
DEADLINE = {"op": "deadline", "on": "a", "until": "b"}


@pytest.mark.parametrize(
    ("rule", "script", "expected"),
    [
        ({"op": "any", **AB}, "a b", [("fired", 0, [0]), ("fired", 1, [1])]),
        ({"op": "any", "on": {"on": "a", "match": {"k": "2"}}}, "a1 a2", [("fired", 1, [1])]),
        ({"op": "all", **AB}, "b b a a", [("fired", 2, [2, 1])]),
        ({"op": "all", **AB}, "a b@10", [("expired", 1, [0])]),
        ({"op": "all", **KEYED}, "a b", [("fired", 1, [0, 1])]),
        ({"op": "correlate_by", **KEYED}, "a a1 b2 b1", [("no_key", 0, [0]), ("fired", 3, [1, 3])]),
        ({"op": "seq", **AB}, "b a a b b", [("fired", 3, [1, 3])]),
        ({"op": "seq", "inputs": ["a", "a"]}, "a a a", [("fired", 1, [0, 1])]),
        ({"op": "count", "on": "a", "count": 2}, "a a a a", [("fired", 1, [0, 1]), ("fired", 3, [2, 3])]),
        ({"op": "window", "on": "a"}, "a a@9 a@10 @19 @20", [("fired", 2, [0, 1]), ("fired", 4, [2])]),
        ({"op": "debounce", "on": "a"}, "a a@9 @18 @19 @99", [("fired", 3, [1])]),
        ({"op": "debounce", **KEYED}, "a1 a2@4 a2@8 a2@12", [("fired", 3, [0])]),
        ({"op": "debounce", "on": "a", "ttl": "2 M"}, "a @119 @120", [("fired", 2, [0])]),
        (DEADLINE, "a a@9 @10 @99", [("fired", 2, [0])]),
        (DEADLINE, "a b@9 @99", []),
        (DEADLINE, "a b@10", [("fired", 1, [0])]),
        ({**DEADLINE, "correlate_by": "k"}, "a1 a2 b1 @10", [("fired", 3, [1])]),
        ({**DEADLINE, "until": "a"}, "a a@9 @18 @19", [("fired", 3, [1])]),
        ({"op": "all", **KEYED, "capacity": 1}, "a1 a2 b2", [("capacity", 1, [0]), ("fired", 2, [1, 2])]),
        (
            {"op": "all", **KEYED, "capacity": 1, "drop": "newest"},
            "a1 a2 b1",
            [("capacity", 1, [1]), ("fired", 2, [0, 2])],
        ),
    ],
)
def test_each_op_fires_when_it_should(rule, script, expected):
    assert play(script, **rule) == expected


def test_many_keys_can_wait_at_once():
    script = " ".join(f"a{key}" for key in range(500))
    seen = play(f"{script} @10", op="debounce", on="a", correlate_by="k")
    assert [what for what, *_ in seen] == ["fired"] * 500


@pytest.mark.parametrize(("drop", "first"), [("oldest", 9000), ("newest", 0)])
def test_a_key_holds_a_thousand_events_and_the_rest_are_one_record(drop, first):
    engine = Engine()
    engine.configure(composers({"name": "x", "op": "window", "on": "a", "drop": drop}))
    for number in range(10_000):
        engine.feed(HookEvent("a", {"n": number}), 0)
    (outcome,) = engine.advance(300)
    assert [each["n"] for each in outcome.event().fields["inputs"]] == list(range(first, first + 1000))
    assert [(each.type, each.events) for each in audit(outcome)] == [
        ("composer.dropped", 9000),
        ("composer.fired", 1000),
    ]


@pytest.mark.parametrize(
    ("rule", "error"),
    [
        ({"op": "most"}, "op"),
        ({"ttl": "soon"}, "ttl: give seconds"),
        ({"ttl": 0}, "ttl"),
        ({"on": "d"}, "no event 'd'"),
        ({"on": None}, "either `inputs`"),
        ({"on": {"on": "a", "match": {"z": 1}}}, "no field 'z'"),
        ({"on": {"on": "composed:other", "match": {"path": "x"}}}, "no field 'path'"),
        ({"correlate_by": "z"}, "correlate_by: a has no field"),
        ({"op": "deadline"}, "needs `until`"),
        ({"count": 3}, "only for the op count"),
        ({"name": "other"}, "taken by user.toml"),
        ({"on": "composed:x"}, "cycle: composed:x -> composed:x"),
        ({"op": "deadline", "until": "composed:x"}, "cycle"),
    ],
)
def test_a_bad_composer_is_refused_with_its_file_and_key(rule, error):
    with pytest.raises(ConfigError, match=rf"my\.toml: composers\.rules\.0.*{error}"):
        composers({"name": "x", "op": "any", "on": "a", **rule})


@pytest.mark.parametrize(
    ("written", "shape"),
    [({}, "fe030715"), ({"capacity": 10}, "fe030715"), ({"capacity": 1000}, "d61a6582")],
)
def test_a_rule_has_the_shape_that_the_release_stored(written, shape):
    rule = {"name": "n", "op": "all", "inputs": ["a", "b"], **written}
    assert composers(rule)["n"].shape == shape
