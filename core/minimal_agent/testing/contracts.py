"""Test suites that any tool, gate or store must pass. Subclass one as `Test...`, and set its attributes."""

import asyncio
import copy
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pytest

from .. import Agent, Role, SessionBusyError, SessionManager, tool
from .._plugins.injection import resolved
from ..audit import verify_session
from ..llm import BadRequestError
from ..plugins import is_base
from ..session import Store
from ..tools import AnyTool, ToolContext
from .inprocess import ScriptedModel
from .script import Call, call

_FAILED = ("invalid arguments:", "validation failed:", "permission denied:", "tool error:")


class _WithPlugins:
    plugins: ClassVar[Sequence[object]] = ()
    config: ClassVar[Mapping[str, Any]] = {}

    def _registers(self, agent: Agent, hook: str) -> bool:
        """Whether a plugin under test does, and not only one that every agent has."""
        owners = {each.plugin for each in agent.runtime.container.hooks.get(hook, ())}
        objects = {each.name for each in agent.runtime.plugins.selection.objects}
        anyway = Agent(ScriptedModel().llm(), plugins=(), workspace_root=Path.cwd()).runtime.plugins.names
        return any(
            name in self.plugins or name in objects or not (is_base(name) or name in anyway)
            for name in owners
        )

    def agent(self, model: ScriptedModel, *tools: AnyTool) -> Agent:
        agent = Agent(model.llm(), plugins=self.plugins, config=self.config, workspace_root=Path.cwd())
        own = [each for each in tools if each.name not in {other.name for other in agent.tools}]
        return Agent(model.llm(), own, plugins=self.plugins, config=self.config, workspace_root=Path.cwd())


class ToolContract(_WithPlugins):
    """Set `tool` and `arguments`, and the `plugins` and `config` that it needs."""

    tool: ClassVar[AnyTool]
    arguments: ClassVar[Mapping[str, Any]]
    """Arguments with which it succeeds, in any new session."""

    async def _result(self, arguments: Mapping[str, Any] | str, allow: bool = True) -> str:
        with ScriptedModel([Call(self.tool.name, arguments), "Done."]) as model:
            await self.agent(model, self.tool).ask("Go.", permission_callback=lambda *_: allow)
        return next(message.text for message in model.requests[1].messages if message.role is Role.TOOL)

    def test_a_model_can_read_its_schema(self) -> None:
        schema = self.tool.as_llm_tool()
        assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", schema.name), "providers refuse this name"
        assert schema.description.strip(), "it has no description"
        assert json.loads(json.dumps(schema.parameters, allow_nan=False))["type"] == "object"

    def test_it_serves_several_sessions_at_once_and_keeps_nothing_of_them(self) -> None:
        def state() -> dict[str, Any]:
            plain = (list, dict, set, str, int, float, type(None))
            return {
                name: copy.copy(value) for name, value in vars(self.tool).items() if isinstance(value, plain)
            }

        async def both() -> tuple[str, str]:
            return await asyncio.gather(self._result(self.arguments), self._result(self.arguments))

        before = state()
        for result in asyncio.run(both()):
            assert not result.startswith(_FAILED), result
        assert state() == before, "it changed itself. Keep state in the session"

    def test_a_refusal_stops_it_if_it_asks(self) -> None:
        # As an agent offers it, without the parameters that it fills in.
        offered = {each.name: each for each in self.agent(ScriptedModel(), self.tool).tools}
        args = offered[self.tool.name].input_schema.model_validate(self.arguments)
        refused = asyncio.run(self._result(self.arguments, allow=False)).startswith("permission denied:")
        assert refused == asyncio.run(offered[self.tool.name].needs_permission_in(args, ToolContext()))
        assert asyncio.run(resolved(self.tool.permission_description(args))).strip()

    def test_if_it_is_read_only_it_changes_no_file(self) -> None:
        def files() -> dict[Path, bytes]:
            return {
                p: p.read_bytes() for p in Path().rglob("*") if p.is_file() and p.parts[0] != ".minimal_agent"
            }

        before = files()
        asyncio.run(self._result(self.arguments))
        assert not self.tool.is_read_only or files() == before


