import gzip
import stat
import subprocess
from pathlib import Path


def sh(script):
    subprocess.run(["/bin/sh", "-ec", script], check=True, capture_output=True)


def tree(root="."):
    found = {}
    for path in Path(root).rglob("*"):
        if ".minimal_agent" not in path.parts:
            mode = path.lstat().st_mode
            content = path.readlink() if path.is_symlink() else stat.S_ISREG(mode) and path.read_bytes()
            found[str(path)] = mode, content
    return found


async def back(rewinder, **to):
    plan = await rewinder.plan(**to or {"to_run": 1})
    await rewinder.apply(plan)
    return plan


def stored_bytes(root=".minimal_agent"):
    """All that is in the files under a folder, unpacked."""
    found = (path.read_bytes() for path in Path(root).rglob("*") if path.is_file())
    return b"".join(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data for data in found)


def parts(root=".minimal_agent"):
    return sorted(Path(root).rglob("rewind.git/parts/*"))
