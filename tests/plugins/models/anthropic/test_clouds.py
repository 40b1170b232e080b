"""Claude on Bedrock and Vertex, beside what Anthropic's SDK sends for the same call."""

import hmac
import json
import os
import re
import sys
import threading
from hashlib import sha256
from urllib.parse import quote

import anthropic
import pytest

from minimal_agent import (
    Agent,
    ConfigError,
    SessionManager,
    reconstruct_call,
    run_summaries,
    single_run,
    tool,
)
from minimal_agent.audit import verify_session
from minimal_agent.config import Config, Layer
from minimal_agent.llm import (
    LLM,
    AuthenticationError,
    BadRequestError,
    ContextOverflowError,
    IncompleteReplyError,
    RateLimitError,
    ServerError,
)
from minimal_agent.testing import Raw
from minimal_agent_plugins.replay.api import replay
from tests.plugins.models.anthropic.cloud import Cloud, document, frame, frames
from tests.plugins.models.anthropic.server import CONTENT, REPLY, events
from tests.plugins.models.responses.support import HELLO, TOOLS, continued, streamed

BEDROCK = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
VERTEX = "claude-sonnet-4-5@20250929"
MODELS = {"bedrock": BEDROCK, "vertex": VERTEX}
PROFILE_ARN = f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/{BEDROCK}"
OWN_ARN = "arn:aws:bedrock:eu-west-3:123456789012:application-inference-profile/a1b2c3"
SECRET, SESSION = "dummy-secret-key", "dummy-session-token"
QUESTION = {"max_tokens": 99, "messages": [{"role": "user", "content": [{"type": "text", "text": "hi"}]}]}
# The SDK names a newer version, which has no temperature or top_p.
VERSIONS = {"bedrock": "bedrock-2023-05-31", "vertex": "vertex-2023-10-16"}


