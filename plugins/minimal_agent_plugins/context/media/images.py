"""Making an image one that providers take. Pillow is imported only here, and only when it is needed."""

from contextlib import suppress
from io import BytesIO
from typing import TYPE_CHECKING

from minimal_agent import ConfigError

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_SIDE = 8000
"""Anthropic's limit, in pixels."""
SAFE_SIDE = 2000
"""Its limit in a request with many images. Providers scale down to about this size by themselves."""
SAFE_BYTES = 3_750_000
"""5 MB in base64."""
_TAKEN = ("PNG", "JPEG", "GIF", "WEBP")
_READ = (*_TAKEN, "BMP", "TIFF")
_UNREADABLE = (OSError, SyntaxError, ValueError)


def checked_image(kind: str, data: bytes, name: str) -> tuple[str, bytes]:
    """An image to attach, shrunk if it is over `MAX_SIDE`. Raises `ConfigError` if its pixels are cut short.

    Whether an image with another flaw will do is left to the provider.
    """
    from PIL import Image

    try:
        image = Image.open(BytesIO(data), formats=_TAKEN)
    except Image.DecompressionBombError:
        raise ConfigError(f"{name} has too many pixels. Make a smaller copy.") from None
    except _UNREADABLE:
        return kind, data
    try:
        image.load()
    except _UNREADABLE as error:
        if "truncated" in str(error).lower():
            raise ConfigError(f"{name} is cut short. Save or download it again.") from None
        return kind, data
    return _smaller(image) if max(image.size) > MAX_SIDE else (kind, data)


def fit_image(kind: str, data: bytes) -> tuple[str, bytes] | None:
    """The type and data of a copy that any provider takes, or None if this is one already.

    Raises `ConfigError` if it cannot be read.
    """
    from PIL import Image

    with suppress(*_UNREADABLE, Image.DecompressionBombError):
        image = Image.open(BytesIO(data), formats=_READ)
        image.load()
        plain = image.format in _TAKEN and kind == image.get_format_mimetype()
        small = max(image.size) <= SAFE_SIDE and len(data) <= SAFE_BYTES
        return None if plain and small and not getattr(image, "is_animated", False) else _smaller(image)
    raise ConfigError("The image cannot be read.")


def _smaller(image: "Image") -> tuple[str, bytes]:
    from PIL import Image, ImageOps

    is_photo = image.format in ("JPEG", "MPO")
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((SAFE_SIDE, SAFE_SIDE))
    image = ImageOps.exif_transpose(image)
    if not is_photo:
        image.save(lossless := BytesIO(), "PNG")
        if lossless.tell() <= SAFE_BYTES:
            return "image/png", lossless.getvalue()
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    flat.save(lossy := BytesIO(), "JPEG", quality=85)
    return "image/jpeg", lossy.getvalue()
