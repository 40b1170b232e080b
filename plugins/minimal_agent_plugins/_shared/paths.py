"""Paths as strings with slashes, which is far quicker than `pathlib`. Nothing here touches the disk."""

from collections.abc import Container, Iterable, Iterator


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def lineage(path: str) -> Iterator[str]:
    """The path, and then each folder above it, short of "/"."""
    while path:
        yield path
        path = parent_of(path)


def enclosing(path: str, paths: Container[str]) -> str | None:
    """The nearest of `paths` that is this path or a folder above it."""
    return next((each for each in lineage(path) if each in paths), None)


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def within_any(path: str, folders: Iterable[str]) -> bool:
    return any(within(path, folder) for folder in folders)


def outermost(paths: Iterable[str]) -> list[str]:
    """Those that are not below another, sorted."""
    tops: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):
        if not (tops and within(path, tops[-1])):
            tops.append(path)
    return tops
