import itertools
import time
import traceback
from email.utils import formatdate

import pytest

from minimal_agent.llm import (
    AuthenticationError,
    BadRequestError,
    ContextOverflowError,
    LLMError,
    QuotaError,
    RateLimitError,
    ServerError,
)
from minimal_agent.testing import ModelServer, Raw, sse
from tests.plugins.models.chat_completions.support import ask, connect, failure


async def error_from(model, reply, **settings):
    model.add(reply)
    with pytest.raises(LLMError) as caught:
        await ask(connect(model.url, **settings))
    return caught.value


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (400, {"message": "Unknown parameter"}, BadRequestError),
        (400, {"message": "API key not valid"}, AuthenticationError),
        (401, {"message": "Who are you"}, AuthenticationError),
        (402, {"message": "Pay up"}, QuotaError),
        (403, {"message": "Not for you"}, AuthenticationError),
        (404, {"message": "No such model"}, BadRequestError),
        (408, {"message": "Too slow"}, ServerError),
        (429, {"message": "Slow down"}, RateLimitError),
        (429, {"message": "See your plan", "code": "insufficient_quota"}, QuotaError),
        (400, {"message": "Your credit balance is too low"}, QuotaError),
        (500, {"message": "Oops"}, ServerError),
        (529, {"message": "Overloaded"}, ServerError),
        (400, {"message": "Too much", "code": "context_length_exceeded"}, ContextOverflowError),
        (400, {"message": "prompt is too long: 9 tokens > 8 maximum"}, ContextOverflowError),
        (400, {"message": "This model's maximum context length is 8 tokens"}, ContextOverflowError),
        (500, {"message": "Too much", "type": "exceed_context_size_error"}, ContextOverflowError),
        (400, {"message": "The input token count (9) exceeds the maximum (8)"}, ContextOverflowError),
        (400, {"message": "Provider error", "metadata": {"raw": "prompt is too long"}}, ContextOverflowError),
        (429, {"message": "The input token count exceeds your tokens per minute"}, RateLimitError),
        (400, {"message": "'max_tokens' is too large: the maximum context length is 8"}, BadRequestError),
    ],
)
async def test_an_error_has_its_kind_and_the_servers_words(model, status, error, kind):
    raised = await error_from(model, failure(status, {"error": error}))
    assert (type(raised), raised.status) == (kind, status)
    assert error["message"] in str(raised)
    assert model.url in str(raised)
    assert len(model.bodies) == 1


@pytest.mark.parametrize(
    "body",
    [
        {"error": "Busy"},
        {"detail": "Busy"},
        {"message": "Busy"},
        [{"error": {"message": "Busy"}}],
        b"\xffBusy",
    ],
)
async def test_the_cause_is_found_in_each_shape_of_body(model, body):
    assert "Busy. Try again later" in str(await error_from(model, failure(503, body)))


@pytest.mark.parametrize(
    "body",
    [
        b'event: error\ndata: {"type": "rate_limit_error"}\n\n',
        b'error: {"code": 429}\n\n',
        sse({"object": "error", "code": "429"}),
        sse({"choices": [{"finish_reason": "error", "error": {"code": 429}}]}),
    ],
)
async def test_an_error_is_found_in_each_shape_of_event(model, body):
    assert type(await error_from(model, Raw(body))) is RateLimitError


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry_after": "7"}, 7),
        ({"retry_after": "7", "retry_after_ms": "1500"}, 1.5),
        ({"retry_after": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0),
        *[({"retry_after": junk}, None) for junk in ("soon", "-1", "nan", "inf", "1 Jan 99999 00:00:00 GMT")],
        ({}, None),
    ],
)
async def test_retry_after_is_read(model, headers, seconds):
    assert (await error_from(model, failure(429, {}, **headers))).retry_after == seconds


async def test_retry_after_may_be_a_date(model):
    date = formatdate(time.time() + 3600, usegmt=True)
    assert 3400 < (await error_from(model, failure(503, {}, retry_after=date))).retry_after <= 3600


async def test_a_wrong_key_names_the_variable_and_no_secret(model):
    key, token = "sk-0123456789", "tok-abcdefgh"
    reply = failure(401, {"error": {"message": f"Bad key {key} with {token}"}})
    error = await error_from(model, reply, backend="openrouter", api_key=key, headers={"X-Api-Key": token})
    shown = "".join(traceback.format_exception(error))
    assert "OPENROUTER_API_KEY" in shown
    assert key not in shown
    assert token not in shown
    assert error.__context__ is None


async def test_credentials_in_the_base_url_are_sent_and_not_shown(model):
    model.add(failure(500, b"hunter2 q-secret"))
    with pytest.raises(ServerError) as caught:
        await ask(connect(model.url.replace("//", "//me:hunter2@") + "?key=q-secret"))
    assert str(caught.value).startswith(f"{model.url} failed (HTTP 500): *** ***.")
    assert model.headers[0]["authorization"] == "Basic bWU6aHVudGVyMg=="


async def test_an_endless_error_with_terminal_escapes_becomes_one_short_line(model):
    error = await error_from(model, Raw(itertools.repeat(b"\x1b[2Jbad\n" * 1000), status=502))
    assert type(error) is ServerError
    assert str(error).isprintable()
    assert len(str(error)) < 800


async def test_an_error_that_breaks_off_keeps_its_status(model):
    assert type(await error_from(model, Raw(b'{"err', status=401, cut=True))) is AuthenticationError


async def test_a_redirect_is_reported_and_not_followed(model):
    with ModelServer() as other:
        error = await error_from(model, failure(307, b"", location=other.url))
    assert type(error) is BadRequestError
    assert other.url in str(error)
    assert other.bodies == []
