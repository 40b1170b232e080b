"""Making parts of a message from images and PDFs, and reading them back."""

from .images import fit_image
from .parts import MAX_BYTES, as_part, attach_file, media_type, too_big, typed_path, with_url
from .readable import check_readable
from .store import SendMedia, load_media

__all__ = [
    "MAX_BYTES",
    "SendMedia",
    "as_part",
    "attach_file",
    "check_readable",
    "fit_image",
    "load_media",
    "media_type",
    "too_big",
    "typed_path",
    "with_url",
]
