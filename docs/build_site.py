"""Builds the manual as a site, in `site/`. A broken link or anchor fails the build.

The pages link to `examples/` and `contrib/`, which lie outside `docs/`. So all three are gathered in one
folder first, with each example as a page.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
GATHERED = ROOT / "build" / "manual"


def write(name: str, text: str) -> None:
    path = GATHERED / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def gather() -> None:
    shutil.rmtree(GATHERED, ignore_errors=True)
    shutil.copytree(ROOT / "docs", GATHERED, ignore=shutil.ignore_patterns("*.py"))
    for page in GATHERED.glob("*.md"):
        text = page.read_text(encoding="utf-8").replace("](../contrib/", "](contrib/")
        text = text.replace("\\|", "|")  # only GitHub needs this escape in a table's code
        write(page.name, re.sub(r"\]\(\.\./(examples/\w+)\.py\)", r"](\1.md)", text))
    for example in ROOT.glob("examples/*.py"):
        source = example.read_text(encoding="utf-8")
        write(f"examples/{example.stem}.md", f"# `examples/{example.name}`\n\n```python\n{source}```\n")
    for readme in ROOT.glob("contrib/*/README.md"):
        text = readme.read_text(encoding="utf-8").replace("](../../docs/", "](../../")
        write(readme.relative_to(ROOT).as_posix(), text)


if __name__ == "__main__":
    gather()
    sys.exit(subprocess.call([sys.executable, "-m", "zensical", "build", "--clean", "--strict"], cwd=ROOT))
