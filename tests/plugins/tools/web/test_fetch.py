import asyncio
import gzip
import socket
import ssl

import psutil
import pytest
import trustme
from aiohttp import web

from minimal_agent import Agent
from minimal_agent.llm import FilePart, ImagePart
from minimal_agent.testing import call

MIB = 1024**2


@pytest.fixture
def dns(monkeypatch):
    """The answers for site.test, one for each look-up. No other name resolves."""
    answers, real = [], socket.getaddrinfo

    def look_up(host, *args, **named):
        if host != "site.test" or not answers:
            raise socket.gaierror(socket.EAI_NONAME, "Name not known")
        return real(answers.pop(0), *args, **named)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return answers


async def test_a_page_comes_back_as_fenced_markdown(origin, use, workspace):
    (workspace / "bs4.py").write_text("raise SystemExit(1)")
    page = b'<title>T</title><script>hidden()</script><h1>Hi</h1><a href="b">a_b</a><img src="data:x,AAA">'
    origin.add("/docs/a", gzip.compress(page), Content_Encoding="gzip")
    text = await use("web_fetch", url=origin.add("/old", status=301, Location="/docs/a"))
    assert text.startswith("<<<external") and f"T\n\n# Hi\n\n[a_b]({origin.url}/docs/b)" in text
    assert "hidden" not in text and "AAA" not in text


@pytest.mark.parametrize(
    ("body", "kind", "expected"),
    [
        ("“café”".encode("cp1252"), "text/html; charset=ISO-8859-1", "“café”"),
        ('<meta charset="shift_jis">日本語'.encode("shift_jis"), "text/html", "日本語"),
        ("<b>é</b>".encode("utf-16"), "text/plain", "<b>é</b>"),
        ("é".encode() + b"\xff", "text/html; charset=utf-8", "é\ufffd"),
        ("café".encode(), "text/html; charset=nonsense", "café"),
        (b"<div>" * 20_000 + b"deep" + b"</div>" * 20_000 + b"<script>x</script>end", "text/html", "deepend"),
        (b"<i></i>" * 60_000 + b"last", "text/html", "its text.]\nlast"),
        (b"PK\3\4\0\0", "application/zip", "is binary"),
    ],
    ids=["latin", "meta", "bom", "damaged", "unknown", "deep", "wide", "binary"],
)
async def test_any_charset_and_shape_is_read(origin, use, body, kind, expected):
    assert expected in await use("web_fetch", url=origin.add("/", body, kind))


async def test_a_private_address_is_refused_by_default(origin, use, dns):
    dns.append("127.0.0.1")
    for url in (origin.url, f"http://site.test:{origin.port}"):
        assert "web.allow_private" in await use("web_fetch", {"allow_private": []}, url=url)
    assert not origin.seen


async def test_the_address_is_pinned_and_checked_again_at_a_redirect(origin, use, dns):
    await origin.listen("127.0.0.2", origin.port)
    dns += ["127.0.0.1", "127.0.0.2"]
    origin.add("/a", status=302, Location="/b")
    assert "127.0.0.2, which is not" in await use("web_fetch", url=f"http://site.test:{origin.port}/a")
    assert [each.path for each in origin.seen] == ["/a"]


async def test_a_redirect_to_another_host_needs_its_own_permission(origin, use, dns):
    dns.append("127.0.0.1")
    target, rules = f"http://site.test:{origin.port}/b", {"allow": [{"host": "127.0.0.1"}]}
    url = origin.add("/a", status=302, Location=target)
    assert f"redirects to {target}" in await use("web_fetch", permissions=rules, url=url)
    assert '{host = "site.test"}' in await use("web_fetch", permissions=rules, url=target)
    assert [each.path for each in origin.seen] == ["/a"]


async def test_failures_name_their_cause(origin, use):
    for url, cause in {
        origin.url + "/missing": "HTTP 404 Not Found",
        origin.add("/loop", status=302, Location="/loop"): "more than 10 times",
        origin.add("/odd", status=302, Location="about:blank"): "not a plain web address",
        origin.add("/cut", gzip.compress(b"abc")[:-6], Content_Encoding="gzip"): "damaged",
        "notes.txt": "starts with https://",
    }.items():
        assert cause in await use("web_fetch", url=url)


async def test_large_endless_and_compressed_downloads_stop_at_the_cap(origin, use):
    async def endless(request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(b"x" * MIB)

    for url in (
        origin.add("/large", b"x" * (10 * MIB + 1)),
        origin.route("/endless", endless),
        origin.add("/packed", gzip.compress(b"x" * MIB) * 2000, Content_Encoding="gzip"),
    ):
        assert "limit of 10 MiB" in await use("web_fetch", url=url)


async def test_the_time_limit_covers_waiting_and_converting(origin, use):
    before = set(psutil.Process().children())
    for url in (origin.route("/slow", lambda _: asyncio.sleep(60)), origin.add("/long", b"<i>" * (3 * MIB))):
        assert "within 0.4 s" in await use("web_fetch", {"timeout_seconds": 0.4}, url=url)
    assert set(psutil.Process().children()) <= before


async def test_tls_is_verified_and_never_dropped_by_a_redirect(origin, use, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    origin.add("/", status=302, Location=origin.url + "/plain")
    url = f"https://127.0.0.1:{await origin.listen(tls=tls)}/"
    assert "certificate of 127.0.0.1 was refused" in await use("web_fetch", url=url)
    assert "not followed" in await use("web_fetch", {"ca_bundle": str(tmp_path / "ca.pem")}, url=url)
    assert "not a readable PEM" in await use("web_fetch", {"ca_bundle": "missing.pem"}, url=url)


async def test_a_proxy_is_used_only_when_set_and_names_are_still_checked(origin, use, dns, monkeypatch):
    origin.add("/a", b"by proxy", "text/plain")
    monkeypatch.setenv("http_proxy", origin.url)
    url, table = f"http://site.test:{origin.port}/a", {"proxy": origin.url, "allow_private": []}
    assert "can set web.proxy" in await use("web_fetch", url=url)
    assert "by proxy" in await use("web_fetch", table, url=url)
    dns.append("127.0.0.1")
    assert "not a public address" in await use("web_fetch", table, url=url)


async def test_extract_without_a_key_keeps_what_it_could_get_and_shows_media(origin, use, scripted):
    urls = [
        origin.add("/a", b"<h1>Plain</h1>"),
        origin.url + "/missing",
        origin.add("/image", b"\x89PNG\r\n\x1a\n", "image/jpeg"),
        origin.add("/paper", b"%PDF-1.7"),
        origin.add("/book", b"%PDF-" + bytes(5 * MIB)),
    ]
    text = await use("web_extract", urls=urls, format="text")
    assert (
        "\nPlain" in text and "HTTP 404" in text and "image/png" in text and "over 5 MB, which asks" in text
    )
    assert [type(part) for part in scripted.requests[-1].messages[-1].content][-2:] == [ImagePart, FilePart]


async def test_a_large_pdf_is_sent_once_the_person_agrees(origin, scripted, session):
    async def agree(question):
        asked.append(question.text)
        return "yes"

    asked, url = [], origin.add("/book", b"%PDF-" + bytes(5 * MIB))
    agent = Agent(scripted.llm(), plugins=["web"], config={"web": {"allow_private": ["127.0.0.1"]}})
    scripted.add(call("web_fetch", url=url), "done")
    with session.context.scope.questions.attach(agree):
        await agent.ask("go", session=session.context)
    assert f"Fetch {url}" in asked[0] and "5.2 MB" in asked[1]
    assert isinstance(scripted.requests[-1].messages[-1].content[-1], FilePart)
