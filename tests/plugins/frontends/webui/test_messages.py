"""Replies as they are rendered, sent again and paged, without a browser."""

import base64
import re

import pytest

from minimal_agent import Agent, App
from minimal_agent.llm import Citation
from minimal_agent.testing import call
from minimal_agent_plugins.frontends.webui import pages
from minimal_agent_plugins.frontends.webui.citations import render_cited
from minimal_agent_plugins.frontends.webui.markdown import render
from tests.plugins.server.serving import chat, events, new_session, serving
from tests.plugins.server.test_owners import PNG
from tests.support import add, texts


@pytest.mark.parametrize(
    "text",
    [
        "so $x^2$.",
        r"\(a \iff b\)",
        r"\[ x \]",
        "$$x$$",
        "a\n$$\nx\n=\n- y\n$$\nb",
        "- a\n  \\[\n  x\n  \\]",
        "$5 buys $n$",
    ],
)
def test_a_formula_becomes_mathml(text):
    assert render(text, maths=True).count("<math") == 1


@pytest.mark.parametrize(
    "text",
    [
        "$5 and $10",
        "$5-$10, US$3 or 4$",
        "$HOME/$USER:${PATH}",
        "`$x$`",
        "```\n$$\nx\n$$\n```",
        r"\$x\$ \[1\]",
        r"$\nosuchcommand <b>$",
        r"$\newcommand{\a}{x}\a$",
        f"${'x' * 3000}$",
    ],
)
def test_prices_code_and_bad_formulas_stay_as_written(text):
    html = render(text, maths=True)
    assert "<math" not in html and "<b>" not in html
    assert html.count("$") == text.count("$")


def test_a_formula_holds_only_mathml():
    html = render(
        r"$$\begin{aligned}a&=\color{red}\text{<img src=x>}\eqref{b}\end{aligned}$$",
        maths=True,
    )
    assert '<mtd columnalign="right">' in html and "&lt;img" in html
    assert not re.search('<img|style="(?!true|false)|href', html)


def test_bare_links_and_task_lists():
    html = render("- [x] https://a.example/b.\n- [ ] main.py, javascript://c")
    assert re.findall('href="(.*?)"', html) == ["https://a.example/b"]
    assert (html.count('type="checkbox"'), html.count("checked"), html.count("disabled")) == (2, 1, 2)


def test_a_link_to_a_file_shows_its_text_and_code_stays_as_written():
    assert (
        render("See [`a.md`](docs/a.md).") == '<p>See <span title="docs/a.md"><code>a.md</code></span>.</p>\n'
    )
    for text in ("calls[name](a.b)", "[a](b)", "[a](javascript:b.c)", "[file]: a.md"):
        assert render(text) == f"<p>{text}</p>\n"


async def test_the_model_that_is_picked_answers_a_message_that_is_sent_again(model):
    model.add("One.", "Two.", "Three.")
    async with serving(app := App(agents=Agent.from_config(llm=model.llm("first")))) as client:
        session = await new_session(client)
        await chat(client, session, "Hi.")
        [live] = app.state.host.sessions
        for run, name in enumerate(["quick", "default"], 1):
            await live.idle()
            await client.post(f"{session}/commands", json={"line": f"/model {name}"})
            await client.post(session.replace("/api/", "/ui/") + "/resend", json={"run": run})
        await live.idle()
    assert [each["model"] for each in model.requests] == ["first", "quick", "first"]


def test_a_citation_is_marked_where_it_ends_unless_that_would_change_the_text():
    cited = [Citation(url="https://a.example/", title="<b>", end=8), Citation(title="Notes", end=99)]
    html = render_cited("**Yes.** No.", cited)
    assert re.sub("<[^>]*>", "", html) == "Yes.1 No.2\nSources&lt;b&gt; (a.example)Notes"
    code = "```\nx\n```\nafter"
    assert render_cited(code, [Citation(title="Notes", end=9)]).startswith(render(code))


