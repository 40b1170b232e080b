import pytest
from hypothesis import given, strategies as st

from minimal_agent import Agent, App
from minimal_agent_plugins.frontends.webui.literal import approval_html
from minimal_agent_plugins.frontends.webui.markdown import StreamedMarkdown, render
from tests.plugins.server.serving import serving

BLOCKS = [
    "# Head",
    "Some *text*",
    "1. a\n\n2. b",
    "```py\nx = 1\n\n\ny\n```",
    "|a|\n|-|\n|b|",
    "> q",
    "a\r\nb",
    "---",
]


@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=8), st.integers(1, 9))
def test_markdown_in_pieces_renders_as_it_does_whole(blocks, size):
    text, growing = "\n\n".join(blocks), StreamedMarkdown()
    changes = [growing.add(text[at : at + size]) for at in range(0, len(text), size)]
    assert "".join(each["settled"] for each in changes) + changes[-1]["tail"] == render(text)


@pytest.mark.parametrize(
    ("start", "piece"), [("", "word " * 20), ("```\n", "code\n" * 20), ("", "line " * 20 + "\n\n")]
)
def test_what_a_stream_sends_grows_in_proportion(start, piece):
    def sent(pieces):
        growing = StreamedMarkdown()
        return sum(len(html) for text in [start, *[piece] * pieces] for html in growing.add(text).values())

    assert sent(800) < 6 * sent(200)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\u200b\u200bb", "a<mark>U+200B &times;2</mark>b"),
        ("a\u3164\ufe0f\rb", "a<mark>U+3164</mark><mark>U+FE0F</mark><mark>U+000D</mark>b"),
        ("a\xa0\U000e0041\ud800", "a<mark>U+00A0</mark><mark>U+E0041</mark><mark>U+D800</mark>"),
        ("a" + " \n" * 500 + "b", "a<mark>500 line breaks</mark>\nb"),
        ("a" + "\t" * 50 + "b", "a<mark>50 blanks</mark>b"),
        ("e" + "\u0301" * 40, "e\u0301\u0301<mark>U+0301 &times;38</mark>"),
        ("<mark>é\n        日本", "&lt;mark&gt;é\n        日本"),
    ],
)
def test_an_approval_hides_nothing(text, shown):
    assert approval_html(text) == shown


async def test_the_page_has_its_policy_and_needs_the_token(scripted):
    async with serving(App(agents=Agent(scripted.llm()))) as client:
        policy = (await client.get("/")).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert (await client.get("/ui/page.py")).status_code == 404
        assert (await client.get("/ui/main.js", headers={"authorization": ""})).status_code == 401


def test_words_stay_apart_where_plain_text_follows_a_rendering():
    growing = StreamedMarkdown()
    assert growing.add("word " * 1000)["tail"].endswith("word</p>\n")
    assert [growing.add("next "), growing.add("last")] == [{"plain": " next "}, {"plain": "last"}]
