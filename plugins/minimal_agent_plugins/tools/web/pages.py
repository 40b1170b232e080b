"""From a URL to what the model reads or sees."""

import asyncio
import json
import math
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from subprocess import PIPE

from yarl import URL

from minimal_agent.plugins import off_loop
from minimal_agent.session import Questions
from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.text import is_binary
from minimal_agent_plugins.context.media.api import as_part, media_type, too_big

from .client import MAX_BYTES, Download, get
from .config import WebConfig
from .result import WebResult, time_limit

AT_ONCE = 4
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)", re.IGNORECASE)
_CONVERTER = Path(__file__).with_name("convert.py")


async def fetch(
    urls: Sequence[URL], form: str, config: WebConfig, questions: Questions, call_id: str | None
) -> WebResult:
    """One page's failure costs only that page. They share the limits of time and size."""
    turn, room = asyncio.Semaphore(AT_ONCE), MAX_BYTES

    async def one(url: URL) -> str | Download | ToolError:
        nonlocal room
        try:
            async with time_limit(config.timeout_seconds), turn:
                page = await _page(url, config, form)
        except ToolError as error:
            return error
        size = len(page if isinstance(page, str) else page.body)
        if size > room and len(urls) > 1:
            return ToolError("The pages are too large together. Fetch this one alone.")
        room -= size
        return page

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(one(url)) for url in urls]
    texts, parts, failed = [], [], 0
    # After the downloads, so that the time limit doesn't run while a person decides.
    for url, task in zip(urls, tasks, strict=True):
        page = task.result()
        if isinstance(page, Download):
            if problem := await too_big(str(url), len(page.body), questions, call_id):
                page = ToolError(problem)
            else:
                parts.append(await off_loop(as_part, page.body, "download.pdf"))
                page = f"{page.url} is {media_type(page.body)}, {len(page.body):,} bytes. It follows."
        if isinstance(page, ToolError):
            failed, page = failed + 1, f"{url} failed: {page}"
        texts.append(page)
    text = "\n\n---\n\n".join(texts)
    if failed == len(urls):
        raise ToolError(text)
    return WebResult(text, tuple(parts))


async def _page(url: URL, config: WebConfig, form: str) -> str | Download:
    """Text, or an image or a PDF as it came."""
    got = await get(url, config)
    if isinstance(got, URL):
        return f"{url} redirects to {got}\nThat was not followed. To go on, fetch that URL."
    if media_type(got.body):
        return got
    mime = got.content_type.partition(";")[0].strip().lower()
    if is_binary(got.body) and not (mime.startswith("text/") or "charset" in got.content_type.lower()):
        raise ToolError("The response is binary. Only text, PDF, PNG, JPEG, GIF and WebP can be read.")
    is_html = mime in ("text/html", "application/xhtml+xml") or (not mime and _HTML.match(got.body[:1024]))
    text = await _text(got, form if is_html else "verbatim", config.timeout_seconds)
    return f"{got.url}\n\n{text or '[The page has no text. It may need JavaScript.]'}"


async def _text(got: Download, form: str, seconds: float) -> str:
    request = {
        "url": str(got.url),
        "content_type": got.content_type,
        "form": form,
        "seconds": math.ceil(seconds) + 1,
    }
    # With -P and that folder, nothing is loaded from the workspace or from beside this file.
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", _CONVERTER, stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd="/"
    )
    try:
        text, errors = await process.communicate(json.dumps(request).encode() + b"\n" + got.body)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        cause = re.findall(rb"^(\w+Error)\b", errors, re.MULTILINE) or [b"it was stopped"]
        raise ToolError(f"The page could not be turned into text ({cause[-1].decode()}).")
    return text.decode()
