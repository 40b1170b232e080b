"""The whole of a command's output, with secrets withheld as it arrives."""

from minimal_agent import SessionView
from minimal_agent.tools import ToolGuard
from minimal_agent_plugins.environment.api import Capture

SHOWN = 30_000
KEPT = 4 * 1024 * 1024
_HEAD = KEPT // 4
_LAST_LINES = 10
_LAST_BYTES = 2000


def is_filtered(session: SessionView) -> bool:
    """Whether the user's own guard changes results. It may remove secrets, so output leaves only as one."""
    methods = [getattr(type(guard), "reshape", ToolGuard.reshape) for guard in session.guards]
    return not all(
        each.__module__.startswith(("minimal_agent.", "minimal_agent_plugins.")) for each in methods
    )


class Output(Capture):
    """Its `text` is the two ends that a result shows. It keeps `KEPT` bytes for paging."""

    def __init__(self) -> None:
        super().__init__(SHOWN)
        self._head, self._tail = bytearray(), bytearray()
        self._held = b""
        """What may be the start of a secret."""
        self.size = 0
        """How many bytes there have been, kept or not."""

    def write(self, data: bytes) -> None:
        super().write(data)
        ready, self._held = self.split_safely(self._held + data)
        self._keep(ready)

    def close(self, *, cut_short: bool) -> None:
        """No more will come. A command that was cut short may have been in the middle of a secret."""
        if not cut_short:
            self._keep(self._held)
        self._held = b""

    def _keep(self, data: bytes) -> None:
        data = self.masked(data)
        self.size += len(data)
        room = _HEAD - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -(KEPT - _HEAD)]

    def whole(self) -> bytes:
        lost = self.size - len(self._head) - len(self._tail)
        gap = f"\n[... {lost:,} bytes were not kept ...]\n" if lost else ""
        return b"".join([self._head, gap.encode(), self._tail])

    def last_lines(self) -> str:
        end = (self._head[-_LAST_BYTES:] + self._tail[-_LAST_BYTES:])[-_LAST_BYTES:]
        return "\n".join(end.decode(errors="replace").splitlines()[-_LAST_LINES:])
