"""What reaches from one session to another stays with one owner."""

import pytest

from minimal_agent import Agent, Role
from minimal_agent.config import user_dir
from minimal_agent.live import Host
from minimal_agent.testing import call


def tool_results(live):
    return [each.text for each in live.session.view.transcript if each.role is Role.TOOL]


@pytest.mark.parametrize("sender", ["bob", None])
async def test_send_message_finds_no_other_owners_session_and_starts_the_senders_own(scripted, sender):
    user_dir().mkdir(exist_ok=True)
    (user_dir() / "config.toml").write_text('plugins = ["team"]\n[team]\n[agents.lead]\n[agents.writer]\n')
    agents = {name: Agent.from_config(name, llm=scripted.llm()) for name in ("lead", "writer")}
    async with Host(agents, interactive=False) as host:
        hers, his = await host.create("writer", owner="alice"), await host.create("lead", owner=sender)
        scripted.add(
            call("send_message", to=hers.session_id, text="Hi"),
            call("send_message", to="writer", text="Hi"),
            "Done.",
            "Done.",
        )
        await his.post("Go.")
        await host.idle()
        refused, sent = tool_results(his)
        assert "There is no session" in refused and sent.startswith("Sent")
        assert [live.session.owner for live in host.sessions] == ["alice", sender, sender]
        assert not hers.session.view.transcript and not hers.session.inbox.waiting


@pytest.mark.parametrize(("sender", "arrives"), [("alice", True), ("bob", False), (None, False)])
async def test_a_hook_pushes_only_to_the_same_owners_session(scripted, sender, arrives):
    async with await Agent(scripted.llm()).create_session(owner="alice") as hers:
        rule = {"name": "tell", "on": "turn_end", "push": "Hi", "wake": False, "session": hers.session_id}
    agent = Agent(scripted.llm(), plugins=["hooks"], config={"hooks": {"rules": [rule]}})
    scripted.add("Done.")
    async with Host({"default": agent}) as host:
        live = await host.create(owner=sender)
        await live.post("Go.")
        await live.idle()
    assert bool(agent.session_manager.open_session(hers.session_id).inbox.waiting) == arrives


async def test_an_owner_installs_nothing(scripted, workspace):
    config = {"install": {"enabled": True}}
    agent = Agent(scripted.llm(), plugins=["install", "skills"], config=config, workspace_root=workspace)
    skill = "---\nname: greet\ndescription: Greets\n---\nSay hello."
    scripted.add(call("install", kind="skill", name="greet", content=skill), "Done.")
    await agent.ask("Install it", owner="alice", permission_callback=lambda *_: True)
    assert "only the operator can install" in scripted.requests[-1].messages[-1].text
    assert not list(workspace.rglob("SKILL.md"))
