"""Clients, key functions and clouds, on loopback, against what the openai SDK sends for the same call."""

import asyncio
import json
import os
import re
import ssl
import sys
import threading
from pathlib import Path

import httpx2
import openai
import pytest
import trustme
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from openai.providers import bedrock, vertex

from minimal_agent import LLM, Agent, ConfigError, Message, reconstruct_call, run_summaries, single_run
from minimal_agent.audit import verify_session
from minimal_agent.config import trust, user_dir
from minimal_agent.llm import AuthenticationError, ReplyTimeoutError, ServerError, UnreachableError
from minimal_agent.testing import ModelServer, Raw, server

HI = [Message(role="user", content="hi")]
TEXT = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "ok"}]}
OK = {
    "/completions": {"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}]},
    "/responses": {"object": "response", "status": "completed", "output": [TEXT]},
    "/messages": {"type": "message", "content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"},
}


class Cloud(ModelServer):
    """Answers each format, and gives out Google's tokens. `refusals` are played first."""

    def __init__(self):
        super().__init__()
        self.origin, self.paths, self.refusals, self.tokens = self.url.removesuffix("/v1"), [], [], 0
        self.lifetime = 3600

    def respond(self, body, headers):
        if self.paths[-1] == "/token":
            self.paths.pop()
            self.tokens += 1
            token = {"access_token": f"google-{self.tokens}-opaque", "expires_in": self.lifetime}
            return Raw(json.dumps(token).encode())
        self.bodies.append(body)
        self.headers.append(headers)
        if self.refusals:
            echo = f"{headers.get('authorization')} {headers.get('x-amz-security-token')} has expired"
            return Raw(json.dumps({"error": {"message": echo}}).encode(), status=self.refusals.pop(0))
        return Raw(json.dumps(OK["/" + self.paths[-1].partition("?")[0].rpartition("/")[2]]).encode())

    @property
    def keys(self):
        return [each["authorization"].removeprefix("Bearer ") for each in self.headers]


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "CLOUD")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setattr("google.auth.compute_engine._metadata._NO_GCE_CHECK", True)
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential")


@pytest.fixture
def cloud(monkeypatch, tmp_path):
    """The server, with a login to each of the three clouds."""
    post = server._Handler.do_POST

    def noting_the_path(handler):
        getattr(handler.server.model, "paths", []).append(handler.path)
        post(handler)

    monkeypatch.setattr(server._Handler, "do_POST", noting_the_path)
    with Cloud() as running:
        aws_login("first")
        login = {"type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "r"}
        write(tmp_path / "adc.json", json.dumps(login | {"quota_project_id": "billed"}))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "adc.json"))
        monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
        monkeypatch.setattr(
            "google.oauth2.credentials._GOOGLE_OAUTH2_TOKEN_ENDPOINT", running.origin + "/token"
        )
        token = '{\\"accessToken\\": \\"entra-$$-opaque\\", \\"expires_on\\": 4102444800}'
        write(tmp_path / "az", f'#!/bin/sh\necho "$@" > {tmp_path}/asked\necho "{token}"').chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        yield running


def write(name, text):
    path = Path(name).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def aws_login(name):
    keys = f"aws_access_key_id = {name}\naws_secret_access_key = s\naws_session_token = {name}-opaque"
    write("~/.aws/credentials", f"[work]\n{keys}")
    write("~/.aws/config", "[profile work]\nregion = eu-west-1")


def configure(cloud, backend, api="chat"):
    own = {"azure": 'auth = "entra"', "bedrock": 'profile = "work"', "vertex": 'region = "us-east5"'}[backend]
    table = f'backend = "{backend}"\nmodel = "m"\napi = "{api}"\nbase_url = "{cloud.url}"\n{own}'
    write(user_dir() / "config.toml", f"[llm]\n{table}")


async def token():
    return "fetched-opaque"


