"""A script that runs a stdio server, and ends its whole process group once our end of its input closes.

That holds if we are killed, and if a launcher leaves behind a child that ignores the end of input.
"""

import os
import select
import signal
import subprocess
import sys
from contextlib import suppress


def main() -> None:
    server = subprocess.Popen(sys.argv[1:])
    os.close(1)  # so that the client sees the server's exit
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    hangup = select.poll()
    hangup.register(0, select.POLLHUP)
    hangup.poll()
    try:
        with suppress(subprocess.TimeoutExpired):
            if status := server.wait(1):
                print(f"(exit status {status})", file=sys.stderr, flush=True)
        os.killpg(0, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            server.wait(0.8)
    finally:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
