"""A program that turns a response's bytes into text.

A hostile page can keep a parser busy, and a thread can't be stopped, so this runs in a process of its own.
It reads a line of JSON and then the body, and imports nothing of the framework.
"""

import json
import re
import sys
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

from w3lib.encoding import html_to_unicode

MAX_TAGS = 100_000
MAX_MEMORY = 1024**3
MAX_TEXT = 10 * 1024**2
_UNSEEN = ("script", "style", "template", "svg")
_BLOCKS = re.compile(r"p|div|br|li|tr|h[1-6]|title|pre|blockquote|section|article|d[dt]")


class _PlainText(HTMLParser):
    """Builds no tree, so depth and size cost nothing extra."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if _BLOCKS.fullmatch(tag):
            self.pieces.append("\n")
        elif tag in ("td", "th"):
            self.pieces.append("\t")

    def handle_data(self, data: str) -> None:
        if getattr(self, "cdata_elem", None) not in _UNSEEN:
            self.pieces.append(data)


def plain_text(html: str) -> str:
    parser = _PlainText()
    parser.feed(html)
    parser.close()
    return "\n".join(line.rstrip() for line in "".join(parser.pieces).splitlines() if line.strip())


def markdown(html: str, url: str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    soup = BeautifulSoup(html, "lxml")
    for tag in soup.find_all(_UNSEEN):
        tag.extract()
    if base := soup.find("base", href=True):
        url = _absolute(url, str(base["href"])) or url
    for tag in soup.find_all(True):
        for name in tag.attrs.keys() & {"href", "src", "poster"}:
            tag[name] = _absolute(url, str(tag[name]))
    title = soup.title.extract().get_text(strip=True) if soup.title else ""
    converter = MarkdownConverter(heading_style="atx", bullets="-", escape_underscores=False)
    return f"{title}\n\n{converter.convert_soup(soup).strip()}".strip()


def _absolute(base: str, link: str) -> str:
    """Inline data and scripts are of no use to a reader, and can be huge."""
    with suppress(ValueError):
        if not (whole := urljoin(base, link.strip())).startswith(("data:", "javascript:")):
            return whole
    return ""


def convert(body: bytes, url: str, content_type: str, form: str) -> str:
    text = html_to_unicode(content_type, body)[1]
    if form == "verbatim":
        return text
    if form == "text":
        return plain_text(text)
    if text.count("<") <= MAX_TAGS:
        with suppress(RecursionError, MemoryError):
            return markdown(text, url)
    return "[The page is too large or too deeply nested for markdown. This is its text.]\n" + plain_text(text)


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    seconds = request.pop("seconds")
    with suppress(ImportError, ValueError, OSError):
        import resource

        # The parent ends this process sooner, unless it was killed itself.
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    text = convert(sys.stdin.buffer.read(), **request)
    if len(text) > MAX_TEXT:
        text = f"{text[:MAX_TEXT]}\n[Cut at {MAX_TEXT:,} characters.]"
    sys.stdout.buffer.write(text.encode(errors="replace"))


if __name__ == "__main__":
    main()
