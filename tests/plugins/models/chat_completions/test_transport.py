import asyncio
import os
import re
import resource
import shutil
import socket
import ssl
import subprocess
import sys
import weakref
from contextlib import asynccontextmanager, suppress
from itertools import pairwise

import pytest
from yarl import URL

from minimal_agent import LLM, Agent, ConfigError, Context, Message
from minimal_agent.llm import IncompleteReplyError, ReplyTimeoutError, StreamChunk, UnreachableError
from minimal_agent.testing import ModelServer, sse
from minimal_agent_plugins.models.chat_completions.pool import _proxy
from tests.plugins.models.chat_completions.support import ask, connect, delta, send

STREAM = sse(delta("stop", content="ok"), "[DONE]")
CHUNKED = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
OK = CHUNKED + b"%x\r\n%b\r\n0\r\n\r\n" % (len(STREAM), STREAM)
BEHIND_PROXY = "http://model.invalid/v1"  # never looked up: only the test's own proxy is given the name


@asynccontextmanager
async def serving(answer, tls=None):
    """A bare server, for what `ModelServer` hides: sockets, request lines and TLS."""
    writers = []

    async def handle(reader, writer):
        writers.append(writer)
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while not writer.is_closing():
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"content-length: (\d+)", head.lower())
                await reader.readexactly(int(length[1]) if length else 0)
                await answer(head, reader, writer)

    async with await asyncio.start_server(handle, "127.0.0.1", 0, ssl=tls, backlog=1024) as server:
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            for writer in writers:
                writer.transport.abort()
            await asyncio.sleep(0.01)


def always(response, log=None):
    async def answer(head, reader, writer):
        if log is not None:
            log.append((head, writer))
        writer.write(response)

    return answer


@pytest.fixture
def unused():
    """A socket of this test's own on which nothing listens yet."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held, f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("typed", ["/v1", "/v1/", "/v1/chat/completions", "/v1 \n", "/v1?api-version=1"])
async def test_a_base_url_works_as_people_type_it(typed):
    log = []
    async with serving(always(OK, log)) as url:
        await ask(connect(url + typed))
    query = "?api-version=1" if "?" in typed else ""
    assert log[0][0].startswith(f"POST /v1/chat/completions{query} ".encode())


async def test_connections_share_a_socket_also_after_a_stream():
    log = []
    async with serving(always(OK, log)) as url:
        for backend in ("localhost", "openai", "localhost"):
            await ask(connect(url, backend, api_key="k"), stream=True)
    assert len({writer for _, writer in log}) == 1


async def test_five_hundred_requests_are_in_flight_at_once():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    everyone = asyncio.Barrier(500)

    async def answer(head, reader, writer):
        await everyone.wait()
        writer.write(OK)

    async with serving(answer) as url:
        connection = connect(url, timeout=30)
        replies = await asyncio.gather(*(ask(connection) for _ in range(500)))
    assert {reply.text for reply in replies} == {"ok"}


@pytest.mark.parametrize("how", ["close", "cancel"])
async def test_leaving_a_stream_hangs_up_so_that_the_model_stops(how):
    hung_up = asyncio.Event()

    async def answer(head, reader, writer):
        first = sse(delta(content="a"))
        writer.write(CHUNKED + b"%x\r\n%b\r\n" % (len(first), first))
        await reader.read()
        hung_up.set()

    async with serving(answer) as url:
        stream = send(connect(url), stream=True)
        assert (await anext(stream)).text == "a"
        if how == "close":
            await stream.aclose()
        else:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(stream), 0.05)
        await asyncio.wait_for(hung_up.wait(), 10)


async def test_a_server_that_is_down_is_unreachable(unused):
    with pytest.raises(UnreachableError, match="that the server is running"):
        await ask(connect(unused[1]))


@pytest.mark.parametrize("size", [1, 30_000_000])
async def test_a_server_that_never_answers_or_never_reads_times_out(unused, size):
    unused[0].listen()
    with pytest.raises(ReplyTimeoutError, match=r"0\.2 s.*OPENAI_TIMEOUT"):
        await ask(connect(unused[1], timeout=0.2), "x" * size)


@pytest.mark.parametrize("said", [b"", b"not http\r\n\r\n", CHUNKED + b"zz\r\n", CHUNKED + b"9\r\ndata"])
async def test_a_hang_up_after_the_request_is_neither_a_timeout_nor_free(said):
    async def answer(head, reader, writer):
        writer.write(said)
        writer.close()

    async with serving(answer) as url:
        with pytest.raises(IncompleteReplyError, match="broke off"):
            await ask(connect(url))


async def test_a_remote_host_is_reached_through_the_proxy_and_loopback_is_not(model, monkeypatch):
    with ModelServer(["proxied"]) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1").replace("//", "//me:pw@"))
        monkeypatch.setenv("ALL_PROXY", proxy.url.removesuffix("/v1").replace("http", "socks5"))
        model.add("direct", "direct")
        assert (await ask(connect(BEHIND_PROXY))).text == "proxied"
        for host in ("127.0.0.1", "localhost"):
            assert (await ask(connect(model.url.replace("127.0.0.1", host)))).text == "direct"
    assert proxy.headers[0]["host"] == "model.invalid"
    assert proxy.headers[0]["proxy-authorization"] == "Basic bWU6cHc="


@pytest.mark.parametrize(
    ("listed", "direct"),
    [("*", True), ("localhost, *", True), (".invalid", True), ("MODEL.invalid:80", True), ("other", False)],
)
def test_no_proxy_takes_hosts_off_the_proxy(monkeypatch, listed, direct):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", listed)
    assert (_proxy(URL(BEHIND_PROXY)) is None) == direct


async def test_a_proxy_that_refuses_is_named_without_its_password(monkeypatch):
    async with serving(always(b"HTTP/1.1 407 Who\r\ncontent-length: 0\r\n\r\n")) as url:
        monkeypatch.setenv("HTTPS_PROXY", url.replace("//", "//me:hunter2@"))
        with pytest.raises(UnreachableError, match=r"407.*HTTPS_PROXY") as caught:
            await ask(connect(BEHIND_PROXY.replace("http", "https")))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("scheme", ["ftp", "socks5"])
async def test_a_proxy_of_another_kind_is_a_configuration_error(unused, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", unused[1].replace("http", scheme))
    with pytest.raises(ConfigError, match="ALL_PROXY"):
        await ask(connect(BEHIND_PROXY))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_private_certificate_is_trusted_only_through_ssl_cert_file(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    async def talk():
        async with serving(always(OK), tls) as url:
            return (await ask(connect(url))).text

    with pytest.raises(UnreachableError, match=r"certificate.*SSL_CERT_FILE"):
        asyncio.run(talk())
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(ConfigError, match="SSL_CERT_FILE"):
        asyncio.run(talk())
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert asyncio.run(talk()) == "ok"

    async def talk_raw():
        async with serving(always(OK), tls) as url:
            return await connect(url).raw.post("/chat/completions", cast_to=str, body={})

    assert "[DONE]" in asyncio.run(talk_raw())


CARELESS = """
import asyncio, sys
from tests.plugins.models.chat_completions.support import ask, connect, send

