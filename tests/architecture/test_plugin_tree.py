"""The shape of the plugins' tree, beyond the imports that `.importlinter` holds."""

import ast
from pathlib import Path

import pytest

import minimal_agent_plugins

ROOT = Path(minimal_agent_plugins.__file__).parent
ONESELF = ("self", "cls", "super()")
# The standard library's own public names.
NOT_PRIVATE = {"_asdict", "_replace", "_fields", "_make", "_exit"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in NOT_PRIVATE


def declared_by(top):
    """The names that a class gives to its members."""
    if not isinstance(top, ast.ClassDef):
        return set()
    methods = {node.name for node in top.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    fields = {ast.unparse(node.target) for node in top.body if isinstance(node, ast.AnnAssign)}
    attributes = (node for node in ast.walk(top) if isinstance(node, ast.Attribute))
    return methods | fields | {node.attr for node in attributes if ast.unparse(node.value) == "self"}


def trespasses(source):
    """Where code reaches through a session's scope, or into another class's private fields."""
    for top in ast.parse(source).body:
        for node in ast.walk(top):
            match node:
                case ast.Attribute(value=owner, attr=name):
                    pass
                case ast.Call(func=ast.Name(id="getattr"), args=[owner, ast.Constant(value=str(name)), *_]):
                    pass
                case _:
                    continue
            # A web request has a scope of its own, which is ASGI's.
            if name == "scope" and not ast.unparse(owner).endswith(("request", "connection", "socket")):
                yield node
            if is_private(name) and ast.unparse(owner) not in ONESELF and name not in declared_by(top):
                yield node


def test_there_are_at_most_twenty_families_and_each_says_what_it_is():
    families = [each for each in ROOT.glob("*/__init__.py") if each.parent.name != "_shared"]
    assert 0 < len(families) <= 20
    assert [
        each.parent.name for each in families if not ast.get_docstring(ast.parse(each.read_bytes()))
    ] == []
    assert [each.name for each in ROOT.glob("*.py")] == ["__init__.py"]


def test_no_plugin_reaches_through_a_scope_or_into_private_fields():
    found = [
        f"{path.relative_to(ROOT)}:{node.lineno}: {ast.unparse(node)}"
        for path in sorted(ROOT.rglob("*.py"))
        for node in trespasses(path.read_bytes())
        # The openai SDK has no public way to ask which cloud a client reaches.
        if ast.unparse(node) != "getattr(client, '_provider_runtime', None)"
    ]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("live.session.scope.log", 1),
        ("getattr(session, 'scope')", 1),
        ("ctx.session._scope", 1),
        ("class A:\n    def f(self): return self._llm._runtime", 1),
        ("class A:\n    def f(self, other): return self._own == other._own", 0),
        ("request.scope['path']", 0),
    ],
)
def test_what_counts_as_reaching_in(source, count):
    assert len(list(trespasses(source))) == count