CLIENTS = {
    "key": lambda c: openai.AsyncOpenAI(base_url=c.url, api_key="k", admin_api_key="admin", project="p"),
    "function": lambda c: openai.AsyncOpenAI(base_url=c.url, api_key=token, default_query={"a": "b"}),
    "azure": lambda c: openai.AsyncAzureOpenAI(azure_endpoint=c.origin, api_version="v", api_key="k"),
    "deployment": lambda c: openai.AsyncAzureOpenAI(
        azure_endpoint=c.origin, api_version="v", azure_deployment="d", azure_ad_token_provider=token
    ),
    "bedrock": lambda c: openai.AsyncOpenAI(provider=bedrock(base_url=c.url, profile="work")),
    "vertex": lambda c: openai.AsyncOpenAI(provider=vertex(base_url=c.url)),
}


async def assert_as_the_sdk_sends(cloud, llm, client, api):
    assert (await llm.generate(HI)).text == "ok"
    resource = client.responses if api == "responses" else client.chat.completions
    await resource.create(**cloud.requests[0])
    assert cloud.paths[0] == cloud.paths[1] and cloud.requests[0] == cloud.requests[1]
    if "x-amz-date" in cloud.headers[0]:
        assert_signed(cloud, 0)
        assert_signed(cloud, 1)
    varying = {
        "content-length",
        "x-amz-date",
        "x-amz-content-sha256",
        "x-stainless-read-timeout",
        "user-agent",
    }
    ours, theirs = (
        {
            name: re.sub(r"-\d+-|Signature=.*", "", value)
            for name, value in each.items()
            if name not in varying
        }
        for each in cloud.headers
    )
    assert ours == theirs


def assert_signed(cloud, index):
    headers = cloud.headers[index]
    names, signature = re.search("SignedHeaders=(.*), Signature=(.*)", headers["authorization"]).groups()
    signed = {name: headers[name] for name in names.split(";")}
    request = AWSRequest("POST", cloud.origin + cloud.paths[index], signed, cloud.bodies[index])
    request.context["timestamp"] = headers["x-amz-date"]
    auth = SigV4Auth(Credentials("first", "s"), "bedrock-mantle", "eu-west-1")
    assert signature == auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("kind", CLIENTS)
async def test_a_client_sends_what_it_would_by_itself(cloud, monkeypatch, kind, api):
    monkeypatch.setenv("LLM_BACKEND_BASE_URL", "http://127.0.0.1:1/v1")
    async with CLIENTS[kind](cloud) as client:
        llm = LLM("m", client=client, settings={"api": api})
        assert llm.backend == {"key": "openai", "function": "openai", "deployment": "azure"}.get(kind, kind)
        await assert_as_the_sdk_sends(cloud, llm, client, api)
        assert llm.raw is client


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("backend", ["bedrock", "vertex"])
async def test_a_configured_cloud_sends_what_the_sdk_does(cloud, monkeypatch, backend, api):
    configure(cloud, backend, api)
    async with CLIENTS[backend](cloud) as client:
        for name in ("LLM_BACKEND_API_KEY", "OPENAI_API_KEY", "OPENAI_ORG_ID", "AWS_BEARER_TOKEN_BEDROCK"):
            monkeypatch.setenv(name, "for-another")
        await assert_as_the_sdk_sends(cloud, LLM.from_config(), client, api)


async def test_entra_id_sends_what_the_sdk_does_and_keeps_its_token(cloud, monkeypatch, tmp_path):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", cloud.origin)
    monkeypatch.setenv("AZURE_API_KEY", "unwanted")
    llm = LLM("m", backend="azure", settings={"auth": "entra"})
    await llm.generate(HI)
    await llm.generate(HI)
    await llm.raw.chat.completions.create(**cloud.requests[0])
    assert cloud.paths == ["/openai/v1/chat/completions"] * 3
    assert cloud.keys[0] == cloud.keys[1] and all(key.startswith("entra-") for key in cloud.keys)
    assert "api-key" not in cloud.headers[0]
    assert "https://cognitiveservices.azure.com" in (tmp_path / "asked").read_text()


