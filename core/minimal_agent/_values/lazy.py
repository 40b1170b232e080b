"""Public modules whose names are imported on first use, so that start-up pays only for what it needs."""

import ast
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from .importing import importing


def lazy_exports(module: str, file: str) -> tuple[Callable[[str], Any], list[str]]:
    """A module's `__getattr__` and `__all__`, from the imports of its stub, which type checkers read too."""
    stub = ast.parse(Path(file).with_suffix(".pyi").read_bytes())
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    homes = {alias.name: str(node.module) for node in imports for alias in node.names}

    def resolve(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        with importing():
            value = getattr(import_module(homes[name]), name)
        setattr(sys.modules[module], name, value)
        return value

    return resolve, sorted(homes)