@pytest.fixture(autouse=True)
def cloud(monkeypatch, tmp_path):
    """Dummy credentials for both clouds, and no look-up that could leave this machine."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "CLOUD_ML_", "ANTHROPIC_", "GCLOUD_")):
            monkeypatch.delenv(name)
    with Cloud() as started:
        login = {"type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": "r"}
        (tmp_path / "google.json").write_text(json.dumps(login))
        write_keys(tmp_path, "AKIDFIRST")
        for name, value in {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": tmp_path / "aws-config",
            "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "aws-keys",
            "BOTO_CONFIG": tmp_path / "no-boto",
            "AWS_ENDPOINT_URL": started.url,
            "AWS_REGION": "us-east-1",
            "NO_GCE_CHECK": "true",
            "CLOUDSDK_CONFIG": tmp_path / "gcloud",
            "GOOGLE_APPLICATION_CREDENTIALS": tmp_path / "google.json",
            "GOOGLE_CLOUD_PROJECT": "my-project",
        }.items():
            monkeypatch.setenv(name, str(value))
        # It reads NO_GCE_CHECK on import, and takes no token address from a user's login file.
        monkeypatch.setattr("google.auth.compute_engine._metadata._NO_GCE_CHECK", True)
        monkeypatch.setattr("google.oauth2.credentials._GOOGLE_OAUTH2_TOKEN_ENDPOINT", f"{started.url}/token")
        yield started


def write_keys(folder, key_id, profile="default"):
    (folder / "aws-keys").write_text(
        f"[{profile}]\naws_access_key_id={key_id}\naws_secret_access_key={SECRET}\naws_session_token={SESSION}"
    )


def connect(cloud, backend, model=None, **options):
    return LLM(model or MODELS[backend], backend=backend, base_url=cloud.url, **{"max_retries": 0, **options})


def signer_of(request):
    """Check the signature against the request as it arrived, and return the key's id and scope."""
    pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    key_id, scope, names, signature = re.fullmatch(pattern, request.headers["authorization"]).groups()
    assert {"host", "content-type", "x-amz-date", "x-amz-security-token"} <= set(names.split(";"))
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join(["POST", quote(request.path), "", headers, names, sha256(request.body).hexdigest()])
    text = ["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, sha256(canonical.encode()).hexdigest()]
    key = f"AWS4{SECRET}".encode()
    for part in (*scope.split("/"), "\n".join(text)):
        key = hmac.digest(key, part.encode(), "sha256")
    assert key.hex() == signature
    return key_id, scope.partition("/")[2]


async def send_both(cloud, sdk, llm, streams):
    """Make one call with each, compare all but the credentials, and return the two requests."""
    async with sdk:
        question = {
            **QUESTION,
            "model": llm.model,
            "extra_body": {"anthropic_version": VERSIONS[llm.backend]},
        }
        if streams:
            async with sdk.messages.stream(**question) as reading:
                message = await reading.get_final_message()
        else:
            message = await sdk.messages.create(**question)
    reply = await (streamed(llm, max_tokens=99) if streams else llm.generate(HELLO, max_tokens=99))
    assert reply.text == "".join(block.text for block in message.content if block.type == "text")
    assert [c.arguments for c in reply.tool_calls] == [
        b.input for b in message.content if b.type == "tool_use"
    ]
    assert reply.usage.completion_tokens == message.usage.output_tokens
    theirs, ours = cloud.seen
    assert (ours.path, ours.json) == (theirs.path, theirs.json)
    assert telling(ours.headers) == telling(theirs.headers)
    return theirs, ours


def telling(headers):
    """Without what only describes the client, and without values that differ from call to call."""
    plumbing = ("x-stainless", "user-agent", "accept-encoding", "connection", "content-length")
    varying = ("authorization", "x-amz-date")
    return {k: k in varying or v for k, v in headers.items() if not k.startswith(plumbing)}


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("model", [BEDROCK, PROFILE_ARN, OWN_ARN])
async def test_bedrock_gets_what_the_sdk_sends(cloud, model, streams):
    betas = {"anthropic-beta": "one, two"}
    sdk = anthropic.AsyncAnthropicBedrock(
        aws_access_key="AKIDFIRST",
        aws_secret_key=SECRET,
        aws_session_token=SESSION,
        base_url=cloud.url,
        default_headers=betas,
    )
    theirs, ours = await send_both(
        cloud, sdk, connect(cloud, "bedrock", model, default_headers=betas), streams
    )
    assert signer_of(ours) == signer_of(theirs) == ("AKIDFIRST", "us-east-1/bedrock/aws4_request")
    assert ours.json["anthropic_beta"] == ["one", "two"]


async def test_a_bedrock_key_is_a_bearer_token(cloud, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "dummy-bearer")
    sdk = anthropic.AsyncAnthropicBedrock(base_url=cloud.url)
    theirs, ours = await send_both(cloud, sdk, connect(cloud, "bedrock"), streams=True)
    assert ours.headers["authorization"] == theirs.headers["authorization"] == "Bearer dummy-bearer"


@pytest.mark.parametrize(("region", "streams"), [("global", False), ("europe-west1", True)])
async def test_vertex_gets_what_the_sdk_sends(cloud, region, streams):
    betas = {"anthropic-beta": "one"}
    sdk = anthropic.AsyncAnthropicVertex(
        region=region, project_id="my-project", base_url=f"{cloud.url}/v1", default_headers=betas
    )
    llm = connect(cloud, "vertex", settings={"region": region}, default_headers=betas)
    theirs, ours = await send_both(cloud, sdk, llm, streams)
    assert theirs.headers["authorization"].startswith("Bearer dummy-token-")
    assert ours.headers["authorization"] == f"Bearer dummy-token-{cloud.tokens}"


@pytest.mark.parametrize("region", ["global", "us", "eu", "us-east5"])
def test_vertex_has_the_sdks_address(region):
    with anthropic.AnthropicVertex(region=region, access_token="dummy") as sdk:
        ours = LLM(VERTEX, backend="vertex", settings={"region": region}).connection.target.url
        assert f"{ours}/" == str(sdk.base_url)


async def test_bedrocks_region_is_the_settings_then_the_arns_then_the_profiles(monkeypatch, tmp_path):
    async def address(model, **settings):
        return (await LLM(model, backend="bedrock", settings=settings).prepare()).target.url

    with anthropic.AnthropicBedrock(api_key="dummy") as sdk:
        assert await address(BEDROCK) == str(sdk.base_url).rstrip("/")
    monkeypatch.delenv("AWS_REGION")
    (tmp_path / "aws-config").write_text("[profile work]\nregion = ap-south-1")
    assert ".ca-central-1." in await address(BEDROCK, region="ca-central-1", profile="work")
    assert ".eu-west-3." in await address(OWN_ARN, profile="work")
    assert ".ap-south-1." in await address(BEDROCK, profile="work")
    with pytest.raises(ConfigError, match="AWS_REGION"):
        await address(BEDROCK)


@pytest.mark.parametrize("backend", MODELS)
async def test_a_run_from_config_alone_records_the_bytes_sent_and_no_credential(cloud, backend, tmp_path):
    @tool
    def now() -> str:
        """Tell the time."""
        return "noon"

    call = {"type": "tool_use", "id": "b", "name": "now", "input": {}}
    done = {"content": [{"type": "text", "text": "Noon."}], "stop_reason": "end_turn"}
    cloud.replies = [REPLY | {"content": [CONTENT[0], call]}, REPLY | done]
    table = {"backend": backend, "model": MODELS[backend], "base_url": cloud.url, "region": "us-east-1"}
    llm = LLM.from_config(Config([Layer("user", {"llm": table})]))
    sessions = SessionManager(base_dir=tmp_path / "sessions")
    agent = Agent(llm, [now], session_manager=sessions)
    session = await agent.create_session()
    result = await agent.ask("What time is it?", session=session)
    assert result.text == "Noon."
    assert cloud.seen[1].json["messages"][1]["content"][0] == CONTENT[0]
    assert all("stream" in each.path.lower() for each in cloud.seen)
    calls = single_run(session, run_summaries(session)[0].run_id).calls
    assert [reconstruct_call(session, each.call_id).body for each in calls] == [e.body for e in cloud.seen]
    assert verify_session(session).ok and (await replay(agent, session)).ok
    stored = b"".join(path.read_bytes() for path in (tmp_path / "sessions").rglob("*") if path.is_file())
    assert b"Noon." in stored and b"dummy-" not in stored and b"AKID" not in stored


@pytest.mark.parametrize("backend", MODELS)
async def test_thinking_goes_back_as_it_came(cloud, backend):
    llm = connect(cloud, backend)
    await llm.generate(continued(await llm.generate(HELLO, tools=TOOLS)), tools=TOOLS)
    assert cloud.seen[1].json["messages"][1]["content"] == CONTENT


async def test_aws_keys_that_expire_are_renewed_off_the_loop(cloud, tmp_path, monkeypatch):
    from botocore.session import Session

    threads, find = [], Session.get_credentials
    monkeypatch.setattr(
        Session, "get_credentials", lambda s: threads.append(threading.get_ident()) or find(s)
    )
    write_keys(tmp_path, "AKIDFIRST", "work")
    llm = connect(cloud, "bedrock", settings={"profile": "work"})
    await llm.generate(HELLO)
    write_keys(tmp_path, "AKIDSECOND", "work")
    cloud.queued = [document({"message": "The security token included in the request is expired"}, 403)]
    await llm.generate(HELLO)
    assert [signer_of(each)[0] for each in cloud.seen] == ["AKIDFIRST", "AKIDFIRST", "AKIDSECOND"]
    assert len(threads) == 2 and threading.get_ident() not in threads


async def test_a_google_token_is_kept_until_it_expires_or_is_refused(cloud):
    llm, cloud.token_life = connect(cloud, "vertex"), 1
    await llm.generate(HELLO)
    cloud.token_life = 3600
    await llm.generate(HELLO)
    cloud.queued = [document([{"error": {"code": 401, "status": "UNAUTHENTICATED"}}], 401)]
    await llm.generate(HELLO)
    assert [each.headers["authorization"][-1] for each in cloud.seen] == ["1", "2", "2", "3"]


async def test_a_credential_that_cannot_be_had_names_its_source(cloud, tmp_path):
    async def failure(backend, **settings):
        with pytest.raises(AuthenticationError) as caught:
            await connect(cloud, backend, settings=settings).generate(HELLO)
        return str(caught.value)

    (tmp_path / "aws-keys").unlink()
    assert "AWS's default credential chain" in await failure("bedrock")
    assert "the AWS profile 'gone'" in await failure("bedrock", profile="gone")
    cloud.token_refusal = document({"error": "invalid_grant"}, 400)
    assert re.search("application default credentials.*invalid_grant", await failure("vertex"))
    (tmp_path / "google.json").unlink()
    assert re.search("google.json.*gcloud auth", await failure("vertex"))
    assert not cloud.seen


@pytest.mark.parametrize(("backend", "module"), [("bedrock", "botocore"), ("vertex", "google.auth")])
async def test_a_missing_extra_is_named(cloud, monkeypatch, backend, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=rf"minimal-agent\[{backend}\]"):
        await connect(cloud, backend).generate(HELLO)


def broken_by(name, message):
    return Raw(
        frames(events(REPLY)[:6]) + frame({"message": message}, message_type="exception", exception_type=name)
    )


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (document({"message": "Too many requests, please wait."}, 429), RateLimitError, "please wait"),
        (document({"message": "Input is too long for requested model."}, 400), ContextOverflowError, "long"),
        (document({"Message": "User is not authorized"}, 403), AuthenticationError, "not authorized"),
        (
            document({"message": f"Signed: x-amz-security-token:{SESSION}"}, 403),
            AuthenticationError,
            "Signed",
        ),
        (broken_by("throttlingException", "Slow down"), RateLimitError, "Slow down"),
        (broken_by("validationException", "No such field"), BadRequestError, "No such field"),
        (broken_by("modelStreamErrorException", "It broke"), ServerError, "It broke"),
        (Raw(frames(events(REPLY))[:-9]), IncompleteReplyError, "ended before"),
        (Raw(frames(events(REPLY))[:-4] + b"0000"), IncompleteReplyError, "damaged"),
        (Raw(b"<html>Sign in to the network</html>"), IncompleteReplyError, "not an AWS event stream"),
    ],
)
async def test_bedrocks_failures(cloud, answer, kind, words):
    cloud.queued = [answer]
    with pytest.raises(kind, match=words) as caught:
        await streamed(connect(cloud, "bedrock"))
    assert SESSION not in str(caught.value)


async def test_a_stream_that_is_throttled_is_tried_again(cloud):
    cloud.queued = [broken_by("throttlingException", "Slow down")]
    reply = await connect(cloud, "bedrock", max_retries=1).generate(HELLO)
    assert (reply.reasoning, len(cloud.seen)) == ("Look 🙂 first.And now.", 2)