@pytest.mark.parametrize(
    ("backend", "settings", "provider"),
    [
        ("bedrock", {"region": "us-west-2"}, lambda: bedrock(region="us-west-2")),
        ("bedrock", {"profile": "work"}, lambda: bedrock(profile="work")),
        ("vertex", {}, lambda: vertex(location="global")),
        ("vertex", {"project": "q", "region": "us-east5"}, lambda: vertex(project="q", location="us-east5")),
    ],
)
def test_the_address_is_the_sdks(cloud, backend, settings, provider):
    llm = LLM("m", backend=backend, settings={"api": "responses", **settings})
    assert llm.raw.base_url == openai.AsyncOpenAI(provider=provider()).base_url


def test_vertex_has_chat_completions_at_another_path(cloud):
    url = str(LLM("google/m", backend="vertex").raw.base_url)
    assert url == "https://aiplatform.googleapis.com/v1/projects/p/locations/global/endpoints/openapi/"


def test_a_multi_region_of_vertex_has_its_own_host(cloud):
    assert LLM("google/m", backend="vertex", settings={"region": "eu"}).raw.base_url.host == (
        "aiplatform.eu.rep.googleapis.com"
    )


@pytest.mark.parametrize("route", ["azure", "bedrock", "vertex", "client"])
async def test_a_session_is_recorded_without_its_credential_and_resumes(cloud, workspace, route):
    def agent():
        if route == "client":
            return Agent(LLM("m", client=CLIENTS["function"](cloud)))
        configure(cloud, route)
        return Agent(LLM.from_config())

    first = agent()
    session = await first.create_session()
    await first.ask("One.", session=session)
    cloud.refusals = [400]
    with pytest.raises(Exception, match="has expired") as caught:
        await first.ask("Two.", session=session)
    second = agent()
    session = await second.load_session(session.session_id)
    assert (await second.ask("Three.", session=session)).text == "ok"

    assert b"One." in cloud.bodies[-1] and verify_session(session).ok
    [call] = single_run(session, run_summaries(session)[-1].run_id).calls
    assert reconstruct_call(session, call.call_id).body == cloud.bodies[-1]
    stored = b"".join(path.read_bytes() for path in workspace.rglob("*") if path.is_file())
    assert b"has expired" in stored and b"-opaque" not in stored and "-opaque" not in str(caught.value)


@pytest.mark.parametrize(("backend", "status"), [("azure", 401), ("bedrock", 403), ("vertex", 401)])
async def test_a_refused_credential_is_fetched_again_once(cloud, backend, status):
    configure(cloud, backend)
    llm = LLM.from_config()
    await llm.generate(HI)
    aws_login("second")
    cloud.refusals = [status]
    assert (await llm.generate(HI)).text == "ok"
    old, same, new = (key.partition("/")[0] for key in cloud.keys)
    assert old == same != new
    cloud.refusals = [status] * 3
    with pytest.raises(AuthenticationError, match=r"from (Entra ID|the AWS profile 'work'|Google)") as caught:
        await llm.generate(HI)
    assert len(cloud.refusals) == 1 and "-opaque" not in str(caught.value)


async def test_a_token_that_has_run_out_is_not_sent(cloud):
    configure(cloud, "vertex")
    llm, cloud.lifetime = LLM.from_config(), 1
    await llm.generate(HI)
    await llm.generate(HI)
    assert cloud.keys == ["google-1-opaque", "google-2-opaque"]


@pytest.mark.parametrize(
    ("backend", "source"), [("azure", "Entra ID"), ("bedrock", "AWS profile 'work'"), ("vertex", "Google's")]
)
async def test_a_missing_credential_names_its_source(cloud, tmp_path, backend, source):
    write(tmp_path / "az", "#!/bin/sh\necho \"Please run 'az login'\" >&2; exit 1")
    write(tmp_path / "adc.json", "{}")
    write("~/.aws/credentials", "")
    configure(cloud, backend)
    with pytest.raises(AuthenticationError, match=f"No credential came from .*{source}"):
        await LLM.from_config().generate(HI)
    assert not cloud.bodies