connection = connect(sys.argv[1])
assert not {"openai", "httpx2", "aiohttp"} & set(sys.modules)
kept = []

async def abandon():
    kept.append(send(connection, stream=True))
    print((await anext(kept[-1])).text)

print(asyncio.run(ask(connection)).text)
print(asyncio.run(ask(connection, "x" * 3_000_000)).text)
for _ in range(5):
    asyncio.run(abandon())
print(asyncio.new_event_loop().run_until_complete(ask(connection)).text)
"""


def test_a_program_that_closes_nothing_runs_on_many_loops_and_exits_quietly(model, pytestconfig):
    model.add("one", "two", *["three " * 3000] * 5, "four")
    done = subprocess.run(
        [sys.executable, "-W", "error", "-W", "ignore:unclosed event loop", "-c", CARELESS, model.url],
        env={**os.environ, "PYTHONPATH": str(pytestconfig.rootpath)},
        capture_output=True,
        text=True,
    )
    assert done.stderr == ""
    assert done.stdout.split() == ["one", "two", *["three"] * 5, "four"]
    assert len(model.requests[1]["messages"][0]["content"]) == 3_000_000


async def test_a_burst_is_read_in_parts_and_none_of_its_chunks_is_kept():
    words = [f"{number} " for number in range(5000)]
    burst = sse(*(delta(content=word) for word in words), delta("stop"), "[DONE]")
    async with serving(always(CHUNKED + b"%x\r\n%b\r\n0\r\n\r\n" % (len(burst), burst))) as url:
        agent, context = Agent(LLM("m", backend="localhost", base_url=url)), Context()
        context.add(Message(role="user", content="Go."))
        seen, turns, most_alive = [], [], 0
        async for item in agent.run(context, stream=True):
            if isinstance(item, StreamChunk):
                seen.append(weakref.ref(item))
                asyncio.get_running_loop().call_soon(lambda: turns.append(len(seen)))
                if len(seen) % 500 == 0:
                    most_alive = max(most_alive, sum(each() is not None for each in seen))
    assert item.text == "".join(words)
    assert max(after - before for before, after in pairwise([0, *turns])) < 500
    assert most_alive < 10
