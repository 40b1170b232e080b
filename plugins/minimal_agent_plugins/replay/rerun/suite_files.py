"""Telling an eval suite's own files from the project's."""

from pathlib import Path

import yaml

from ..evals.case_file import MAX_BYTES

_SUFFIXES = (".yaml", ".yml", ".json")


def suite_paths(root: Path, names: list[str]) -> set[str]:
    """The case files among these paths in `root`, and the folders that go with them. It blocks."""
    found: set[str] = set()
    folders = {each for name in names for each in Path(name).parents if _is_beside(each)}
    files = {Path(name) for name in names if folders.isdisjoint(Path(name).parents)}
    for file in files | {each.with_suffix(suffix) for each in folders for suffix in _SUFFIXES}:
        if file.suffix in _SUFFIXES and _is_case_file(root / file):
            found |= {each.as_posix() for each in with_its_folders(file)}
    return found


def with_its_folders(file: Path) -> tuple[Path, Path, Path]:
    return file, file.with_suffix(".cases"), file.with_suffix(".recordings")


def _is_beside(folder: Path) -> bool:
    return folder.suffix in (".cases", ".recordings")


def _is_case_file(file: Path) -> bool:
    try:
        if not file.is_file() or file.stat().st_size > MAX_BYTES:
            return False
        text = file.read_bytes()
        data = yaml.load(text, yaml.BaseLoader) if b"expect" in text and b"cases" in text else None
    except (OSError, yaml.YAMLError, RecursionError):
        return False
    cases = data.get("cases") if isinstance(data, dict) else None
    return isinstance(cases, list) and any(
        isinstance(each, dict) and ("task" in each or "turns" in each) for each in cases
    )
