import re

import pytest
from attrs import define

from minimal_agent import Message, Role
from minimal_agent.bus import Delta, Event, MessageAdded
from minimal_agent.live import Snapshot
from minimal_agent.llm import StreamChunk
from minimal_agent_plugins.frontends.chat.blocks import LONG, PREVIEW, Blocks
from minimal_agent_plugins.frontends.chat.render import Painter
from minimal_agent_plugins.frontends.chat.transcript import Transcript


def shown(*events):
    lines = []
    transcript = Transcript(Painter(), lines.extend)
    for event in events:
        transcript.show(event)
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))


def reply(text):
    return MessageAdded(0, Message(role=Role.ASSISTANT, content=text))


def test_long_code_and_lists_come_out_whole_however_they_are_streamed():
    code = [f"    x{n} = {n}" if n % 5 else "" for n in range(1, 60)]
    items = [f"{n}. item" for n in range(1, 30)]
    text = "\n".join(["# Title", "", "```python", *code, "```", "", *items, "", "A <b> tag."])
    streamed = shown(*(Delta(StreamChunk(text=letter)) for letter in text), reply(text))
    assert streamed == shown(reply(text))
    assert "\n".join(f"    {line}".rstrip() for line in code) in "\n".join(
        map(str.rstrip, streamed.split("\n"))
    )
    assert re.findall(r"(\d+)\.? item", streamed) == [str(n) for n in range(1, 30)]
    assert "A <b> tag." in streamed


@pytest.mark.parametrize(("start", "piece"), [("", "word "), ("```\n", "code\n"), ("", "- item\n")])
def test_what_is_redrawn_stays_small(start, piece):
    blocks = Blocks()
    done = [block for text in [start, *[piece] * 5000] for block in blocks.feed(text)]
    assert len(blocks.preview.text) <= PREVIEW
    assert all(block.text.count("\n") <= LONG for block in done)
    assert sum(block.text.count(piece.strip()) for block in done + blocks.finish()) == 5000


def test_a_snapshot_in_mid_stream_neither_loses_nor_doubles_text():
    snapshot = Snapshot([], "one two", "", [], [], True, None, None)
    assert shown(Delta(StreamChunk(text="one")), snapshot, reply("one two three")).strip() == "one two three"


def test_entities_cannot_spell_control_characters():
    assert shown(reply("a&#x202e;b&#27;[2J&#13;c")).replace("\n", "").isprintable()


def test_another_plugins_event_with_a_title_and_markdown_is_shown():
    @define
    class Presented(Event):
        type = "presented"
        title: str
        markdown: str

    assert shown(Presented("Report", "**Fine**")).split() == ["◆", "Report", "Fine"]


@pytest.mark.parametrize(
    "start", ["tool error:", "permission denied:", "validation failed:", "invalid arguments:"]
)
def test_a_failed_call_is_shown_past_its_first_lines(start):
    result = Message(role=Role.TOOL, tool_call_id="1", content=f"{start}\none\ntwo\nthree\nthe cause")
    assert "the cause" in shown(MessageAdded(0, result))