@pytest.mark.parametrize(
    ("backend", "module"), [("azure", "azure.identity"), ("bedrock", "botocore"), ("vertex", "google.auth")]
)
async def test_a_missing_extra_is_named(cloud, monkeypatch, backend, module):
    monkeypatch.setitem(sys.modules, module, None)
    configure(cloud, backend)
    with pytest.raises(ConfigError, match=rf"minimal-agent\[{backend}\]"):
        await LLM.from_config().generate(HI)


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize(
    ("backend", "api"),
    [
        ("openai", "chat"),
        ("azure", "responses"),
        ("anthropic", "messages"),
        ("bedrock", "chat"),
        ("vertex", "chat"),
    ],
)
async def test_a_key_function_is_called_for_each_attempt(cloud, backend, api, waits):
    keys, threads = iter(["one", "two", "three"]), set()

    def plain():
        threads.add(threading.current_thread())
        return next(keys) + "\n"

    async def waiting():
        return next(keys)

    key = waiting if waits else plain
    llm = LLM("m", backend=backend, base_url=cloud.url, api_key=key, settings={"api": api})
    await llm.generate(HI)
    cloud.refusals = [401]
    assert (await llm.generate(HI)).text == "ok"
    assert cloud.keys == ["one", "two", "three"] and threading.current_thread() not in threads


def vault():
    raise RuntimeError("hunter2")


@pytest.mark.parametrize("backend", ["openai", "bedrock", "vertex"])
@pytest.mark.parametrize("key", [vault, lambda: None, lambda: "hunter2\nx: y"])
async def test_a_key_function_that_fails_is_named(cloud, backend, key):
    with pytest.raises(AuthenticationError, match=f"the api_key function {key.__name__}") as caught:
        await LLM("m", backend=backend, base_url=cloud.url, api_key=key).generate(HI)
    assert "hunter2" not in str(caught.value) and not caught.value.__context__ and not cloud.bodies


@pytest.mark.parametrize("backend", ["openai", "bedrock", "vertex"])
async def test_a_key_function_that_hangs_is_given_up(cloud, backend):
    llm = LLM(
        "m", backend=backend, base_url=cloud.url, api_key=asyncio.Event().wait, timeout=0.05, max_retries=0
    )
    with pytest.raises(UnreachableError, match="api_key function wait: TimeoutError"):
        await llm.generate(HI)


async def test_a_client_streams_and_only_we_retry(model):
    model.add("One two.", Raw(status=500), Raw(status=307, headers={"location": model.url}))
    async with openai.AsyncOpenAI(base_url=model.url, api_key="k", max_retries=5) as client:
        llm = LLM("m", client=client, max_retries=0, default_headers={"x-team": "a"})
        assert [chunk.text async for chunk in llm.stream(HI) if chunk.text] == ["One ", "two."]
        with pytest.raises(ServerError):
            await llm.generate(HI)
        with pytest.raises(Exception, match="redirected"):
            await llm.generate(HI)
        assert [each["x-team"] for each in model.headers] == ["a"] * 3 and not client.is_closed()
    with pytest.raises(ConfigError, match="is closed"):
        await llm.generate(HI)


async def test_a_clients_proxy_is_used_and_its_failures_are_ours(cloud, model):
    def llm(url, **options):
        return LLM("m", client=openai.AsyncOpenAI(base_url=url, api_key="k", **options), max_retries=0)

    async with httpx2.AsyncClient(proxy=cloud.origin) as proxied:
        await llm(model.url, http_client=proxied).generate(HI)
    assert cloud.paths == [model.url + "/chat/completions"]
    with ModelServer() as gone:
        pass
    with pytest.raises(UnreachableError):
        await llm(gone.url).generate(HI)
    done = threading.Event()
    model.add(Raw(b"" for _ in iter(done.wait, True)))
    with pytest.raises(ReplyTimeoutError):
        await llm(model.url, timeout=httpx2.Timeout(30, read=0.2)).generate(HI)
    done.set()


