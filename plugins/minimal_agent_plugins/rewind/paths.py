"""Paths within a workspace, as strings with slashes."""

from collections.abc import Container, Iterator


def lineage(path: str) -> Iterator[str]:
    """The path, and then each folder above it."""
    while path:
        yield path
        path = parent_of(path)


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def within(path: str, paths: Container[str]) -> str | None:
    """The nearest of `paths` that is this path or a folder above it."""
    return next((each for each in lineage(path) if each in paths), None)
