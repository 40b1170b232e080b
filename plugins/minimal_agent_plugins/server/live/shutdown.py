"""The signals that end a front end."""

import asyncio
import signal
from collections.abc import Callable


def on_shutdown(stop: Callable[[], object]) -> None:
    """Have the running loop call `stop` on SIGTERM, and on SIGHUP unless that is ignored, as under `nohup`.

    `stop` should close the sessions and cancel no turn, so that each goes on as it would after a crash.
    """
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        loop.add_signal_handler(signal.SIGHUP, stop)
