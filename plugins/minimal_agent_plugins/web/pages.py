"""From a URL to what the model reads or sees."""

import asyncio
import json
import math
import re
import sys
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from subprocess import PIPE

from yarl import URL

from minimal_agent.llm import ContentPart, FileData, FilePart, ImagePart, ImageUrl
from minimal_agent.plugins import off_loop
from minimal_agent.tools import ToolError

from .client import MAX_BYTES, Download, Moved, get
from .config import WebConfig
from .result import WebResult, time_limit

MAX_MEDIA = 5 * 1024**2
AT_ONCE = 4
# By content, since a provider rejects the whole request for one mislabelled image.
_MEDIA = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)|(?P<pdf>%PDF-)",
    re.DOTALL,
)
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)", re.IGNORECASE)
_CONVERTER = Path(__file__).with_name("convert.py")


async def fetch(url: URL, config: WebConfig, form: str = "markdown") -> WebResult:
    got = await get(url, config)
    if isinstance(got, Moved):
        return WebResult(f"{url} redirects to {got.to}\nThat was not followed. To go on, fetch that URL.")
    if media := _MEDIA.match(got.body):
        return await off_loop(_media, got, media.lastgroup)
    mime = got.content_type.partition(";")[0].strip().lower()
    if b"\0" in got.body[:8000] and not (mime.startswith("text/") or "charset" in got.content_type.lower()):
        raise ToolError("The response is binary. Only text, PDF, PNG, JPEG, GIF and WebP can be read.")
    is_html = mime in ("text/html", "application/xhtml+xml") or (not mime and _HTML.match(got.body[:1024]))
    text = await _text(got, form if is_html else "verbatim", config.timeout_seconds)
    return WebResult(f"{got.url}\n\n{text or '[The page has no text. It may need JavaScript.]'}")


async def fetch_all(urls: Sequence[URL], config: WebConfig, form: str) -> WebResult:
    """One page's failure costs only that page. They share the limits of time and size."""
    turn, room = asyncio.Semaphore(AT_ONCE), MAX_BYTES
    failures: list[str] = []

    async def one(url: URL) -> WebResult:
        nonlocal room
        try:
            async with time_limit(config.timeout_seconds), turn:
                page = await fetch(url, config, form)
            if (size := len(page.text) + page.media_bytes) > room:
                raise ToolError("The pages are too large together. Use web_fetch for this one.")
        except ToolError as error:
            failures.append(text := f"{url}\n\nFailed: {error}")
            return WebResult(text)
        room -= size
        return page

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(one(url)) for url in urls]
    pages = [task.result() for task in tasks]
    text = "\n\n---\n\n".join(page.text for page in pages)
    if len(failures) == len(urls):
        raise ToolError(text)
    return WebResult(text, tuple(part for page in pages for part in page.parts))


def _media(got: Download, kind: str) -> WebResult:
    mime, size = "application/pdf" if kind == "pdf" else f"image/{kind}", len(got.body)
    if size > MAX_MEDIA:
        raise ToolError(
            f"That is {mime} of {size:,} bytes, over the {MAX_MEDIA // 1024**2} MiB that is shown."
        )
    data = f"data:{mime};base64,{b64encode(got.body).decode()}"
    part: ContentPart = (
        FilePart(file=FileData(file_data=data, filename="download.pdf"))
        if kind == "pdf"
        else ImagePart(image_url=ImageUrl(url=data))
    )
    return WebResult(f"{got.url} is {mime}, {size:,} bytes. It follows.", (part,), size)


async def _text(got: Download, form: str, seconds: float) -> str:
    request = {
        "url": str(got.url),
        "content_type": got.content_type,
        "form": form,
        "seconds": math.ceil(seconds) + 1,
    }
    # -P: nothing is imported from the workspace or from this folder.
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", _CONVERTER, stdin=PIPE, stdout=PIPE, stderr=PIPE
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
