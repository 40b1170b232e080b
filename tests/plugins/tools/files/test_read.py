import base64
import json
import os
import re

import pytest

from minimal_agent import ToolContext
from minimal_agent.testing import call
from minimal_agent.tools import ToolError
from minimal_agent.tools.builtin import ReadFile, ReadFileInput
from minimal_agent_plugins.tools.files.api import read_for_person
from minimal_agent_plugins.tools.files.page import MAX_PAGE
from minimal_agent_plugins.tools.files.tracking import MAX_WHOLE
from tests.plugins.environment.support import Chat

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


@pytest.mark.parametrize("content", [b"a\nb\n", b"a\nb", b"a\r\nb\r\n", b"\xef\xbb\xbfa\r\nb"])
async def test_a_file_reads_the_same_however_it_was_saved(tools, content):
    file = tools.put("f", content)
    assert await tools.read("f") == await tools.read(file) == "1\ta\n2\tb"
    assert (
        await tools.read("f", offset=2) == await tools.read("f", offset=9) == "[The file has only 2 lines.]"
    )


async def test_only_a_newline_ends_a_line_and_odd_bytes_are_shown(tools):
    tools.put("f", "a\u2028b\x0cc\n".encode() + b"caf\xe9")
    assert await tools.read("f") == "1\ta\u2028b\x0cc\n2\tcaf\\xe9"


async def test_offset_counts_from_zero(tools):
    tools.put("f", "a\nb\nc\nd\n")
    assert await tools.read("f", offset=1, limit=2) == (
        "2\tb\n3\tc\n[The file goes on (8 bytes in all). Continue with offset=3.]"
    )


@pytest.mark.parametrize(("width", "count"), [(1, 4500), (700, 900)])
async def test_following_the_pages_gives_every_line_once(tools, width, count):
    lines = [f"{n}" + "é" * width for n in range(count)]
    tools.put("f", "\n".join(lines))
    seen, offset = [], 0
    while True:
        page = await tools.read("f", offset=offset)
        assert len(page) < MAX_PAGE + 200
        seen += re.findall(r"^\d+\t(.*)", page, re.MULTILINE)
        if not (more := re.search(r"offset=(\d+)\.\]$", page)):
            break
        offset = int(more[1])
    assert offset
    assert seen == lines


async def test_an_endless_line_is_cut_and_the_next_can_be_reached(tools):
    tools.put("f", "x" * 600_000 + "\nnext")
    page = await tools.read("f")
    assert page == (
        f"1\t{'x' * 2000}…[598,000 more characters]\n2\tnext\n"
        "[Line 1 is cut. For more of it, use offset=0, limit=1.]"
    )
    assert await tools.read("f", offset=1) == "2\tnext"


async def test_following_the_notes_gives_all_of_a_long_line(tools):
    line = "".join(f"{n}é" for n in range(12_000))
    tools.put("f", f"first\r\n{line}\r\nlast")
    seen, column = "", 0
    while True:
        page = await tools.read("f", offset=1, limit=1, column=column)
        seen += re.match(r"2\t…?([^…\n]*)", page)[1]
        if not (more := re.search(r"column=(\d+)", page)):
            break
        column = int(more[1])
    assert column and seen == line
    found = await tools.grep("11000é", output_mode="content")
    column = int(re.search(r"offset=1, limit=1, column=(\d+)", found)[1])
    assert "10990é10991é" in await tools.read("f", offset=1, limit=1, column=column)


async def test_a_small_file_is_not_cut(tools):
    tools.put("f", "x" * 9000)
    assert await tools.read("f") == "1\t" + "x" * 9000


async def test_a_file_too_large_to_change_can_still_be_paged(tools):
    count = MAX_WHOLE // 100 + 50_000
    tools.put("log", (b"x" * 99 + b"\n") * count + b"last")
    assert await tools.read("log", offset=count) == f"{count + 1}\tlast"
    straddling = MAX_WHOLE // 100
    assert (await tools.read("log", offset=straddling, limit=1)).startswith(
        f"{straddling + 1}\t{'x' * 99}\n["
    )
    assert "too large" in await tools.edit("log", "last", "first")
    assert await tools.grep("last") == "No matches in 0 files.\n[log was not searched: it is over 16 MiB.]"


async def test_what_is_not_text_gets_a_clear_answer(tools):
    os.mkfifo(tools.root / "pipe")
    (tools.root / "loop").symlink_to("loop")
    tools.put("folder/empty")
    tools.put("wide", "text".encode("utf-16"))
    os.truncate(tools.put("huge"), 50 * 1024**3)
    answers = {
        "pipe": "pipe, socket or device",
        "loop": "symbolic links",
        "folder": "is a folder",
        "folder/empty": "is empty",
        "folder/empty/below": "Not a directory",
        "wide": "UTF-16",
        "huge": "binary",
        "absent": "does not exist",
    }
    for path, answer in answers.items():
        assert answer in await tools.read(path)
    assert "pipe, socket or device" in await tools.write("pipe", "x")
    assert "pipe, socket or device" in await tools.grep("x", path="pipe")
    assert (await tools.grep("text")).startswith("No matches")


async def test_an_image_comes_as_a_part_whatever_its_name(tools):
    tools.put("shot.jpg", PNG)
    assert "image/png" in await tools.read("shot.jpg")
    assert [part.image_url.url for part in tools.parts] == [
        f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    ]
    tools.put("large.png", PNG + bytes(6 * 1024**2))
    assert "over 5 MB" in await tools.read("large.png")
    assert not tools.parts


async def test_a_tool_built_by_hand_can_be_called_directly(tools):
    tools.put("f", "a")
    args = ReadFileInput(file_path="f")
    assert (
        str(await ReadFile(workspace_root=tools.root, read_timestamps={}).invoke(args, ToolContext()))
        == "1\ta"
    )
    with pytest.raises(ToolError, match="Give workspace_root"):
        await ReadFile().invoke(args, ToolContext())


def test_the_schemas_are_small(tools):
    schemas = [tool.as_llm_tool() for tool in tools.by_name.values()]
    # JSON schemas take over three characters a token, so this is under 1,200 tokens.
    assert len(json.dumps([schema.model_dump() for schema in schemas], separators=(",", ":"))) < 3600
    assert all(len(schema.description.splitlines()[0]) < 40 for schema in schemas)


async def test_an_attached_file_counts_as_read_only_if_the_model_has_seen_it(model, tools):
    tools.put("f", "a")
    chat = await Chat.start(model, tools.root)
    ctx, overwrite = ToolContext(session=chat.session.view), call("write_file", file_path="f", content="b")
    for seen, answer in ((False, "has not read it"), (True, "Updated")):
        async with chat.session.held():
            assert await read_for_person(ctx, "f", seen) == ("1\ta", [])
        assert answer in (await chat.results(overwrite))[0]
