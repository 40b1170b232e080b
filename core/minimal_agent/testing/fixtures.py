"""pytest fixtures and contract suites. Import those you use, or list this module in `pytest_plugins`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from .._agent.manager import SessionManager
from .._agent.session import Session
from .inprocess import ScriptedModel
from .installing import PluginSite
from .server import ModelServer

pytest.register_assert_rewrite(
    *(f"minimal_agent.testing.{name}" for name in ("contracts", "provider_contract", "request_contracts"))
)

from .contracts import GateContract, StoreContract, ToolContract  # noqa: E402
from .provider_contract import ProviderContract  # noqa: E402
from .request_contracts import MiddlewareContract, ProjectionContract  # noqa: E402

__all__ = [
    "GateContract",
    "MiddlewareContract",
    "ProjectionContract",
    "ProviderContract",
    "StoreContract",
    "ToolContract",
    "model",
    "scripted",
    "session",
    "site",
    "workspace",
]

_USERS_VARIABLES = re.compile(
    r"LLM_|OPENAI_|ANTHROPIC_|AZURE_OPENAI_|MINIMAL_AGENT_|SESSIONS_DIR|OTEL_|.*_(API_KEY|API_BASE|BASE_URL)$"
)


@pytest.fixture(autouse=True)
def workspace(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    """An empty working directory and home, with none of the user's keys."""
    root = tmp_path_factory.mktemp("test")
    for name in ("home", "workspace"):
        (root / name).mkdir()
    for name in os.environ:
        if _USERS_VARIABLES.match(name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(root / "home"))
    monkeypatch.chdir(root / "workspace")
    return root / "workspace"


@pytest.fixture
def model() -> Iterator[ModelServer]:
    """A scripted model on loopback. The test fails if its script is not used up."""
    with ModelServer() as server:
        yield server


@pytest.fixture
def scripted() -> Iterator[ScriptedModel]:
    """The same, in this process."""
    with ScriptedModel() as script:
        yield script


@pytest.fixture
def session(workspace: Path) -> Session:
    """A recorded session in the workspace. `ToolContext(session=session.context.session)` suits a tool."""
    return SessionManager().create_session(model="scripted", backend="scripted", workspace_root=workspace)


@pytest.fixture
def site(tmp_path: Path) -> Iterator[PluginSite]:
    """Where to install throwaway plugins."""
    with PluginSite(tmp_path / "site") as folder:
        yield folder
