"""Making parts from files, and getting their bytes back."""

from .parts import (
    ASK_ABOVE,
    MAX_BYTES,
    TYPES,
    as_part,
    attach_file,
    media_type,
    part_bytes,
    too_big,
    typed_path,
)

__all__ = [
    "ASK_ABOVE",
    "MAX_BYTES",
    "TYPES",
    "as_part",
    "attach_file",
    "media_type",
    "part_bytes",
    "too_big",
    "typed_path",
]
