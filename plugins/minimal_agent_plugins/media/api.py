"""Making parts of a message from images and PDFs."""

from .parts import MAX_BYTES, as_part, attach_file, media_type, too_big, typed_path

__all__ = ["MAX_BYTES", "as_part", "attach_file", "media_type", "too_big", "typed_path"]