class GateContract(_WithPlugins):
    """Set `plugins` that register a gate, a `config` that lets calls pass, and `refusing_config`."""

    refusing_config: ClassVar[Mapping[str, Any]]
    """Settings under which the gate refuses the first call."""

    def test_it_lets_calls_pass_and_settles_them(self, caplog: pytest.LogCaptureFixture) -> None:
        with ScriptedModel(["One.", "Two."]) as model:
            agent = self.agent(model)
            assert self._registers(agent, "register_budget_gates"), "these plugins have no gate"
            assert [asyncio.run(agent.ask("Go.")).status for _ in range(2)] == ["completed"] * 2
        assert "failed to settle" not in caplog.text

    def test_it_settles_a_call_that_failed(self, caplog: pytest.LogCaptureFixture) -> None:
        def fail(request: object) -> str:
            raise BadRequestError("No.")

        with ScriptedModel([fail, "Fine."]) as model:
            agent = self.agent(model)
            with pytest.raises(BadRequestError):
                asyncio.run(agent.ask("Go."))
            assert asyncio.run(agent.ask("Go.")).status == "completed"
        assert "failed to settle" not in caplog.text

    def test_it_refuses_before_the_call_and_says_why(self) -> None:
        model = ScriptedModel(lambda request: "This was not refused.")
        result = asyncio.run(Agent(model.llm(), plugins=self.plugins, config=self.refusing_config).ask("Go."))
        assert (result.status, model.requests) == ("limit", [])
        assert result.reason and "failed, so the call is refused" not in result.reason, "raise LimitReached"


class StoreContract:
    """Define a fixture `store`."""

    def test_sessions_are_created_listed_and_deleted(self, store: Store, tmp_path: Path) -> None:
        assert store.ids(tmp_path / "none") == []
        for name in ("a", "b"):
            lease = store.create(tmp_path, name).lease()
            lease.put("session.json", b"{}")
            lease.release()
        with pytest.raises(FileExistsError):
            store.create(tmp_path, "a")
        store.delete(tmp_path, "a")
        assert store.ids(tmp_path) == ["b"]
        assert store.open(tmp_path, "a").read("session.json") == b""

    def test_a_stream_grows_only_at_the_expected_position(self, store: Store, tmp_path: Path) -> None:
        records = store.create(tmp_path, "a")
        lease, name = records.lease(), "agents/x/log.jsonl"
        assert lease.mend(name) == 0
        lease.append(name, b'{"a":1}\n', 0)
        with pytest.raises(SessionBusyError):
            lease.append(name, b"{}\n", 0)
        lease.append(name, b"{}\n{}\n", 8)
        lease.sync([name])
        assert lease.mend(name) == 14
        lease.release()
        again = store.open(tmp_path, "a")
        assert [again.read(name, start) for start in (0, 11, 14)] == [b'{"a":1}\n{}\n{}\n', b"{}\n", b""]
        assert (again.names("agents"), again.names("nothing")) == (["x"], [])

    def test_a_document_is_replaced_whole_and_holds_any_bytes(self, store: Store, tmp_path: Path) -> None:
        records = store.create(tmp_path, "a")
        lease = records.lease()
        lease.put("blobs/x", b"a much longer first version")
        lease.put("blobs/x", b"\x00\xff", durable=False)
        lease.release()
        assert (records.read("blobs/x"), records.names("blobs")) == (b"\x00\xff", ["x"])

    def test_one_holder_at_a_time(self, store: Store, tmp_path: Path) -> None:
        lease, other = store.create(tmp_path, "a").lease(), store.open(tmp_path, "a")
        assert other.held()
        with pytest.raises(SessionBusyError):
            other.lease()
        with pytest.raises(SessionBusyError):
            store.delete(tmp_path, "a")
        lease.release()
        assert not other.held()
        other.lease().release()

    def test_an_agent_records_resumes_and_verifies(self, store: Store, tmp_path: Path) -> None:
        @tool
        def odd() -> str:
            return "\x00\u2028\ud83d"

        async def play() -> None:
            agent = Agent(model.llm(), [odd], session_manager=SessionManager(base_dir=tmp_path, store=store))
            session_id = (await agent.ask("One.")).session_id
            await agent.ask("Two.", session=session_id)
            session = await agent.load_session(session_id)
            assert [m.text for m in session.context.store] == ["One.", "", odd(), "First.", "Two.", "Second."]
            report = verify_session(session)
            assert (report.problems, report.verified) == ([], 3)

        with ScriptedModel([call("odd"), "First.", "Second."]) as model:
            asyncio.run(play())