async def test_an_edit_keeps_attachments_and_the_old_branch_and_asks_before_touching_files(
    scripted, workspace
):
    scripted.add(call("write_file", file_path="a.txt", content="one"), "Written.", "Second.", "Third.")
    app = App(agents=Agent.from_config(llm=scripted.llm()))
    async with serving(app) as client:
        session = await new_session(client)
        url = session.replace("/api/", "/ui/") + "/resend"
        attachments = [
            {"data": base64.b64encode(PNG).decode(), "mime_type": "image/png"},
            {"data": base64.b64encode(b"a,b").decode(), "mime_type": "text/csv", "name": "t.csv"},
        ]
        body = {"message": "Write.", "attachments": attachments}
        async with client.stream("POST", f"{session}/chat", json=body) as response:
            async for _, name, data in events(response):
                if name == "question":
                    assert (await client.post(url, json={"run": 1})).status_code == 409
                    await client.post(f"{session}/questions/{data['id']}", json={"text": True})
        [live] = app.state.host.sessions
        await live.idle()

        asked = (await client.post(url, json={"run": 1, "text": "Other."})).json()
        assert (asked["sent"], asked["rows"]) == (False, [["delete", "a.txt", ""]])
        assert "even your own" in asked["notes"][0]
        assert (await client.post(url, json={"run": 1, "plan_id": "stale"})).is_error
        assert len(live.session.view.transcript) == 4

        assert (await client.post(url, json={"run": 1, "text": "Other.", "keep_files": True})).json()["sent"]
        await live.idle()
        assert (workspace / "a.txt").exists()
        first, edited = (scripted.requests[at].messages[-1].content for at in (0, -1))
        assert edited[0].text == "Other." and len(edited) == 3 and edited[1:] == first[1:]
        assert (await client.post(url, json={"run": 1})).status_code == 409

        assert (await client.post(url, json={"run": 2})).json() == {"sent": True, "branch": 2}
        await live.idle()
        assert scripted.requests[-1].messages[-1].content == edited
        await client.post(f"{session}/rewind", json={"branch": 1})
        assert live.session.view.transcript[-1].text == "Written."


async def test_notes_outlast_an_edit_and_a_hooks_message_is_not_sent_as_the_users(scripted):
    scripted.add("One.", "Two.", "Three.")
    app = App(agents=Agent(scripted.llm()))
    async with serving(app) as client:
        session = await new_session(client)
        url = session.replace("/api/", "/ui/") + "/resend"
        await client.post(f"{session}/queue", json={"message": "A note.", "wake": False})
        await chat(client, session, "Hi.")
        [live] = app.state.host.sessions
        await live.idle()
        assert (await client.post(url, json={"run": 1, "text": " "})).status_code == 400
        await client.post(url, json={"run": 1, "text": "Hello."})
        await live.idle()
        assert texts(live.session.view.transcript) == ["A note.", "Hello.", "Two."]
        await live.post("Pay.", origin="hook")
        await live.idle()
        assert (await client.post(url, json={"run": 3})).status_code == 400


async def test_pages_are_bounded_and_hold_every_message_once(scripted, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_MESSAGES", 4)
    scripted.add(*(call("add", a=n, b=1) for n in range(8)), "Done.")
    async with serving(App(agents=Agent(scripted.llm(), [add]))) as client:
        session = await new_session(client)
        await chat(client, session, "Count.")
        url = session.replace("/api/", "/ui/")
        async with client.stream("GET", f"{url}/changes") as response:
            found = [await anext(data async for _, _, data in events(response))]
        while found[0]["earlier"]:
            before = found[0]["messages"][0]["line"]
            found.insert(0, (await client.get(f"{url}/messages", params={"before": before})).json())
    assert [each["line"] for page in found for each in page["messages"]] == list(range(18))
    for page in found:
        assert len(page["messages"]) <= 5
        assert list(page["tools"]) == [
            each["tool_call_id"] for each in page["messages"] if each["role"] == "tool"
        ]
