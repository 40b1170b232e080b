import asyncio
import sys

import pytest
from hypothesis import given, strategies as st

from minimal_agent.config import user_dir
from minimal_agent_plugins.search.api import Document, SearchError, Synced
from minimal_agent_plugins.search.config import SearchConfig
from minimal_agent_plugins.search.embedders import require
from minimal_agent_plugins.search.index import FusedIndex
from minimal_agent_plugins.search.text import CHUNK, chunks

DOCS = [
    Document("en", "Intro\r\n\r\nThe parseHeader function returns refunds."),
    Document("zh", "我们的退款政策很简单"),
    Document("ja", "東京のサーバーを再起動する"),
    Document("fr", "Le café est fermé \ud800"),
]


class Counting:
    name = "counting"

    def __init__(self):
        self.texts = []
        self.open = asyncio.Event()
        self.open.set()

    async def embed(self, texts):
        await self.open.wait()
        self.texts += texts
        return [[1.0, len(text)] for text in texts]


async def ids(index, query, **more):
    return [hit.id for hit in await index.search("c", query, **more)]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("REFUND", ["en"]),
        ("header", ["en"]),
        ("退款", ["zh"]),
        ("ｻｰﾊﾞｰ", ["ja"]),
        ("cafe", ["fr"]),
        ('title: "refund NOT (x* NEAR/ \0', ["en"]),
        ('" * -', []),
    ],
)
async def test_a_query_is_plain_words_in_any_script(query, found):
    index = FusedIndex(SearchConfig())
    await index.sync("c", DOCS)
    assert await ids(index, query) == found


@given(st.lists(st.sampled_from(["", " ", "word", "long " * 150, "x" * 2500]), max_size=20))
def test_chunks_lose_nothing_and_cite_their_lines(lines):
    cut = list(chunks("\n".join(lines)))
    assert "".join("".join(c.text for c in cut).split()) == "".join("".join(lines).split())
    for chunk in cut:
        assert len(chunk.text) <= CHUNK
        assert chunk.text in "\n".join(lines[chunk.first_line - 1 : chunk.last_line])


async def test_sync_follows_changes_and_drop_leaves_no_text():
    index = FusedIndex(SearchConfig())
    await index.sync("c", DOCS)
    assert await index.sync("c", [Document("en", "invoices"), DOCS[1]]) == Synced(1, 2, 1)
    assert await ids(index, "refund cafe") == []
    assert await ids(index, "invoice 退款", keep=lambda id: id != "zh") == ["en"]
    assert [await index.drop("c"), await index.drop("c")] == [True, False]
    assert b"invoices" not in next((user_dir() / "search").glob("*.sqlite")).read_bytes()


@pytest.mark.parametrize("damage", [lambda data: b"junk" * 999, lambda data: data[:5000]])
async def test_a_damaged_index_is_rebuilt(damage):
    index = FusedIndex(SearchConfig())
    await index.sync("c", DOCS)
    path = next((user_dir() / "search").glob("*.sqlite"))
    path.write_bytes(damage(path.read_bytes()))
    assert (await index.sync("c", DOCS)).changed == len(DOCS)
    assert await ids(index, "refund") == ["en"]


async def test_processes_share_the_index():
    program = """
import asyncio, sys
from minimal_agent_plugins.search.index import Document, FusedIndex, SearchConfig
for n in range(20):
    asyncio.run(FusedIndex(SearchConfig()).sync(sys.argv[1], [Document(str(n), "text")]))
"""
    running = [await asyncio.create_subprocess_exec(sys.executable, "-c", program, name) for name in "ccd"]
    assert [await each.wait() for each in running] == [0, 0, 0]
    for name in "cd":
        assert [hit.id for hit in await FusedIndex(SearchConfig()).search(name, "text")] == ["19"]


async def test_of_10000_chunks_only_the_changed_files_are_embedded_again():
    def file(number, word):
        return Document(str(number), "\n\n".join(f"{word} {number} {n} {'x' * 520}" for n in range(20)))

    embedder, files = Counting(), [file(number, "old") for number in range(500)]
    async with FusedIndex(SearchConfig(), embedder) as index:
        await index.sync("c", files)
        assert await index.embed("c") == 10_000
        embedder.texts.clear()
        await index.sync("c", [file(0, "new"), *files[1:]])
        await index.embed("c")
    assert sorted(embedder.texts) == sorted(file(0, "new").text.split("\n\n"))


async def test_keywords_answer_while_embeddings_are_built():
    embedder = Counting()
    embedder.open.clear()
    async with FusedIndex(SearchConfig(wait_seconds=1), embedder) as index:
        await index.sync("c", DOCS)
        assert await ids(index, "refund") == ["en"]
        assert "0 of 4" in index.notice("c")
        embedder.open.set()
        await index.embed("c")
        assert len(await ids(index, "refund")) == 4
        assert index.notice("c") is None


def test_a_missing_package_gets_the_install_command_of_every_other_extra():
    with pytest.raises(SearchError, match=r'checkout, run: pip install "\.\[search\]"'):
        require("no_such_package")
