"""Images and PDFs as parts of a message."""

import re
from base64 import b64decode, b64encode
from pathlib import Path

from minimal_agent import ConfigError
from minimal_agent.llm import ContentPart, FileData, FilePart, ImagePart, ImageUrl
from minimal_agent.plugins import off_loop
from minimal_agent.session import Question, Questions

from .images import checked_image

ASK_ABOVE = 5_000_000
MAX_BYTES = 16_000_000
TYPES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
    "application/pdf": rb"%PDF-",
}


def media_type(data: bytes) -> str | None:
    """By the content, whatever a name or a header claims."""
    return next((kind for kind, start in TYPES.items() if re.match(start, data, re.DOTALL)), None)


def as_part(data: bytes, name: str) -> ContentPart:
    """Raises `ConfigError` for what no provider takes. It decodes an image, so call it off the event loop."""
    kind = media_type(data)
    if kind is None:
        raise ConfigError(f"{name} is not a PNG, JPEG, GIF, WebP or PDF file.")
    if kind == "application/pdf":
        return FilePart(file=FileData(file_data=data_url(kind, data), filename=Path(name).name))
    return ImagePart(image_url=ImageUrl(url=data_url(*checked_image(kind, data, name))))


async def too_big(name: str, size: int, questions: Questions, tool_call_id: str | None = None) -> str | None:
    """Why a file of this size is not sent, if it isn't. It is paid for in every later request."""
    if size > MAX_BYTES:
        return f"{name} is over the limit of {MAX_BYTES // 10**6} MB. Make a smaller copy."
    if size <= ASK_ABOVE:
        return None
    text = f"{name} is {size / 10**6:.1f} MB. Send it to the model?"
    answer = await questions.ask(Question(text, ("yes", "no"), "consent", tool_call_id=tool_call_id))
    if answer.text == "yes":
        return None
    return f"{name} is over 5 MB, which asks, and {answer.reason or 'the user said no'}. Make a smaller copy."


def typed_path(text: str) -> str:
    """A path as it is typed, or as a terminal quotes a file that is dropped on it."""
    if not (text := text.strip()):
        raise ConfigError("Name a file: /image PATH")
    quoted = re.fullmatch(r"""(['"])(.+)\1""", text)
    return quoted[2] if quoted else re.sub(r"\\(\W)", r"\1", text)


async def attach_file(path: Path, questions: Questions) -> ContentPart:
    """A file that the person names."""
    if not await off_loop(path.is_file):
        raise ConfigError(f"{path} is not a file.")
    if problem := await too_big(str(path), (await off_loop(path.stat)).st_size, questions):
        raise ConfigError(problem)
    return await off_loop(lambda: as_part(path.read_bytes(), str(path)))


def data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{b64encode(data).decode()}"


def decoded(url: str) -> bytes | None:
    head, _, body = url.partition(",")
    if not (head.startswith("data:") and head.endswith(";base64")):
        return None
    try:
        return b64decode(body, validate=True)
    except ValueError:
        return None


def url_of(part: ContentPart) -> str | None:
    if isinstance(part, ImagePart):
        return part.image_url.url
    return part.file.file_data if isinstance(part, FilePart) else None


def with_url(part: ContentPart, url: str) -> ContentPart:
    """The same image or file, with other data."""
    if isinstance(part, ImagePart):
        return ImagePart(image_url=part.image_url.model_copy(update={"url": url}))
    if isinstance(part, FilePart):
        return FilePart(file=part.file.model_copy(update={"file_data": url}))
    return part
