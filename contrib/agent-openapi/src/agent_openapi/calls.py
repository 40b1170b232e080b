"""Making a call, and saying how it went."""

from contextlib import suppress

import aiohttp

from minimal_agent import ImagePart, OutcomeUnknown
from minimal_agent.tools import ToolError

from .config import Api
from .credentials import Scrubber
from .transport import Request, Response, send

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_SHOWN_HEADERS = ("Location", "Link", "Retry-After")
_MAX_ERROR = 4000


async def call(request: Request, api: Api, scrub: Scrubber, *, read_only: bool) -> str | ImagePart:
    unsure = ToolError if read_only else OutcomeUnknown
    try:
        response = await send(request, max_bytes=api.max_response_bytes, seconds=api.timeout)
    except aiohttp.ClientConnectorError as error:
        raise ToolError(scrub(str(error))) from None
    except TimeoutError:
        raise unsure(f"{request.url.host} did not answer in {api.timeout:g} s.") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise unsure(scrub(f"The request failed: {type(error).__name__}: {error}")) from None
    if response.status < 300 and response.media_type in _IMAGES and response.body and not response.is_cut:
        return ImagePart.from_bytes(response.body, response.media_type)
    lines = [f"HTTP {response.status}"]
    lines += [
        scrub(f"{name}: {response.headers[name]}") for name in _SHOWN_HEADERS if name in response.headers
    ]
    if 300 <= response.status < 400 and "Location" in response.headers:
        lines.append("The redirect was not followed.")
    if response.is_cut:
        lines.append(f"The response is cut at {api.max_response_bytes} bytes. Ask for less.")
    text = "\n".join([*lines, "", scrub(_text(response), is_cut=response.is_cut)]).rstrip()
    # After a 303, or a gateway's failure, a write may well have been made.
    if response.status in (303, 502, 504):
        raise unsure(text[:_MAX_ERROR])
    if response.status >= 300:
        raise ToolError(text[:_MAX_ERROR])
    return text


def _text(response: Response) -> str:
    with suppress(LookupError):
        text = response.body.decode(response.charset, errors="replace")
        if "\0" not in text:
            return text
    return f"({len(response.body)} bytes of {response.media_type}, which cannot be shown)"