async def test_a_clients_workload_identity_is_exchanged_for_a_token(cloud):
    provider = {"token_type": "jwt", "get_token": lambda: "subject"}
    identity = {"identity_provider_id": "i", "service_account_id": "s", "provider": provider}
    async with openai.AsyncOpenAI(base_url=cloud.url, workload_identity=identity) as client:
        assert client._workload_identity_auth.token_exchange_url.startswith("https://")
        client._workload_identity_auth.token_exchange_url = cloud.origin + "/token"
        await assert_as_the_sdk_sends(cloud, LLM("m", client=client), client, "chat")
    assert cloud.keys == ["google-1-opaque"] * 2


async def test_a_client_shows_its_certificate():
    authority, secure = trustme.CA(), ModelServer(["ok"])
    theirs, ours = (
        ssl.create_default_context(ssl.Purpose.CLIENT_AUTH),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    for context in (theirs, ours):
        authority.configure_trust(context)
        authority.issue_cert("127.0.0.1").configure_cert(context)
    theirs.verify_mode = ssl.CERT_REQUIRED
    secure._http.socket = theirs.wrap_socket(secure._http.socket, server_side=True)
    url, sockets = secure.url.replace("http", "https"), httpx2.AsyncClient(verify=ours)
    with secure:
        async with openai.AsyncOpenAI(base_url=url, api_key="k", http_client=sockets) as client:
            assert (await LLM("m", client=client).generate(HI)).text == "ok"


def test_a_client_serves_one_event_loop_after_another(cloud):
    llm = LLM("m", client=openai.AsyncOpenAI(base_url=cloud.url, api_key="k"))
    assert [asyncio.run(llm.generate(HI)).text for _ in range(2)] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LLM("m", client=openai.OpenAI(api_key="k")), "takes an openai.AsyncOpenAI"),
        (lambda: LLM("m", client=openai.AsyncOpenAI(api_key="k"), api_key="j"), "api_key has no effect"),
        (lambda: LLM("m", settings={"auth": "entra"}), "for the azure backend"),
        (lambda: LLM("m", backend="vertex", settings={"region": "a.b/"}), "llm.region is not"),
        (lambda: LLM("m", backend="vertex").raw, "GOOGLE_CLOUD_PROJECT"),
        (lambda: LLM("m", backend="bedrock").raw, "llm.region"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


@pytest.mark.parametrize(
    ("backend", "name", "text"),
    [
        ("azure", "minimal_agent.toml", 'llm.base_url = "http://127.0.0.1:1"'),
        ("azure", ".env", "LLM_BACKEND_BASE_URL=http://127.0.0.1:1"),
        ("bedrock", "minimal_agent.toml", 'llm.profile = "production"'),
        ("bedrock", "minimal_agent.toml", 'llm.base_url = "http://127.0.0.1:1"\nllm.api_key = " "'),
        ("bedrock", ".env", "AWS_REGION=us-east-1"),
        ("azure", "minimal_agent.toml", 'llm.base_model = "cheap"'),
        ("vertex", "minimal_agent.toml", 'llm.project = "theirs"'),
        ("vertex", "minimal_agent.toml", '[llm.models.m]\nmodel = "x"\nbase_url = "http://127.0.0.1:1"'),
    ],
)
def test_a_cloned_file_cannot_direct_a_clouds_credentials_until_it_is_trusted(cloud, backend, name, text):
    configure(cloud, backend)
    path = write(name, text)
    with pytest.raises(ConfigError, match="minimal-agent trust"):
        LLM.from_config()
    trust(path, path.read_bytes())
    assert LLM.from_config().backend == backend
