"""A script that runs a program no longer than its starter lives, however that ends.

Its argument is the JSON of a stop signal and of `Popen`'s arguments. Each line of its input is a
signal to pass on, and the end of its input stops the program.
"""

import json
import os
import subprocess
import sys
import threading

STOP_SECONDS = 60


def main() -> None:
    stop, arguments = json.loads(sys.argv[1])
    program = subprocess.Popen(**arguments, stdin=subprocess.DEVNULL)

    def obey() -> None:
        for line in sys.stdin:
            program.send_signal(int(line))
        program.send_signal(stop)
        try:
            program.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            program.kill()

    threading.Thread(target=obey, daemon=True).start()
    os._exit(program.wait() % 256)  # an orderly exit would wait for the reader


if __name__ == "__main__":
    main()
