"""Inputs that nobody tuned to: the standard library's own source, as text and as trees of files."""

import random
import re
import subprocess
import sysconfig
from functools import cache
from itertools import cycle, islice
from pathlib import Path

from .job import write

RARE = "quince_marmalade"
"""In no source file."""


@cache
def sources():
    root = Path(sysconfig.get_path("stdlib"))
    paths = [path for path in sorted(root.rglob("*.py")) if "site-packages" not in path.parts]
    texts = [path.read_text(errors="ignore") for path in paths if 500 < path.stat().st_size < 16_000]
    random.Random(1).shuffle(texts)
    return [each for each in texts if each.isascii()]


def text(length):
    return "".join(islice(cycle(sources()), length // 500 + 1))[:length]


def words(count):
    return re.findall(r"[A-Za-z]{3,}", text(count * 20))[:count]


def tree(count, folder="src"):
    """A git repository with that many files, all different. The last has `RARE`."""
    for number, source in enumerate(islice(cycle(sources()), count)):
        path = Path(folder, f"package{number // 500}/module{number // 20}/file{number}.py")
        if not path.exists():
            write(path, f"# {number}\n{source}")
    write(path, f"{RARE} = {count}\n")
    write(".gitignore", "*.pyc\nbuild/\n")
    subprocess.run(["git", "init", "-q"], check=True)
    return path
