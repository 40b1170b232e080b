"""Throwaway plugins, installed as pip would leave them."""

import importlib
import os
import sys
from pathlib import Path
from textwrap import dedent
from typing import Self

from .._plugins.discovery import installed_plugins


class PluginSite:
    """A folder of distributions that this process, and those it starts, see within the block."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._modules: list[str] = []
        self._declared = 0
        self._pythonpath = os.environ.get("PYTHONPATH")

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        sys.path.insert(0, str(self.folder))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(self.folder), self._pythonpath]))
        return self

    def __exit__(self, *_: object) -> None:
        sys.path.remove(str(self.folder))
        os.environ.pop("PYTHONPATH", None)
        if self._pythonpath is not None:
            os.environ["PYTHONPATH"] = self._pythonpath
        for module in self._modules:
            sys.modules.pop(module, None)

    def install(self, name: str, source: str) -> str:
        """Install a plugin whose module has this text. Returns the module's name."""
        # A name of its own, so that nothing cached for an earlier plugin is taken for it.
        module = f"{name}_{os.urandom(4).hex()}"
        (self.folder / f"{module}.py").write_text(dedent(source), encoding="utf-8")
        self._modules.append(module)
        self._declare(name, module)
        return module

    def expose(self, name: str, module: str) -> None:
        """Make an importable module a plugin, unless it is installed as one already."""
        if name not in installed_plugins():
            self._declare(name, module)

    def _declare(self, name: str, module: str) -> None:
        info = self.folder / f"{module}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[minimal_agent]\n{name} = {module}\n")
        self._declared += 1
        # Discovery goes by the folder's time, whose clock may not have ticked since the last install.
        later = self.folder.stat().st_mtime_ns + self._declared
        os.utime(self.folder, ns=(later, later))
        importlib.invalidate_caches()
